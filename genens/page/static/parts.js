// What the screens share. A table's text only ever enters the page as text nodes.

export const app = { status: null, onStatus() {} };
export const $ = (selector, root = document) => root.querySelector(selector);
export const count = (n) => n.toLocaleString("en-GB");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const amount = (x) =>
  x.toLocaleString("en-GB", Math.abs(x) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });

const SVG = new Set(["svg", "path", "circle", "text", "line"]);
const MOST_CHOICES = 40, MOST_UNDOS = 200, SECONDS_TO_SAVE = 15;

export function h(tag, properties = {}, ...children) {
  const node = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((one) => one || one === 0));
  return node;
}

export function button(text, key, onclick, properties = {}) {
  const hint = key && h("kbd", { "aria-hidden": "true" }, key.length > 1 ? key : key.toUpperCase());
  return h("button", { type: "button", "data-key": key, "aria-keyshortcuts": key, onclick, ...properties }, hint, text);
}

export function table(headings, rows) {
  const line = ([first, ...cells]) => h("tr", {}, h("th", { scope: "row" }, first), cells.map((one) => h("td", {}, one)));
  const head = h("thead", {}, h("tr", {}, headings.map((one) => h("th", { scope: "col" }, one))));
  return h("div", { class: "table" }, h("table", {}, head, h("tbody", {}, rows.map(line))));
}

export const bar = (share) =>
  h("span", { class: "bar", "aria-hidden": "true" }, h("i", { style: { width: percent(share) } }));

export function say(text, isError = false) {
  $("#said").textContent = text;
  $("#said").classList.toggle("error", isError);
}

export function banner(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
  $(id).hidden = !text;
}

// Returns the server's answer, or null once the reason has been shown.
export async function ask(action, body = {}, seconds = 120) {
  let response, answer;
  try {
    const signal = AbortSignal.timeout(1000 * seconds);
    response = await fetch(`api/${action}`, { method: "POST", body: JSON.stringify(body), signal });
    answer = response.status === 500 ? { refused: "Something went wrong: see the terminal." } : await response.json();
  } catch {
    banner("#gone", response?.status === 403
      ? "This address has expired, so nothing is being saved. Open the one that genens label has printed."
      : "The server does not answer, so nothing is being saved. Your earlier labels are safe. Run genens label again, and open the address that it prints.");
    $("main").inert = true;
    return null;
  }
  banner("#gone", "");
  $("main").inert = false;
  if (answer.refused) return say(answer.refused, true) ?? null;
  app.onStatus(answer.status ?? answer);
  return answer;
}

export const undos = JSON.parse(sessionStorage[location.pathname] ?? "[]");

export function keepUndos() {
  sessionStorage[location.pathname] = JSON.stringify(undos.slice(-MOST_UNDOS));
  $("#undo").disabled = !undos.length;
}

let isSaving = false;

// One change at a time: a key that is pressed meanwhile must not label a row that nobody has seen.
export async function save(action, body, what, back) {
  if (isSaving) return null;
  isSaving = true;
  say("Saving…");
  const answer = await ask(action, body, SECONDS_TO_SAVE);
  isSaving = false;
  if (!answer) return $("#gone").hidden ? null : say(`Not confirmed: ${what}.`, true) ?? null;
  if (action !== "undo") undos.push({ event: answer.event, what, back });
  keepUndos();
  say(`${action === "undo" ? "Undone" : "Saved"}: ${what}.`);
  return answer;
}

export function spelt(label) {
  if (label == null) return "unsure";
  if (Array.isArray(label)) return label.join(", ") || "no label";
  return typeof label === "number" ? amount(label) : label;
}

export const guessed = ({ guess, score }) =>
  `${spelt(guess)} ${typeof guess === "number" ? `± ${amount(-score)}` : `(${percent(Math.min(score, 0.99))})`}`;

function range({ value, usual: [low, high] }) {
  const place = high > low ? (value - low) / (high - low) : 0.5 + Math.sign(value - low);
  const dot = h("i", { style: { left: percent(Math.min(1, Math.max(0, 0.15 + 0.7 * place))) } });
  return [
    h("span", { class: `range ${place < 0 || place > 1 ? "unusual" : ""}`, "aria-hidden": "true" }, dot),
    h("small", {}, high > low ? `usually ${amount(low)} to ${amount(high)}` : `usually ${amount(low)}`),
  ];
}

function marked(text, words) {
  if (!words.length) return text;
  const escaped = words.map((word) => word.replace(/[.*+?^${}()|[\]\\/]/g, "\\$&")).join("|");
  const letter = "[\\p{Script=Latin}\\p{Script=Cyrillic}\\p{Script=Greek}\\d]";
  const parts = text.split(new RegExp(`(?<!${letter})(${escaped})(?!${letter})`, "iu"));
  return parts.map((part, at) => (at % 2 ? h("mark", {}, part) : part));
}

