// The frame of the page, its keys, and the screens Label and Classes.

import { bulk, review } from "./lists.js";
import { $, amount, app, ask, banner, bar, button, cells, chooser, count, dialog, fill, guessed, h, keepUndos, plural, save, spelt, table, undos } from "./parts.js";
import { metric, progress, scored } from "./progress.js";

const POLL_MS = 1500;
const REASONS = {
  typical: "Typical of many rows",
  far: "Unlike most rows",
  uncertain: "Near a border between classes",
  random: "Drawn at random to test the model, so its guess is hidden",
};
// A tab keeps its row over a reload. A duplicated tab starts with a copy of the storage.
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
const tab = (sessionStorage.tab = (isReload && sessionStorage.tab) || crypto.randomUUID());
let screen = null, turn = 0;

function reasons(found) {
  const all = [...found.word.map(([word, weight]) => [`“${word}”`, weight]), ...found.column]
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const most = Math.max(...all.map(([, weight]) => Math.abs(weight))), isNumber = app.status.task === "regression";
  const line = ([name, weight]) => [h("bdi", {}, name), [bar(Math.abs(weight) / most), (weight > 0 ? "+" : "") + amount(+weight.toPrecision(2))]];
  return [
    h("h2", {}, `Why ${spelt(found.guess)}?`),
    all.length ? table(["Word or column", isNumber ? "Adds to the guess" : "Adds to its log odds"], all.map(line))
      : h("p", { class: "note" }, "No single word or column decides."),
    h("h3", {}, "The nearest labelled rows"),
    h("ul", { class: "rows" }, found.nearest.map((one) => h("li", {}, h("div", {}, cells(one, true),
      h("span", { class: "side" }, h("bdi", { class: "chip given" }, spelt(one.label)), h("small", {}, `row ${one.number}`)))))),
  ];
}

function labelling(card) {
  if (!card) {
    return h("p", { class: "empty" }, "Every row has an answer. ", h("a", { href: "#progress" }, "Finish under Progress."));
  }
  const give = async (label) => {
    const body = { tab, rows: [card.row], labels: [label], stamps: [card.stamp], how: "single" };
    const answer = await save("label", body, `row ${card.number} is ${spelt(label)}`, card.row);
    if (!shown.isConnected) return;
    if (answer) put({ content: labelling(answer.card) });
    else if ($("#said").matches(".error") && $("#gone").hidden) show();
  };
  const explain = async () => {
    fill(why, h("p", { class: "note" }, "Working out why…")).hidden = false;
    const found = await ask("why", { row: card.row });
    if (!found) return (why.hidden = true);
    fill(why, reasons(found)).firstChild.scrollIntoView({ block: "nearest" });
    fill(shown, cells(card, false, found.word.map(([word]) => word)));
  };
  const shown = h("div", {}, cells(card, false)), why = h("section", { class: "card", "aria-live": "polite", hidden: true });
  const hasGuess = card.guess != null, isFirst = !app.status.classes.length && app.status.task === "classification";
  return h("div", { class: "labelling" },
    h("div", {},
      h("section", { class: "card", id: "row", tabindex: -1, "aria-labelledby": "number", "aria-describedby": "cells", "data-row-number": card.number },
        h("p", { class: "about" }, h("b", { id: "number" }, `Row ${count(card.number)}`), REASONS[card.reason]),
        Object.assign(shown, { id: "cells" })),
      why),
    h("section", { class: "card answer", "aria-label": "Your answer" },
      h("h2", {}, app.status.task === "multilabel" ? "Which labels apply?" : app.status.target),
      isFirst && h("p", { class: "note" }, "There are no classes yet. Type this row's, and press Enter."),
      hasGuess && h("p", { class: "note", id: "guess" }, "The model guesses ", h("bdi", {}, guessed(card))),
      chooser(give, card.guess),
      h("p", { class: "tools" }, button("Unsure", "u", () => give(null)), hasGuess && button("Why?", "w", explain))));
}

async function label(back) {
  const answer = await ask("next", { tab, back });
  return answer && { content: labelling(answer.card) };
}

