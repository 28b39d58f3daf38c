"""From zero labels: does the loop beat random rows and scikit-activeml, and is its estimate honest?

A simulated labeller answers batches of 10 from the truth. Each arm is scored on the rows that it
left unlabelled. Runs are kept in results/labelling_loop.csv, and are not repeated.

    python -m experiments.benchmarks.labelling_loop [--sets KIND/NAME...] [--seeds N...]
    python -m experiments.benchmarks.labelling_loop --choose-peer
"""

import argparse
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from skactiveml import pool
from skactiveml.classifier import SklearnClassifier
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import genens
from experiments.benchmarks.protocol import LEAST_ERROR, ROWS, data_file, encode, table_names
from experiments.benchmarks.results_page import RESULTS, markdown, write_page
from genens.data.schema import Schema

TEXTS = ("ag-news", "banking20", "clinc-domains", "financial-phrasebank", "sms-spam", "trec")
IMAGES = ("cifar10", "clothing", "elpv", "flowers", "neu-steel", "rsscn7")
ENCODER = "facebook/dinov2-small"
BUDGETS, BATCH = (20, 100), 10
# Past 100 labels the peer takes larger batches, until it is as good as genens was there.
PEER_STEPS = (*range(BATCH, 101, BATCH), 125, 150, 200, 250, 300, 400, 500)
STRATEGIES = {
    "margin": lambda seed: pool.UncertaintySampling("margin_sampling", random_state=seed),
    "TypiClust": lambda seed: pool.TypiClust(random_state=seed),
    "Clue": lambda seed: pool.Clue(random_state=seed),
    "BADGE": lambda seed: pool.Badge(random_state=seed),
}
# The model, and the strategies that were best at 20 and at 100 labels by --choose-peer, in turn.
PEERS = {
    "tables": ("forest", "Clue", "margin"),
    "text": ("logistic", "TypiClust"),
    "images": ("logistic", "Clue", "margin"),
}
TO_CHOOSE_ON = [f"tables/{name}" for name in ("car", "credit-a", "landsat", "pendigits")]
TO_CHOOSE_ON += ["text/trec", "images/flowers"]
RUNS = RESULTS / "labelling_loop.csv"


def load(name: str, seed: int, folder: str) -> tuple[pd.DataFrame, pd.Series, dict, np.ndarray]:
    """Return shuffled rows, their truth, the ensemble's settings, and the peer's features."""
    kind, target = name.partition("/")[0], "class" if name.startswith("tables") else "target"
    path = data_file(f"{name}.csv*")
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype={target: str})
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))[:ROWS]]
    truth = (X := table.reset_index(drop=True)).pop(target)
    if kind == "tables":
        return X, truth, {}, encode(X)
    if kind == "text":
        words = TfidfVectorizer(sublinear_tf=True).fit_transform(X.fillna("").agg(" ".join, axis=1))
        return X, truth, {}, normalize(TruncatedSVD(200, random_state=0).fit_transform(words))
    zipfile.ZipFile(path.with_suffix(".zip")).extractall(folder)
    X = folder + "/" + X[["file"]]
    vectors = Schema.fit(X, image_encoder=ENCODER).encode(X, torch.device("cpu")).numeric
    # The first half is the encoder's own vector.
    return X, truth, {"image_encoder": ENCODER}, normalize(np.split(vectors, 2, axis=1)[0])


def error(y: pd.Series, truth: pd.Series, fit: Any) -> tuple[float, Any]:
    """Return the percentage of wrong labels, and the estimate. One class needs no model."""
    model = fit() if y.nunique() > 1 else None
    predicted = y.dropna().iloc[0] if model is None else model.transduction_
    return 100 * (truth != predicted)[y.isna()].mean(), model and model.estimate_


def peer_errors(X: np.ndarray, truth: pd.Series, peer: tuple, seed: int) -> Iterator[tuple]:
    """Yield the number of labels and the error. The peer is told the classes."""
    codes, y, (kind, *names) = pd.factorize(truth)[0], np.full(len(X), np.nan), peer
    model = RandomForestClassifier(random_state=seed)
    if kind == "logistic":
        # Rows of length 1 need a weaker penalty than standardized ones.
        is_unit = np.allclose(np.linalg.norm(X, axis=1).max(), 1)
        model = LogisticRegression(C=30 if is_unit else 1, max_iter=1000)
    model = SklearnClassifier(model, classes=np.unique(codes), random_state=seed).fit(X, y)
    for n in (one for one in PEER_STEPS if one < len(X)):
        strategy = STRATEGIES[name := names[0] if n <= BUDGETS[0] else names[-1]](seed)
        role = {"TypiClust": None, "Clue": "estimator"}.get(name, "clf")
        using = {role: model, f"fit_{role}": False} if role else {}
        rows = strategy.query(X, y, batch_size=int(n - np.isfinite(y).sum()), **using)
        y[rows] = codes[rows]
        yield n, 100 * (model.fit(X, y).predict(X) != codes)[np.isnan(y)].mean()


