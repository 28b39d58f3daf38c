"""A small fit of each estimator. Together they hold every class that a saved model can hold."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import LabelSpreading
from torch import nn

import genens
from genens.consensus import RBM, TrainableVote, Vote
from tests.tables import COLOURS, ENCODER, IMAGE_ENCODER, has_encoder, keep, messages, mixed, tagged

ROWS, LABELS = 30, 19


# Released files name the next four, so their names and their behaviour are fixed.
def unit_normal(n_classes, n_features):
    loc = pyro.sample("loc", dist.Normal(0.0, 3.0).expand((n_classes, n_features)).to_event(2))
    return dist.Normal(loc, 1.0).to_event(1)


def unit_cells(n_classes, n_features, columns):
    loc = pyro.param("loc", torch.zeros(n_classes, len(columns.numeric)))
    logits = pyro.param("logits", torch.zeros(n_classes, len(columns.levels)))

    def model(x, y):
        with pyro.plate("rows", len(x)):
            pyro.sample("y", dist.Categorical(torch.ones(n_classes)), obs=y)
            pyro.sample("x", columns.joint(dist.Normal(loc[y], 1.0), logits=logits[y]), obs=x)

    return model


def one_layer(n_features, n_outputs):
    return nn.Linear(n_features, n_outputs)


class Median(BaseEstimator):
    def fit(self, P, y):
        return self

    def predict_proba(self, P):
        median = np.median(P, axis=0)
        return median / median.sum(1, keepdims=True)


class Once(genens.Schedule):
    def run(self, state):
        for agent in state.agents:
            agent.refit()
        state.refit_trust(0)


FUNCTIONS = [unit_normal, unit_cells, one_layer, Median, Once]


class Distilling:
    def __init__(self, ensemble):
        self.ensemble, self.set_params = ensemble, ensemble.set_params

    def fit(self, X, y):
        return self.ensemble.fit(X, y).distill(X)


def as_input(table, kind):
    """Return ``X`` and ``y`` from a table as it is kept in a CSV file."""
    targets = [name for name in table if name.startswith("target")]
    X, y = table.drop(columns=targets), table[targets].squeeze("columns")
    if kind == "photos":
        X["file"] = [str(Path(__file__).with_name("tables") / file) for file in X["file"]]
    if kind == "votes":
        P = X.to_numpy().T
        return np.stack([1 - P, P], axis=-1), y
    return (sparse.csr_array(X.to_numpy(float)) if kind in ("words", "tags") else X), y


def islands():
    """Three clusters, of which one has no label, and a wild label on the first row."""
    rng, cluster = np.random.default_rng(0), np.arange(120) % 3
    X = pd.DataFrame(rng.normal(size=(120, 2)) + 9 * np.eye(3, 2)[cluster]).add_prefix("x").round(2)
    target = (20 + X.sum(axis=1)).where((cluster < 2) & (np.arange(120) < 60)).round(2)
    return X.assign(target=target.mask(X.index == 0, 5000))


def tables():
    X, y = mixed(ROWS)
    words, tags = tagged(ROWS, n_words=12, n_labels=2)
    words = pd.DataFrame(words.toarray().astype(int)).add_prefix("word")
    names = pd.Series(np.array(["ash", "birch", "cedar"])[y]).where(keep(y, LABELS) >= 0)
    votes = pd.DataFrame(np.random.default_rng(0).beta(2 + 2 * tags[:, :1], 3, (ROWS, 3)))
    return {
        "mixed": X.round(4).assign(target=names),
        "dated": X[["length"]]
        .round(4)
        .assign(
            day=pd.date_range("2024-02-20", periods=ROWS, freq="31h").strftime("%d/%m/%Y %H:%M"),
            target=names,
        ),
        "texts": messages(ROWS)[0].assign(length=X["length"].round(4), target=names),
        "photos": messages(ROWS)[0].assign(
            reply=messages(ROWS, seed=1)[0]["message"],
            file=[f"photos/{COLOURS[at % 3]}/{at % 6:02}.png" for at in range(ROWS)],
            target=names,
        ),
        "prices": X.round(4).assign(
            target=np.exp(X["length"] / 4 + y).round(2).where(names.notna())
        ),
        "islands": islands(),
        "guesses": messages(ROWS)[0].assign(
            length=X["length"].round(4),
            first=names.shift(LABELS, fill_value="ash").where(y == 0),
            second=pd.Series(np.array(["ash", "birch", "cedar"])[np.roll(y, 1) * (y > 0)]),
            target=names,
        ),
        "words": words.assign(target=keep(tags[:, 0], LABELS)),
        "tags": words.join(pd.DataFrame(keep(tags, LABELS)).add_prefix("target")),
        "votes": votes.round(3).add_prefix("agent").assign(target=keep(tags[:, 0], LABELS)),
    }


def unfitted():
    """Return ``{name: (estimator, the kind of table that it is fitted on)}``."""
    bayes, network = genens.NaiveBayes(), genens.MLP((3,), max_iter=20)
    nuts = genens.NUTS(n_draws=4, n_warmup=4, n_chains=1, max_tree_depth=2)
    on_mixed = {
        "NaiveBayes": genens.NaiveBayes(),
        "NaiveBayes-nuts": genens.NaiveBayes(inference=nuts),
        "GaussianDiscriminant": genens.GaussianDiscriminant(n_components=2, n_dimensions=3),
        "SPODE": genens.SPODE(parent=1),
        "AODE": genens.AODE(),
        "TAN": genens.TAN(unlabeled_weight="auto"),
        "StructureEnsemble": genens.StructureEnsemble(3, 2, 2),
        "PyroAgent": genens.PyroAgent(unit_normal, inference=genens.SVI(max_steps=10)),
        "MLP": genens.MLP((3,), max_iter=20),
        "VariationalAgent": genens.VariationalAgent(unit_cells, max_iter=8, learning_rate=0.3),
        "TorchAgent": genens.TorchAgent(one_layer, max_iter=20),
        "Bagging": genens.Bagging(GaussianNB(), n_estimators=2),
        "RandomSubspace": genens.RandomSubspace(n_estimators=2),
        "RandomSubspace-separate": genens.RandomSubspace(
            genens.GaussianDiscriminant(), n_estimators=2
        ),
        "SelectionEnsemble": genens.SelectionEnsemble([bayes, network], n_select=1),
        "AgreementEnsemble": genens.AgreementEnsemble(decision="balanced"),
        "AgreementEnsemble-steps": genens.AgreementEnsemble(
            [bayes, network], consensus="rbm", schedule=genens.Steps(max_steps=15)
        ),
        "AgreementEnsemble-asynchronous": genens.AgreementEnsemble(
            [bayes, network], schedule=genens.Asynchronous(max_steps=15, peers=1)
        ),
        "AgreementEnsemble-own": genens.AgreementEnsemble(
            [bayes, ("linear", LogisticRegression(), ["length", "colour"])],
            consensus=Median(),
            schedule=genens.Rounds(folds=2),
            class_prior={"ash": 0.5, "birch": 0.3, "cedar": 0.2},
        ),
    }
    X, y = as_input(tables()["mixed"], "mixed")
    filled = make_pipeline(make_column_transformer((SimpleImputer(), ["heat"])), GaussianNB())
    bagged = genens.Bagging(GaussianNB(), 1, random_state=0).fit(X, y)
    on_mixed["AgreementEnsemble-parts"] = genens.AgreementEnsemble(
        [
            ("fixed", FrozenEstimator(filled.fit(X[y.notna()], y.dropna()))),
            ("part", FrozenEstimator(bagged.agents_["GaussianNB-1"])),
            genens.SemiSupervised(LabelSpreading()),
        ],
        schedule=Once(folds=2),
    )
    models = {name: (model, "mixed") for name, model in on_mixed.items()}
    models["AgreementEnsemble-sparse"] = genens.AgreementEnsemble(), "words"
    models["AgreementEnsemble-multilabel"] = genens.AgreementEnsemble(preset="fast"), "tags"
    ridge = [genens.RidgeRegressor()]
    models["AgreementRegressor-unexplored"] = genens.AgreementRegressor(ridge), "islands"
    models["NaiveBayes-dates"] = genens.NaiveBayes(column_kinds={"day": "date"}), "dated"
    models["AgreementEnsemble-text"] = genens.AgreementEnsemble(preset="fast"), "texts"
    models["MLP-text"] = genens.MLP((3,), max_iter=20, column_kinds={"message": "text"}), "texts"
    models["AgreementRegressor"] = genens.AgreementRegressor(), "prices"
    own = genens.AgreementRegressor([Ridge(), PoissonRegressor()], consensus="vote")
    part = clone(own).fit(*as_input(tables()["prices"], "prices")).agents_["Ridge"]
    own.agents.append(("part", FrozenEstimator(part)))
    models["AgreementRegressor-own"] = own, "prices"
    models["MixtureRegressor"] = genens.MixtureRegressor(2), "prices"
    models["RidgeRegressor"] = genens.RidgeRegressor(), "prices"
    trees = genens.ForestClassifier(3)
    views = [genens.ColumnView(), genens.RankView(), genens.ChosenView(1), genens.WordView()]
    views += [genens.TopicView(2), *([genens.VectorView(ENCODER, 2)] if has_encoder() else [])]
    members = [genens.Member(f"trees-{at}", trees, view=view) for at, view in enumerate(views)]
    models["AgreementEnsemble-views-vectors"] = genens.AgreementEnsemble(members), "texts"
    models["MLPRegressor"] = genens.MLPRegressor((3,), max_iter=20), "prices"
    reader = genens.AgreementEnsemble(
        [bayes], decision="balanced", column_kinds={"message": "text"}
    )
    models["DistilledClassifier"] = Distilling(reader), "texts"
    models["DistilledRegressor"] = Distilling(genens.AgreementRegressor([Ridge()])), "prices"
    sources = {"vote_columns": ["first", "second"], "preset": "fast"}
    sources["rules"] = [genens.Rule("length", above=1, label="cedar")]
    models["AgreementEnsemble-sources"] = genens.AgreementEnsemble(**sources), "guesses"
    if has_encoder():
        named = {"classes": ["ash", "birch", "cedar"], "text_encoder": ENCODER}
        named = genens.AgreementEnsemble([genens.MajorityVote()], **named)
        models["AgreementEnsemble-descriptions-vectors"] = named, "guesses"
        with_vectors = genens.AgreementEnsemble(preset="fast", text_encoder=ENCODER)
        models["AgreementEnsemble-vectors"] = with_vectors, "texts"
    if has_encoder(IMAGE_ENCODER):
        views = [genens.EmbeddingView(2), genens.WordView(by_column=True)]
        members = [genens.Member(f"trees-{at}", trees, view=view) for at, view in enumerate(views)]
        with_images = genens.AgreementEnsemble(members, image_encoder=IMAGE_ENCODER)
        models["AgreementEnsemble-images"] = with_images, "photos"
    for model, _ in models.values():
        model.set_params(random_state=0)
    return models | {type(one).__name__: (one, "votes") for one in (Vote(), TrainableVote(), RBM())}


def fitted():
    data = tables()
    return {
        name: (model.fit(*as_input(data[kind], kind)), kind)
        for name, (model, kind) in unfitted().items()
        # It would start a cluster, and has no name that the others lack.
        if name != "AgreementEnsemble-asynchronous"
    }


def read_input(folder, kind):
    return as_input(pd.read_csv(folder / f"{kind}.csv"), kind)


def answers(model, X):
    """What a user can ask of a model, as plain values."""
    asked = {
        "predict_proba": lambda: model.predict_proba(X).round(6),
        "predict": lambda: model.predict(X),
        "predict_interval": lambda: model.predict_interval(X, 0.8).round(6),
        "classes_": lambda: model.classes_,
        "trust_": lambda: model.trust_,
        "transduction_": lambda: model.transduction_,
        "agent_names_": lambda: model.agent_names_,
        "agent_proba": lambda: model.agent_proba(X[:2]).round(6),
        "score_samples": lambda: model.score_samples(X[:2]),
        "leaderboard": lambda: model.leaderboard()[["before", "after", "trust"]].fillna(-1),
        "estimate_": lambda: [model.estimate_.value, model.estimate_.low, model.estimate_.high],
        "unlabeled_effect_": lambda: model.unlabeled_effect_.verdict,
    }
    return {
        name: np.asarray(ask()).tolist()
        for name, ask in asked.items()
        if getattr(model, name, None) is not None
    }
