"""Draw the manual's figure from experiments/results/hybrid.csv, the summary of hybrid.toml."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.benchmarks.results_page import RESULTS

WEIGHTS = ("0", "0.9", "0.99", "0.999", "1")
SETS = {
    "uniringnorm": "uniringnorm",
    "ringnorm": "ringnorm",
    "indian-pines-crops": "Indian Pines",
    "houston-two-sensors": "Houston",
}
VARIANCES = {"shared": "One variance", "per-class": "A variance per class"}
STYLES = {20: ("#D55E00", "o"), 100: ("#0072B2", "s"), 400: ("#009E73", "^")}


def main():
    cells = pd.read_csv(RESULTS / "hybrid.csv").query("metric == 'error' and model != 'logistic'")
    cells["variance"] = cells.params.str.extract(r"variance=([\w-]+)")
    cells["weight"] = cells.params.str.extract(r"weight=([\d.]+)").fillna("auto")
    errors = 100 * cells.set_index(["variance", "data", "labeled", "weight"])["mean"].sort_index()
    figure = Figure(figsize=(10, 5), layout="constrained")
    panels = figure.subplots(len(VARIANCES), len(SETS), sharex=True, sharey="col")
    for row, (variance, model) in zip(panels, VARIANCES.items(), strict=True):
        row[0].set_ylabel(f"{model}\nerror, %")
        for panel, name in zip(row, SETS, strict=True):
            for labels, (colour, marker) in STYLES.items():
                own = errors[variance, name, labels]
                style = {"color": colour, "marker": marker}
                panel.plot(WEIGHTS, own[list(WEIGHTS)], label=f"{labels} labels", **style)
                panel.plot(["auto"], own["auto"], markerfacecolor="none", **style)
            panel.spines[["top", "right"]].set_visible(False)
            panel.tick_params(labelsize=8)
    for panel, title in zip(panels[0], SETS.values(), strict=True):
        panel.set_title(title)
    figure.supxlabel("discriminative_weight: 0 fits p(x, y), and 1 fits p(y | x)", fontsize=11)
    figure.legend(handles=panels[0, 0].lines[::2], loc="outside upper center", ncols=3)
    figure.savefig(RESULTS.parents[1] / "docs/images/hybrid.png", dpi=100)


if __name__ == "__main__":
    main()