def run(name: str, seed: int, folder: str) -> dict[str, Any]:
    X, truth, settings, features = load(name, seed, folder)
    loop, found = genens.LabelingLoop(X, random_state=seed, **settings), {"set": name, "seed": seed}
    model = genens.AgreementEnsemble(random_state=seed, **settings)
    for n in range(BATCH, BUDGETS[-1] + 1, BATCH):
        loop.label(rows := loop.next_rows(BATCH), truth[rows])
        if n in BUDGETS:
            y = truth.where(truth.index < n)
            found[f"random {n}"], _ = error(y, truth, lambda y=y: model.fit(X, y))
            found[f"loop {n}"], estimate = error(loop.y, truth, loop.model)
    if estimate is not None:
        accuracy = 1 - found["loop 100"] / 100
        found["bias"] = 100 * (estimate.value - accuracy)
        found["covered"] = 100 * (estimate.low <= accuracy <= estimate.high)
    found["to match"] = np.inf
    for n, wrong in peer_errors(features, truth, PEERS[name.partition("/")[0]], seed):
        found |= {f"peer {n}": wrong} if n in BUDGETS else {}
        if wrong <= found["loop 100"]:
            found["to match"] = min(n, found["to match"])
        if max(found["to match"], BUDGETS[-1]) <= n:
            break
    return found


def choose_peer(folder: str) -> None:
    for name in TO_CHOOSE_ON:
        _, truth, _, features = load(name, 100, folder)
        for peer in product(("forest", "logistic"), STRATEGIES):
            errors = dict(
                one
                for one, _ in zip(peer_errors(features, truth, peer, 100), range(10), strict=False)
            )
            print(name, *peer, *(f"{errors[n]:.1f}" for n in BUDGETS), flush=True)


def write(runs: pd.DataFrame) -> None:
    columns = [f"{arm} {n}" for n in BUDGETS for arm in ("random", "loop", "peer")]
    means = runs.groupby("set")[[*columns, "bias", "covered"]].mean()
    means["to match"] = runs.groupby("set")["to match"].median()
    summary = {}
    for kind, own in means.groupby(means.index.str.partition("/").get_level_values(0)):
        logs, each = np.log(own[columns].clip(lower=LEAST_ERROR)), runs[runs["set"].isin(own.index)]
        summary[kind] = {"sets": len(own), "runs": len(each), "peer": ", ".join(PEERS[kind])}
        for n, arm in product(BUDGETS, ("random", "peer")):
            ratio = np.exp((logs[f"loop {n}"] - logs[f"{arm} {n}"]).mean())
            summary[kind][f"error over {arm}'s at {n}"] = round(ratio, 3)
        summary[kind] |= {
            "most points behind random": round(
                max((own[f"loop {n}"] - own[f"random {n}"]).max() for n in BUDGETS), 1
            ),
            "runs with an estimate": each["bias"].count(),
            "its bias in points": round(each["bias"].mean(), 1),
            "covered, %": round(each["covered"].mean()),
            "labels for the peer to match, median": each["to match"].median(),
            "runs unmatched at 500": np.isinf(each["to match"]).sum(),
        }
    about = (
        "Errors in percent, as means over seeds; ratios are geometric means over sets. The bias "
        'and the coverage are those of the estimate after 100 labels. "To match" is the number of '
        "labels at which the peer first has the loop's error at 100; inf is more than 500."
    )
    write_page(
        "labelling_loop",
        "The labelling loop",
        [about, markdown(pd.DataFrame(summary)), markdown(means.round(1))],
    )


def main() -> None:
    kinds = {"tables": table_names(), "text": TEXTS, "images": IMAGES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sets", nargs="*", default=[f"{k}/{one}" for k in kinds for one in kinds[k]]
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2))
    parser.add_argument("--choose-peer", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    runs = pd.read_csv(RUNS).to_dict("records") if RUNS.exists() else []
    with tempfile.TemporaryDirectory() as folder:
        if options.choose_peer:
            return choose_peer(folder)
        for seed, name in product(options.seeds, options.sets):
            if (name, seed) not in [(one["set"], one["seed"]) for one in runs]:
                runs.append(run(name, seed, folder))
                pd.DataFrame(runs).sort_values(["set", "seed"]).round(3).to_csv(RUNS, index=False)
    return write(pd.DataFrame(runs))


if __name__ == "__main__":
    main()
