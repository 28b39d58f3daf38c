"""Whether the default is right when the labels are not a random sample, or hold mistakes."""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from experiments.benchmarks.protocol import LABELS, ROWS, data_file, encode
from experiments.benchmarks.results_page import markdown, write_page
from genens import AgreementEnsemble, AgreementRegressor

Figures = dict[str, float]

TARGET, RARE, FLIPPED, GROUPS, MOST_PICKED_CLASSES = 0.9, (0.03, 0.08), 5, 20, 10
DATED = {
    "dated/bike-demand": "datetime",
    "dated/flights-delay": "time_hour",
    "dated/occupancy": "date",
    "regression/employee-salaries": "date_first_hired",
    "regression/king-county": "date",
    "regression/seoul-temperature": "Date",
}
FOLDERS = {
    "random": ["business", "tables"],
    "picked": ["business", "tables"],
    "class without labels": ["tables"],
    "easy rows": ["business", "tables"],
    "leak": ["business", "tables"],
    "flipped": ["business", "tables"],
    "groups": ["grouped"],
    "time": ["dated", "regression"],
    "wild label": ["regression"],
}


def load(name: str, seed: int, types: dict | None = None) -> tuple[pd.DataFrame, pd.Series]:
    """Return shuffled rows and their targets, with a row of each class in front."""
    target, path = "class" if name.startswith("tables") else "target", data_file(f"{name}.csv.xz")
    is_number = name.startswith("regression") or name == "dated/bike-demand"
    types = {**(types or {}), target: float if is_number else str}
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype=types)
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))[:ROWS]]
    repeats = table[target].duplicated() | is_number
    table = pd.concat([table[~repeats], table[repeats]], ignore_index=True)
    return table, table.pop(target)


