"""Time AODE's one batch beside one SPODE fit per parent, and its "auto" beside a supervised fit."""

from timeit import repeat

from experiments.benchmarks.structure import MODELS, run
from genens import AODE, SPODE
from genens.datasets import ringnorm


def main():
    data = ringnorm(1000, random_state=0)
    X, y = data.X, data.y.where(data.y.index < 100)
    batched, separate = (
        min(repeat(fit, number=1, repeat=7))
        for fit in (lambda: AODE().fit(X, y), lambda: [SPODE(parent).fit(X, y) for parent in X])
    )
    print(f"AODE {batched:.3f} s, 20 SPODEs {separate:.3f} s: {separate / batched:.1f} times")

    runs = run({title: MODELS[title] for title in ("AODE", "AODE, auto")})
    by_table = runs.pivot_table(["error", "seconds"], "table", "model")
    by_table.loc["mean"] = by_table.mean()
    by_table["plain fits", ""] = by_table["seconds", "AODE, auto"] / by_table["seconds", "AODE"]
    print(by_table.round(2).to_string())


if __name__ == "__main__":
    main()
