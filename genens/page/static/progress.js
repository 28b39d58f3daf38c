// The screen that says when to stop, and finishes.

import { amount, app, ask, bar, button, count, fill, h, percent, plural, table } from "./parts.js";

const FEWEST_RANDOM = 10, SETTLED = 0.03, WIDE = 0.15, WIDTH = 520, HEIGHT = 230, LEFT = 52, BOTTOM = 38;

export const scored = (estimate, value) => (estimate.metric === "rmse" ? amount : percent)(value);
export const metric = (estimate) => ({ rmse: "error (RMSE)", accuracy: "accuracy" })[estimate.metric] ?? "average precision";

function ticks(low, high) {
  const rough = (high - low || 1) / 4, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((one) => one * unit >= rough), first = Math.floor(low / step);
  return Array.from({ length: Math.max(2, Math.ceil(high / step - 1e-9) - first + 1) }, (_, at) => (first + at) * step);
}

function chart(points) {
  const last = points.at(-1), all = (key) => points.map((one) => one.estimate[key]);
  const xs = ticks(0, last.labels), top = Math.max(...all("high"));
  const ys = ticks(Math.max(0, Math.min(...all("low"), 0.9 * top)), top);
  const x = (n) => LEFT + ((WIDTH - LEFT - 20) * n) / xs.at(-1);
  const y = (value) => 10 + ((HEIGHT - BOTTOM - 10) * (ys.at(-1) - value)) / (ys.at(-1) - ys[0]);
  const line = (key) => points.map((one) => `${x(one.labels)},${y(one.estimate[key])}`);
  const name = `The estimated ${metric(last.estimate)} against the number of labels, with its interval`;
  return h("figure", {},
    h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": name },
      ys.map((value) => [
        h("line", { x1: LEFT, x2: WIDTH - 20, y1: y(value), y2: y(value) }),
        h("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, scored(last.estimate, value)),
      ]),
      xs.map((n) => h("text", { x: x(n), y: HEIGHT - 20, "text-anchor": "middle" }, count(n))),
      h("text", { x: (WIDTH + LEFT) / 2, y: HEIGHT - 3, "text-anchor": "middle" }, "labels"),
      h("path", { class: "band", d: `M${[...line("low"), ...line("high").reverse()].join("L")}Z` }),
      h("path", { class: "curve", d: `M${line("value").join("L")}` }),
      h("circle", { cx: x(last.labels), cy: y(last.estimate.value), r: 4 })),
    h("figcaption", {}, `${name}.`));
}

function advice({ random, moved, checks = [] }) {
  const { estimate } = app.status;
  if (!estimate) {
    return [`Keep going. An estimate needs ${FEWEST_RANDOM} labels or more on rows that were drawn at random, and there ${random === 1 ? "is" : "are"} ${random}. The page mixes such rows in after the first 20.`];
  }
  return [
    ...checks.map((one) => one.message),
    moved && `The last ${moved[0]} labels changed ${percent(moved[1])} of the predictions. ${moved[1] < SETTLED ? "The model has settled, so this is a good time to stop." : "The model is still learning."}`,
    `The estimate rests on the ${plural(estimate.n_rows, "label")} drawn at random.${estimate.metric !== "rmse" && estimate.high - estimate.low > WIDE ? " More of those would narrow it." : ""}`,
  ];
}

function findings(about) {
  const points = about.history.filter((one) => one.estimate), { estimate, task } = app.status;
  const recall = (one) => [String(one.name), count(one.labels), count(one.scored), one.recall == null ? "–" : [bar(one.recall), percent(one.recall)]];
  const accepted = (one) => [`${+(100 * one.accuracy).toFixed(2)}%`, one.why ? h("small", {}, one.why.replace(/^.*?%: /, "None: ")) : plural(one.rows, "row")];
  return [
    h("section", { class: "card" },
      h("h2", {}, estimate ? about.verdict : "No estimate yet"),
      advice(about).map((text) => text && h("p", {}, text)),
      points.length > 1 && chart(points)),
    estimate && task !== "regression" && h("div", {},
      h("section", { class: "card" }, h("h2", {}, "By class"), table(["Class", "Labels", "At random", "Recall"], about.classes.map(recall))),
      h("section", { class: "card" }, h("h2", {}, "Rows that can be accepted now"), table(["Accuracy", "Need no review"], about.accepted.map(accepted)))),
  ];
}

export async function progress() {
  const about = await ask("progress");
  if (!about) return null;
  const found = h("div", { class: "findings" }, findings(about)), result = h("div", { role: "status" });
  const finish = button("Finish", "f", () => { finish.scrollIntoView(); ask("finish"); }, { class: "primary" });
  let fitted = app.status.fitted, shown;
  const update = async () => {
    const { finishing, finished, counts } = app.status, state = `${finishing} ${finished}`;
    finish.disabled = finishing || !counts.labelled;
    if (state !== shown) {
      fill(result, finishing ? h("p", {}, "Fitting on all labels, and writing the results…") : finished && [
        h("p", {}, finished === "now" ? "The results are in " : "Labels have changed since the results were written to ", h("code", {}, about.folder), "."),
        h("p", { class: "tools" },
          h("a", { class: "button", href: "result/labelled.csv", download: "labelled.csv", "data-key": "d" }, h("kbd", { "aria-hidden": "true" }, "D"), "Download the labelled table"),
          h("a", { class: "button", href: "result/report.html", target: "_blank" }, "Open the report")),
      ]);
      if (shown?.startsWith("true")) result.scrollIntoView({ block: "nearest" });
    }
    shown = state;
    if (fitted === app.status.fitted) return;
    fitted = app.status.fitted;
    const newer = await ask("progress");
    if (newer) fill(found, findings(newer));
  };
  const onchange = ({ target }) => ask("choose", { only_random: target.checked });
  return {
    update,
    content: [
      found,
      h("p", {}, h("label", {}, h("input", { type: "checkbox", checked: app.status.only_random, onchange }),
        " Offer only random rows. They teach the model less, but narrow the estimate.")),
      h("section", { class: "card" },
        h("h2", {}, "Finish"),
        h("p", { class: "note" }, "This labels every other row, and writes the model, the predictions and a report. You can go on labelling afterwards."),
        h("p", { class: "tools" }, finish, h("a", { href: "result/answers.csv", download: "answers.csv" }, "Download only the answers given")),
        result),
    ],
  };
}