def labelled_rows(
    trap: str, name: str, X: pd.DataFrame, truth: pd.Series, rng: np.random.Generator
) -> np.ndarray | None:
    """Return the rows that get a label, or None if the trap does not suit the table."""
    shares = truth.value_counts(normalize=True).sort_index()
    if trap == "picked":
        by_class = [np.flatnonzero(truth == one) for one in shares.index]
        sizes = [max(1, min(rng.integers(10, 25), len(rows) // 2)) for rows in by_class]
        picked = [rng.choice(*pair, replace=False) for pair in zip(by_class, sizes, strict=True)]
        return np.concatenate(picked) if len(shares) <= MOST_PICKED_CLASSES else None
    if trap == "class without labels":
        if len(shares) < 3 or not (suits := shares.between(0.05, 0.35)).any():
            return None
        return np.flatnonzero(truth != rng.choice(shares.index[suits]))[:LABELS]
    if trap == "easy rows":
        forest = RandomForestClassifier(50, oob_score=True, random_state=0).fit(encode(X), truth)
        surest = np.argsort(-forest.oob_decision_function_.max(1), kind="stable")[: len(X) // 2]
        return rng.choice(surest, LABELS, replace=False)
    if trap == "groups":
        group = X["group"]
        return np.flatnonzero(group.isin(rng.choice(group.unique(), GROUPS, replace=False)))
    if trap == "time":
        return np.flatnonzero(place_in_time(name, X) <= 0.7)[:LABELS] if name in DATED else None
    return np.arange(LABELS)


def place_in_time(name: str, X: pd.DataFrame) -> pd.Series:
    return pd.to_datetime(X[DATED[name]], format="mixed").rank(pct=True)


def of_classes(
    model: AgreementEnsemble, X: pd.DataFrame, truth: pd.Series, scored: np.ndarray
) -> Figures:
    """Judge the answers for the ``scored`` rows."""
    predicted, unexplored = model.predict(X)[scored], model.unexplored(X)[scored]
    accepted, sets = model.accept(X, TARGET)[scored], model.predict_set(X, TARGET)[scored]
    truth, stated = truth[scored].to_numpy(object), model.estimate_
    hits, present = predicted == truth, truth[:, None] == model.classes_
    shares, is_known = present.mean(0), present.any(1)
    found = {
        "error": 100 * (1 - hits.mean()),
        "guess": 100 * (1 - pd.Series(truth).value_counts(normalize=True).max()),
        "failed check": not model.checks_.repaired.all(),
        "unexplored": unexplored.mean(),
        "accepted": accepted.mean(),
        "accepted meet it": hits[accepted].mean() >= TARGET - 0.02 if accepted.any() else np.nan,
        "set size": sets.sum(1).mean(),
        "suspects": len(model.suspect_labels()),
    }
    if stated is not None:
        found["estimate covers"] = stated.low <= hits[~unexplored].mean() <= stated.high
        ends = model.class_shares(X[scored])
        found["shares cover"] = np.mean((ends.low <= shares) & (shares <= ends.high))
    if not is_known.all():
        found["new class unexplored"] = unexplored[~is_known].mean()
    if (rare := (RARE[0] <= shares) & (shares <= RARE[1])).any():
        found["rare class in set"] = (sets & present)[:, rare].sum() / present[:, rare].sum()
    return found


def run(trap: str, name: str, seed: int) -> Figures:
    warnings.simplefilter("ignore")
    (X, truth), rng = load(name, seed), np.random.default_rng([seed, *name.encode()])
    if (rows := labelled_rows(trap, name, X, truth, rng)) is None or truth[rows].nunique() < 2:
        return {}
    y = truth.where(X.index.isin(rows))
    scored = (place_in_time(name, X) > 0.7 if trap == "time" else y.isna()).to_numpy()
    if truth.dtype == float:
        return of_numbers(trap, X, y, truth, scored, seed)
    if trap == "leak":
        X = X.assign(outcome="closed " + y)
    flipped = rng.choice(rows, FLIPPED, replace=False) if trap == "flipped" else []
    for row in flipped:
        y[row] = rng.choice(sorted(set(truth) - {truth[row]}))
    model = AgreementEnsemble(random_state=seed, unlabeled_marker=None)
    found = of_classes(model.fit(X, y), X, truth, scored)
    found["real suspects"] = model.suspect_labels()["row"].isin(flipped).sum()
    if trap == "time":
        stated, true = 100 * (1 - model.estimate_.value), found["error"]
        found["time holds"] = found["estimate covers"] or 1 / 1.3 <= stated / max(true, 1e-9) <= 1.3
    priors = {"random": {"by counts": y}, "picked": {"by counts": y, "by true shares": truth}}
    for column, labels in priors.get(trap, {}).items():
        model.set_params(class_prior=labels.value_counts(normalize=True)).fit(X, y)
        found[column] = 100 * (model.transduction_ != truth)[scored].mean()
    return found


def of_numbers(
    trap: str, X: pd.DataFrame, y: pd.Series, truth: pd.Series, scored: np.ndarray, seed: int
) -> Figures:
    model = AgreementRegressor(random_state=seed).fit(X, y)
    errors, stated = (model.transduction_ - truth)[scored], model.estimate_
    if trap == "time":
        true = np.sqrt(np.square(errors[~model.unexplored(X)[scored]]).mean())
        holds = stated.low <= true <= stated.high or 1 / 1.3 <= stated.value / true <= 1.3
        return {"time holds": holds, "stated over true": stated.value / true}
    row = np.random.default_rng([seed, 2]).choice(np.flatnonzero(y.fillna(0)))
    model.fit(X, y.mask(y.index == row, 100 * y))
    ratio = (model.transduction_ - truth)[scored].abs().mean() / errors.abs().mean()
    return {"error ratio": ratio, "is suspect": row in set(model.suspect_labels()["row"])}


def figures(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the headline figures that these runs allow."""
    by_trap = dict(list(runs.groupby(level="trap")))
    found = {}
    if (own := by_trap.get("picked")) is not None:
        mean = own.mean()
        gap = mean["by counts"] - mean["by true shares"]
        found["picked: share of the gap closed"] = (mean["by counts"] - mean["error"]) / gap
        clean = own[own.index.get_level_values("table").str.startswith("tables")].mean()
        closed = (clean["by counts"] - clean.error) / (clean["by counts"] - clean["by true shares"])
        found["picked: the same on the clean tables"] = closed
        found["picked: runs 3 points worse than a guess"] = (own.error > own.guess + 3).mean()
    if (own := by_trap.get("random")) is not None:
        found["random: points lost to estimating"] = (own.error - own["by counts"]).mean()
    if (own := by_trap.get("class without labels")) is not None:
        mostly = own["new class unexplored"] >= 0.7
        found["class without labels: runs with 70% of it unexplored"] = mostly.mean()
    if (own := by_trap.get("flipped")) is not None:
        found["flipped: suspects that are real"] = own["real suspects"].sum() / own.suspects.sum()
        found["flipped: mistakes that are named"] = own["real suspects"].mean() / FLIPPED
    traps = runs.drop(["random", "flipped"], level="trap", errors="ignore")
    if "accepted meet it" in traps:
        found["all traps: runs that accept, and meet the target"] = traps["accepted meet it"].mean()
    if "rare class in set" in traps:
        found["all traps: rare class in its set"] = traps["rare class in set"].mean()
    return pd.DataFrame({"value": found})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traps", nargs="+", default=list(FOLDERS), choices=FOLDERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--runs", help="A CSV file that keeps each run. All of its runs count.")
    options = parser.parse_args()
    cases = [
        (trap, f"{folder}/{path.name.split('.')[0]}", seed)
        for seed in options.seeds
        for trap in options.traps
        for folder in FOLDERS[trap]
        for path in sorted(data_file(folder).glob("*.csv.xz"))
    ]
    done, index = {}, ["trap", "table", "seed"]
    if options.runs and Path(options.runs).exists():
        done = pd.read_csv(options.runs, index_col=index).to_dict("index")
    left = [case for case in cases if case not in done]
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for case, future in [(case, pool.submit(run, *case)) for case in left]:
            done[case] = found = {name: float(value) for name, value in future.result().items()}
            if options.runs and found:
                pd.DataFrame.from_dict(done, "index").rename_axis(index).to_csv(options.runs)
    runs = pd.DataFrame.from_dict(done, "index").rename_axis(index).dropna(how="all")
    means = runs.groupby(level="trap", sort=False).mean()
    means.insert(0, "runs", runs.groupby(level="trap").size())
    means.insert(0, "seeds", runs.reset_index().groupby("trap").seed.nunique())
    about = (
        f"The default ensemble on at most {ROWS:,} rows, with seeds from 0. Errors "
        f"are in percent; `accept` and the sets aim at {TARGET:.0%}. The estimate is judged on the "
        "rows that are not unexplored."
    )
    page = [about, markdown(figures(runs).round(3)), "Means by trap:", markdown(means.T.round(3))]
    if set(means.index) == set(FOLDERS):
        write_page("not_random", "Labels that are not a random sample", page)
    else:
        print("\n\n".join(page))


if __name__ == "__main__":
    main()