async function classes() {
  if (!(await ask("status"))) return null;
  const { classes: all, rules } = app.status, most = Math.max(1, ...all.map(([, n]) => n));
  const change = async (...how) => { if (await save(...how)) show(); };
  const named = (name, value, action, give) => {
    const field = h("input", { value, required: true, "aria-label": name, placeholder: name, "data-focus": Boolean(value), "data-key": "/" });
    const onsubmit = (event) => { event.preventDefault(); give(field.value.trim()); };
    return h("form", { class: "tools", onsubmit }, field, h("button", { class: "primary" }, action));
  };
  const rename = (old) => dialog(`Rename ${old}`, (close) => named("New name", old, "Rename", (name) => {
    close();
    const isMerge = all.some(([one]) => one === name);
    if (name !== old) change("rename_class", { old, new: name }, `${old} is ${isMerge ? "merged into" : "now"} ${name}`);
  }));
  const merge = (old) => dialog(`Merge ${old} into`, (close) => chooser((name) => {
    close();
    change("rename_class", { old, new: name }, `${old} is merged into ${name}`);
  }));
  const line = ([name, n]) => [h("bdi", {}, name), [bar(n / most), count(n)], h("span", { class: "tools" },
    button("Rename", null, () => rename(name), { "aria-label": `Rename ${name}`, "data-row": true }),
    button("Merge", null, () => merge(name), { "aria-label": `Merge ${name}`, disabled: all.length < 2 }))];
  const remove = (event, name) => button("Remove", null, () => change("undo", { event }, `the rule ${name}`), { "aria-label": `Remove ${name}` });
  return {
    content: [
      h("section", { class: "card" }, h("h2", {}, "Classes"),
        all.length ? table(["Class", "Labels", "Change"], all.map(line)) : h("p", { class: "note" }, "There are none yet."),
        named("New class", "", "Add", (name) => change("add_class", { label: name }, `the class ${name}`))),
      h("section", { class: "card" }, h("h2", {}, "Rules"),
        rules.length ? table(["Rule", "Change"], rules.map(([event, name]) => [name, remove(event, name)]))
          : h("p", { class: "note" }, "There are none yet. Under In bulk, a search can become one.")),
    ],
  };
}

const SCREENS = { label, bulk, review, classes, progress };
const current = () => (Object.hasOwn(SCREENS, location.hash.slice(1)) ? location.hash.slice(1) : "label");

function put(next) {
  screen = next;
  fill($("main"), screen.content);
  screen.update?.();
  scrollTo(0, 0);
  ($("main [data-focus]") ?? $("#row") ?? $("main")).focus({ preventScroll: true });
}

async function show(back) {
  const mine = ++turn, name = current();
  const next = await SCREENS[name](back);
  if (!next || mine !== turn) return;
  for (const link of $("nav").children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  put(next);
}

app.onStatus = (status) => {
  const { title, name, rows, counts, estimate, busy, doubted, task, error } = (app.status = status);
  document.title = `${title} · genens`;
  $("#title").textContent = name ? `${title} · ${name}` : title;
  $("nav [href='#classes']").hidden = task !== "classification";
  const [value, low, high] = ["value", "low", "high"].map((key) => estimate && scored(estimate, estimate[key]));
  fill($("#tally"), `${count(counts.labelled)} of ${plural(rows, "row")} labelled`,
    estimate && (doubted ? " · the estimate is in doubt" : ` · ${metric(estimate)} ${value} (${low} to ${high})`),
    h("i", { class: busy && "busy", title: busy && "The model is learning" }));
  banner("#failure", error && `${error} Your labels are saved, and you can go on.`);
  screen?.update?.();
};

$("#undo").onclick = async () => {
  const last = undos.at(-1), answer = await save("undo", { event: last.event }, last.what);
  if (!answer && !($("#said").matches(".error") && $("#gone").hidden)) return;
  undos.pop();
  keepUndos();
  show(last.back);
};
$("#keys").onclick = () => $("#help").showModal();

addEventListener("keydown", (event) => {
  const { key, target } = event, root = $("dialog[open]") ?? document;
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  const isField = target.matches("select, input:not([type=checkbox])");
  if (isField && key === "Escape" && root === document) {
    event.preventDefault(); // The browser would empty a search.
    return $("main").focus({ preventScroll: true });
  }
  if (isField && !(target.type === "number" && /^[a-df-z?]$/i.test(key))) return;
  if (key === "Enter" && target.matches("button, a")) return;
  const step = { j: 1, k: -1, ArrowDown: 1, ArrowUp: -1 }[key];
  const stops = step ? [...root.querySelectorAll(target.closest(".choices") ? ".choices button" : "[data-row]")] : [];
  const keyed = [...root.querySelectorAll("[data-key]")].find((one) => one.dataset.key.toLowerCase() === key.toLowerCase());
  if (stops.length) stops[Math.max(0, stops.indexOf(target) + step)]?.focus();
  else if (!keyed || keyed.closest("[hidden], [inert]")) return;
  else if (keyed.matches("input")) keyed.focus();
  else if (!event.repeat) keyed.click();
  event.preventDefault();
});
addEventListener("hashchange", () => show());

keepUndos();
await show();
for (;;) {
  await new Promise((wake) => setTimeout(wake, POLL_MS));
  if ((await ask("status", {}, 10)) && !screen) await show();
}
