// The two screens that list rows: In bulk, and Review.

import { $, app, ask, button, cells, chooser, count, dialog, fill, guessed, h, percent, plural, save, spelt, table } from "./parts.js";

const searches = {
  bulk: { among: "open", text: "", column: "", test: "contains", label: "" },
  review: { among: "labelled", text: "", column: "", test: "contains", label: "" },
};
const LISTS = { labelled: "All labels", suspects: "Suspects", conflicts: "Conflicts", unsure: "Unsure" };
const EMPTY = {
  open: "Every row has a label.",
  labelled: "No labels yet. Give the first under Label.",
  suspects: "The model doubts no label. It takes ten labels to check any.",
  conflicts: "No labellers differ. A second one joins with the same command and --name.",
  unsure: "No row is marked unsure.",
};
let isGrid = null;

// Returns the search form, and a function that shows the rows that it finds.
function finder(search, about, draw) {
  let start = 0, turn = 0, timer;
  const results = h("div"), hasClasses = app.status.task !== "regression";
  const refresh = async (from = start) => {
    const mine = ++turn, asked = { ...search }, found = await ask("find", { search: asked, start: from });
    if (mine !== turn) return;
    if (!found) return fill(results);
    if (from && !found.cards.length) return refresh(0);
    start = from;
    const end = start + found.cards.length, hadFocus = results.contains(document.activeElement);
    const needsFit = search.among === "open" && search.label && !app.status.fitted;
    const nothing = needsFit ? "The model has no guesses yet. Label a few rows first."
      : search.text || search.label ? "No row matches." : EMPTY[search.among];
    fill(results, !found.total ? h("p", { class: "empty", role: "status" }, nothing) : [
      draw(found.cards, asked),
      h("div", { class: "tools" },
        h("p", { role: "status" }, `${count(start + 1)} to ${count(end)} of ${plural(found.total, "row")}`),
        button("Previous", "[", () => refresh(start - found.size), { disabled: !start }),
        button("Next", "]", () => refresh(end), { disabled: end >= found.total })),
    ]);
    if (hadFocus) $("main").focus({ preventScroll: true });
  };
  const set = (key) => ({ target }) => {
    search[key] = target.value;
    if (!search.column) tests.value = search.test = "contains";
    tests.hidden = !search.column;
    clearTimeout(timer);
    timer = setTimeout(() => refresh(0), key === "text" ? 30 : 0);
  };
  const select = (key, name, options) => h("select", { "aria-label": name, onchange: set(key) },
    options.map(([value, text = value]) => h("option", { value, selected: value === search[key] }, text)));
  const tests = select("test", "Test", [["contains"], ["equals"], ["above"], ["below"]]);
  tests.hidden = !search.column;
  const any = search.among === "open" ? "Any guess" : "Any class";
  if (!app.status.classes.some(([name]) => name === search.label)) search.label = "";
  const form = h("div", { class: "tools", role: "search" },
    hasClasses && select("label", search.among === "open" ? "Guess" : "Class", [["", any], ...app.status.classes.map(([name]) => [name])]),
    select("column", "Column", [["", "Any column"], ...Object.keys(about.columns).map((name) => [name])]),
    tests,
    h("input", { type: "search", value: search.text, placeholder: "Search  /", "aria-label": "Search", "data-key": "/", oninput: set("text") }));
  return { form, results, refresh };
}

const stamped = (cards) => ({ rows: cards.map((one) => one.row), stamps: cards.map((one) => one.stamp) });