export function cells(card, isBrief, words = []) {
  const of = (...kinds) => card.cells.filter((one) => kinds.includes(one.kind));
  const fields = card.cells.filter((one) => one.kind !== "image" && one.kind !== "text");
  const picture = (one) => h("figure", {},
    h("img", {
      src: one.source + (isBrief ? "?small" : ""),
      alt: `The image of row ${card.number}`,
      onerror: ({ target }) => target.replaceWith(h("p", { class: "empty" }, "This image cannot be read.")),
    }),
    !isBrief && h("figcaption", {}, one.text));
  const text = (one) => h("div", { class: "text" },
    !isBrief && h("h3", {}, one.name),
    h("p", { dir: "auto" }, one.text ? marked(one.text, words) : h("small", {}, "empty")));
  const field = (one) => h("div", {},
    h("dt", {}, one.name),
    h("dd", {}, h("bdi", {}, one.text || "–"), !isBrief && one.usual && range(one)));
  return h("div", { class: `cells ${isBrief ? "brief" : ""}` },
    of("image").map(picture), of("text").map(text), fields.length > 0 && h("dl", {}, fields.map(field)));
}

// The controls that give a class, several labels, or a number. `start` is the guess or the old label.
export function chooser(give, start, hint = "guess") {
  const { task, classes, target } = app.status, names = classes.map(([name]) => name);
  if (task === "regression") {
    const field = h("input", { type: "number", step: "any", required: true, "aria-label": target, placeholder: target, "data-focus": true });
    const onsubmit = (event) => { event.preventDefault(); give(field.valueAsNumber); };
    return h("form", { class: "chooser", onsubmit }, field, button("Save", "Enter", null, { type: "submit", class: "primary" }));
  }
  const isMany = task === "multilabel", chosen = new Set(isMany ? start ?? [] : []);
  const areDigits = names.every((name) => /^\d$/.test(name));
  const keyOf = (name) => (areDigits ? name : "1234567890"[names.indexOf(name)]);
  const pick = (name) => {
    if (!isMany) return give(name);
    if (!chosen.delete(name)) chosen.add(name);
    const place = [...list.children].indexOf(document.activeElement);
    field.value = "";
    draw();
    list.children[place]?.focus();
  };
  const add = async (label) => {
    if (await save("add_class", { label }, `the class ${label}`)) give(label);
  };
  const draw = () => {
    const typed = field.value.trim(), word = typed.toLowerCase();
    const rank = (name) => (name.toLowerCase() === word ? -1 : name.toLowerCase().indexOf(word));
    const found = names.filter((name) => name.toLowerCase().includes(word)).sort((a, b) => rank(a) - rank(b));
    const isNew = typed && !isMany && !found.some((name) => rank(name) < 0);
    const shown = found.filter((name, at) => at < MOST_CHOICES || (!word && (chosen.has(name) || name === start)));
    fill(list,
      shown.map((name) => button([h("bdi", {}, name), name === start && h("small", {}, ` ${hint}`)], keyOf(name), () => pick(name),
        { class: name === start && "guess", "aria-pressed": isMany && String(chosen.has(name)) })),
      isNew && button(`Add the class “${typed}”`, null, () => add(typed)),
      found.length > shown.length && h("small", {}, `${found.length - shown.length} more: type to find one.`));
    list.classList.toggle("searching", Boolean(word));
  };
  const onkeydown = (event) => {
    if (event.key === "ArrowDown") $("button", list)?.focus();
    else if (event.key !== "Enter" || event.isComposing) return;
    else if (field.value.trim()) $("button", list)?.click();
    else if (isMany) give([...chosen]);
    event.preventDefault();
  };
  const placeholder = isMany ? "Find a label" : names.length ? "Find or add a class" : "Name the first class";
  const field = h("input", { type: "search", placeholder: `${placeholder}  /`, "aria-label": placeholder, "data-key": "/", "data-focus": !names.length, autocomplete: "off", oninput: draw, onkeydown });
  const list = h("div", { class: "choices", role: "group", "aria-label": target });
  draw();
  return h("div", { class: "chooser" }, field, list,
    isMany && button("Save", "Enter", () => give([...chosen]), { class: "primary" }),
    !isMany && names.includes(start) && button(hint === "guess" ? "Take the guess" : "Keep it", "Enter", () => give(start)));
}

// Asks in a dialog. `content` gets the function that closes it.
export function dialog(question, content) {
  const box = $("#ask"), close = () => box.close();
  fill(box, h("h2", { id: "question", tabindex: -1 }, question), content(close), button("Cancel", "Esc", close));
  box.showModal();
  ($("[data-focus]", box) ?? $("h2", box)).focus();
}
