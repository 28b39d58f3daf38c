"""A user's Pyro family: its speed, its hierarchical priors, its uncertainty; and the hybrids."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI as PyroSVI
from pyro.infer import Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_mean
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from experiments.benchmarks.protocol import TARGET, encode, error, load_table, split, table_names
from experiments.benchmarks.results_page import markdown, write_page
from genens import (
    NUTS,
    SVI,
    AgreementEnsemble,
    Bagging,
    NaiveBayes,
    PyroAgent,
    TorchAgent,
)
from genens.data.problem import Folds, Replicas
from models.class_mixture import class_mixture
from models.hierarchical import hierarchical
from models.mean_teacher import MeanTeacher, consistency
from models.student_t import student_t
from models.vime import VIME, pretext

ROWS, COLUMNS, CLASSES, LABELS = 2000, 20, 3, 100


def gaussian(n_classes, n_features):
    shape = (n_classes, n_features)
    centre = pyro.sample("centre", dist.Normal(0.0, 10.0).expand(shape).to_event(2))
    width = pyro.sample("width", dist.LogNormal(0.0, 1.0).expand(shape).to_event(2))
    return dist.Normal(centre, width).to_event(1)


def timed(*fits, repeats=5):
    """Return each function's least processor time. They take turns, so that load hits all alike."""
    times = np.zeros((repeats, len(fits)))
    for repeat, at in np.ndindex(times.shape):
        start = time.process_time()
        fits[at]()
        times[repeat, at] = time.process_time() - start
    return times.min(0)


def table(name, seed=0, labels=LABELS):
    visible, truth = split(load_table(name), seed, labels)
    X, y = visible.drop(columns=TARGET), visible[TARGET]
    return X, y, truth, lambda predicted: error(predicted, visible, truth)


def plain_svi(X, y, goal, rate):
    """Return the seconds and the steps in which Pyro's SVI comes within 0.1% of a log density."""
    x, labels = torch.tensor((X - X.mean(0)) / X.std(0)).float(), torch.tensor(y[:LABELS])
    seen = {}

    def model(x):
        shares = pyro.sample("shares", dist.Dirichlet(torch.full((CLASSES,), 1.1)))
        joint = gaussian(CLASSES, COLUMNS).log_prob(x[:, None]) + shares.log()
        pyro.factor("labelled", joint[torch.arange(LABELS), labels].sum())
        pyro.factor("unlabelled", joint[LABELS:].logsumexp(1).sum())
        seen["density"] = float(joint.detach().logsumexp(1).mean()) - np.log(X.std(0)).sum()

    pyro.clear_param_store()
    guide = AutoDelta(model, init_loc_fn=init_to_mean)
    svi = PyroSVI(model, guide, pyro.optim.Adam({"lr": rate}), Trace_ELBO())
    svi.step(x)  # The first step imports much.
    start, steps = time.process_time(), 1
    while seen["density"] < 1.001 * goal and steps < 1000:
        svi.step(x)
        steps += 1
    return time.process_time() - start, steps


def speed(seed):
    rng, truth = np.random.default_rng(seed), np.arange(ROWS) % CLASSES
    centres, widths = rng.normal(0, 0.4, (CLASSES, COLUMNS)), rng.uniform(0.7, 1.4, (CLASSES, 1))
    X = rng.normal(centres[truth], widths[truth])
    y = np.where(np.arange(ROWS) < LABELS, truth, -1)
    closed, own = NaiveBayes(), PyroAgent(gaussian, random_state=seed)
    problem = closed.read_problem(X, y)
    folds = Folds.draw(problem, 5, rng).replicas(problem)
    seconds = timed(
        lambda: closed.fit(X, y),
        lambda: own.fit(X, y),
        lambda: own.start_learner(problem, Replicas.single(problem.table), seed).fit(None),
        lambda: own.start_learner(problem, folds, seed).fit(None),
    )
    goal = closed.fit(X, y).score_samples(X).mean()
    svi, steps = min(plain_svi(X, y, goal, rate) for rate in (0.03, 0.1, 0.3))
    return {
        "NaiveBayes, ms": 1000 * seconds[0],
        "PyroAgent, times that": seconds[1] / seconds[0],
        "gap in log density, %": 100 * abs(own.score_samples(X).mean() / goal - 1),
        "plain SVI, times that": svi / seconds[0],
        "its steps": steps,
        "the fit and five folds, times one fit": seconds[3] / seconds[2],
    }