export async function bulk() {
  const about = await ask("progress"), search = searches.bulk, { task } = app.status;
  if (!about) return null;
  isGrid ??= Object.values(about.columns).includes("image");

  const draw = (cards, asked) => {
    const boxes = cards.map((card) => h("input", {
      type: "checkbox", checked: Boolean(asked.label || asked.text), "data-row": true, "aria-label": `Row ${card.number}`,
    }));
    const ticked = () => cards.filter((_, at) => boxes[at].checked);
    const withGuess = () => ticked().filter((card) => card.guess != null);
    const give = async (own, labels) => {
      await save("label", { ...stamped(own), labels, how: "bulk", search: asked }, plural(own.length, "row"));
      refresh();
    };
    const labelAs = () => dialog(`Label ${plural(ticked().length, "row")} as`, (close) =>
      chooser((label) => { close(); give(ticked(), ticked().map(() => label)); }));
    const actions = h("span", { class: "tools" });
    const update = () => fill(actions,
      task !== "regression" && button(`Confirm ${plural(withGuess().length, "row")} as guessed`, "y",
        () => give(withGuess(), withGuess().map((card) => card.guess)), { class: "primary", disabled: !withGuess().length }),
      button("Label as…", "s", labelAs, { disabled: !ticked().length }));
    const tickAll = () => {
      const all = ticked().length < cards.length;
      for (const box of boxes) box.checked = all;
      update();
    };
    const list = h("ul", { class: `rows ${isGrid ? "grid" : ""}`, onchange: update }, cards.map((card, at) =>
      h("li", {}, h("label", {}, boxes[at], cells(card, true),
        h("span", { class: "side" }, card.guess != null && h("bdi", { class: "chip" }, guessed(card)), h("small", {}, `row ${card.number}`))))));
    update();
    return [
      h("div", { class: "tools sticky" }, actions,
        button("All or none", "a", tickAll),
        task === "classification" && button("Make a rule…", "m", makeRule, { disabled: !asked.text }),
        button("List or grid", "g", () => { isGrid = list.classList.toggle("grid"); })),
      list,
    ];
  };

  const makeRule = () => {
    const names = Object.keys(about.columns), { text, test } = search;
    const column = search.column || (names.find((name) => about.columns[name] === "text") ?? names[0]);
    dialog(`Where ${column} ${test === "above" || test === "below" ? "is " : ""}${test} “${text}”, vote for`, (close) => [
      h("p", { class: "note" }, "A rule is no label. The model trusts it as far as it proves right."),
      chooser((label) => { close(); save("add_rule", { text, column, test, label }, `a rule for ${label}`); }),
    ]);
  };

  const { form, results, refresh } = finder(search, about, draw);
  await refresh(0);
  return {
    content: [
      h("h2", {}, "Label in bulk"),
      h("p", { class: "note" }, "Choose a guess or search, untick what is wrong, and confirm the rest. The surest rows come first. These labels teach the model, but never count toward its estimate."),
      form, results,
    ],
  };
}

export async function review() {
  const about = await ask("progress"), search = searches.review;
  if (!about) return null;

  const item = (card, at) => {
    const give = async (label) => {
      await save("label", { ...stamped([card]), labels: [label], how: "review" }, `row ${card.number} is ${spelt(label)}`);
      await refresh();
      [...results.querySelectorAll("[data-row]")].slice(0, at + 1).at(-1)?.focus();
    };
    const change = () => dialog(`Row ${card.number}`, (close) => [
      cells(card, true),
      chooser((label) => { close(); give(label); }, card.label, "now"),
      button("Unsure", "u", () => { close(); give(null); }),
    ]);
    const who = ([name, label, how]) => `${name || "you"}: ${spelt(label)}${{ bulk: " (in bulk)", review: " (in review)" }[how] ?? ""}`;
    const isSuspect = search.among === "suspects", answers = card.answers ?? [];
    return h("li", {}, h("div", {}, cells(card, true), h("span", { class: "side" },
      card.label != null && h("bdi", { class: "chip given" }, spelt(card.label)),
      answers.map((one) => (answers.length > 1 || one[0] || one[2] !== "single") && h("small", {}, who(one))),
      card.guess != null && search.among !== "labelled" && h("small", {}, `model: ${guessed(card)}`),
      h("small", {}, `row ${card.number}`),
      h("span", { class: "tools" },
        button("Change", null, change, { "data-row": true, "aria-label": `Change row ${card.number}` }),
        isSuspect && button("Keep", null, () => give(card.label), { "aria-label": `Keep row ${card.number}` })))));
  };

  const lists = h("div", { class: "tools", role: "group", "aria-label": "Which labels" },
    Object.keys(LISTS).map((among, at) => button(h("span"), String(at + 1), () => { search.among = among; refresh(0); })));
  const update = () => Object.entries(LISTS).forEach(([among, name], at) => {
    $("span", lists.children[at]).textContent = `${name} · ${count(app.status.counts[among])}`;
    lists.children[at].setAttribute("aria-pressed", among === search.among);
  });
  const { form, results, refresh } = finder(search, about, (cards) => h("ul", { class: "rows" }, cards.map(item)));
  await refresh(0);
  const pair = (one) => [`${one.first || "(no name)"} and ${one.second}`, count(one.rows), percent(one.agreement), one.kappa === "" ? "–" : one.kappa.toFixed(2)];
  return {
    update,
    content: [
      h("h2", {}, "Review"), lists,
      about.agreement.length > 0 && table(["Labellers", "Shared rows", "Agreement", "Cohen's kappa"], about.agreement.map(pair)),
      form, results,
    ],
  };
}