def extra(name, families=(student_t,)):
    X, y, _, error_of = table(name)
    agents = {"default": None} | {one.__name__: [PyroAgent(one)] for one in families}
    found = {}
    for key, own in agents.items():
        model = AgreementEnsemble(extra_agents=own, random_state=0)
        [found[f"{key}, s"]] = timed(lambda model=model: model.fit(X, y), repeats=1)
        found[f"{key}, error"] = error_of(model.transduction_)
        if own:
            found[f"{key} adds, %"] = 100 * (found[f"{key}, s"] / found["default, s"] - 1)
    return found


def gallery(name):
    return extra(name, (hierarchical, class_mixture))


def priors(name):
    X, y, truth, _ = table(name)
    X, y, found = X[:500], y[:500], {}
    sampler = NUTS(n_draws=100, n_warmup=100, n_chains=1, max_tree_depth=6)
    for key, inference in {"default": "em", "NUTS": sampler}.items():
        model = PyroAgent(hierarchical, inference=inference, random_state=0)
        [found[f"{key}, s"]] = timed(lambda model=model: model.fit(X, y), repeats=1)
        found[f"error, {key}"] = 100 * (model.transduction_ != truth[:500])[LABELS:].mean()
    return found


def uncertainty(name):
    posterior = NaiveBayes(unlabeled_weight=0, inference=SVI(guide="mean-field", max_steps=100))
    models = {
        "posterior": posterior,
        "bags": Bagging(NaiveBayes(unlabeled_weight=0), 30),
        "default": AgreementEnsemble(),
    }
    found = {}
    for key, model in models.items():
        model.set_params(random_state=0)
        for labels in (30, 100, 400):
            X, y, truth, _ = table(name, labels=labels)
            epistemic = model.fit(X, y).uncertainty(X[400:]).epistemic
            found[f"{key}, {labels} labels"] = epistemic.mean()
        X, y, truth, _ = table(name)
        is_held_out = truth == truth.max()
        epistemic = model.fit(X, y.mask(is_held_out)).uncertainty(X[LABELS:]).epistemic
        found[f"{key}, held out: AUC"] = roc_auc_score(is_held_out[LABELS:], epistemic)
    return found


def hybrid(name):
    X, y, _, error_of = table(name)
    found = {}
    for weight in (0, 1, "auto"):
        model = NaiveBayes(variance="shared", discriminative_weight=weight, random_state=0)
        found[f"weight {weight}"] = error_of(model.fit(X, y).transduction_)
    x = encode(X)
    for key, strength in {"logistic": 1, "logistic, weak penalty": 100}.items():
        peer = LogisticRegression(C=strength, max_iter=1000).fit(x[:LABELS], y[:LABELS])
        found[key] = error_of(peer.predict(x))
    return found | {"auto's choice": model.discriminative_weight_}


def neural(name):
    X, y, _, error_of = table(name)
    found = {}
    for module, loss in ((MeanTeacher, consistency), (VIME, pretext)):
        for key, own in {", labels only": None, "": loss}.items():
            model = TorchAgent(module, unlabeled_loss=own, max_iter=500, random_state=0)
            found[module.__name__ + key] = error_of(model.fit(X, y).transduction_)
    return found


PARTS = {
    speed: ("Speed, by seed", lambda: range(3)),
    extra: ("Student's t in the default pool", table_names),
    gallery: ("Other families in that pool", lambda: ("ringnorm", "pendigits", "diabetes")),
    priors: ("A hierarchical prior, on 500 rows", lambda: ("wdbc", "diabetes", "ringnorm")),
    uncertainty: ("Epistemic uncertainty, in nats", lambda: ("pendigits", "segment", "landsat")),
    hybrid: ("Naive Bayes with a shared variance: error in percent", table_names),
    neural: ("Networks: error in percent", lambda: ("pendigits", "optdigits", "splice", "wdbc")),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, help="a JSON file that keeps finished rows")
    parser.add_argument("--parts", nargs="+", default=[part.__name__ for part in PARTS])
    options, paragraphs = parser.parse_args(), []
    torch.set_num_threads(1)
    extra("wdbc")  # A first fit imports much, and must not be timed.
    runs = json.loads(options.runs.read_text()) if options.runs and options.runs.exists() else {}
    for part, (title, cases) in PARTS.items():
        rows = runs.setdefault(part.__name__, {})
        for case in cases() if part.__name__ in options.parts else ():
            if str(case) not in rows:
                rows[str(case)] = {key: float(value) for key, value in part(case).items()}
                print(case, rows[str(case)], flush=True)
                if options.runs:
                    options.runs.write_text(json.dumps(runs, indent=1))
        if rows:
            frame = pd.DataFrame(rows).T
            frame = pd.concat([frame, frame.agg(["mean", "median"])])
            paragraphs += [f"## {title}", markdown(frame.map("{:.3g}".format))]
    write_page("own_models", "Models of one's own", paragraphs)


if __name__ == "__main__":
    main()
