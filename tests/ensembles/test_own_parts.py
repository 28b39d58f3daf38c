from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.semi_supervised import SelfTrainingClassifier

from genens import (
    MLP,
    AgreementEnsemble,
    Bagging,
    GaussianDiscriminant,
    InputError,
    NaiveBayes,
    RandomSubspace,
    Rounds,
    SelectionEnsemble,
    SemiSupervised,
    analyze,
    load_model,
    recipe,
    save_model,
)
from genens.consensus import RBM
from genens.studies import Study
from tests.released import examples
from tests.tables import keep, mixed, tagged

X, TRUTH = mixed(missing=0)
Y = keep(TRUTH, 30)
NAMES = np.array(["oak", "ash", "elm"], dtype=object)
KNOWN = Y >= 0
ALONE = Rounds(n_rounds=0, folds=2)


def fit(agents, X=X, y=Y, **settings):
    return AgreementEnsemble(agents, random_state=0, **{"schedule": ALONE, **settings}).fit(X, y)


def assert_floored(actual, proba):
    np.testing.assert_allclose(actual, (proba + 1e-3) / (1 + proba.shape[1] * 1e-3), atol=1e-9)


def on_column(column):
    return make_pipeline(make_column_transformer(("passthrough", [column])), GaussianNB())


@pytest.mark.parametrize(
    ("entry", "rows"),
    [
        ((on_column(2),), X),
        ((on_column(2),), X.to_numpy()),
        ((on_column("mass"),), X),
        ((on_column(1), ["heat", "mass", "colour"]), X),
    ],
)
def test_a_column_transformer_gets_the_users_columns(entry, rows):
    model = fit([("own", *entry), NaiveBayes()], rows)
    expected = GaussianNB().fit(X[["mass"]][KNOWN], Y[KNOWN]).predict_proba(X[["mass"]])
    for new in (X.to_numpy(), X[X.columns[::-1]] if rows is X else X):
        assert_floored(model.agents_["own"].predict_proba(new), expected)


def test_a_pipeline_that_fills_and_encodes_the_users_columns_is_saved(tmp_path):
    rows = mixed()[0]
    numbers = make_column_selector(dtype_include="number")
    columns = make_column_transformer((SimpleImputer(), numbers), (OneHotEncoder(), ["colour"]))
    pipeline = make_pipeline(columns, GaussianNB())
    with pytest.raises(InputError, match="handle_unknown='ignore'"):
        fit([pipeline], rows)
    pipeline.set_params(columntransformer__onehotencoder__handle_unknown="ignore")
    save_model(fit([pipeline], rows), tmp_path / "model.genens")
    member = load_model(tmp_path / "model.genens").agents_["Pipeline"]
    expected = pipeline.fit(rows[KNOWN], Y[KNOWN]).predict_proba(rows)
    assert_floored(member.predict_proba(rows), expected)


def test_column_importance_sees_what_a_column_transformer_reads():
    share = fit([on_column("mass")]).column_importance(X).iloc[:, 0]
    assert share.index[share > 0].tolist() == ["mass"]


def test_bagging_passes_the_columns_on_and_a_subspace_refuses():
    alone = Bagging(on_column(2), 2, random_state=0).fit(X, Y)
    narrow = Bagging(GaussianNB(), 2, random_state=0).fit(X[["mass"]], Y)
    np.testing.assert_allclose(alone.predict_proba(X), narrow.predict_proba(X[["mass"]]))
    with pytest.raises(InputError, match="random subspace"):
        RandomSubspace(on_column(0)).fit(X, Y)


def test_a_frozen_model_votes_as_it_is_under_the_users_classes(tmp_path):
    other, truth = mixed(missing=0, seed=1)
    columns, y = ["heat", "length"], np.where(KNOWN, NAMES[TRUTH], None)
    two = GaussianNB().fit(other[columns][truth < 2], NAMES[truth][truth < 2])
    ours = NaiveBayes().fit(other, NAMES[truth])
    agents = [("two", FrozenEstimator(two)), ("ours", FrozenEstimator(ours)), NaiveBayes()]
    save_model(fit(agents, y=y, schedule="rounds"), tmp_path / "model.genens")
    model = load_model(tmp_path / "model.genens")
    assert model.agent_names_ == ["two", "ours", "NaiveBayes", "NaiveBayes+agreement"]
    without_elm = np.insert(two.predict_proba(X[columns]), 1, 0, axis=1)
    assert_floored(model.agents_["two"].predict_proba(X), without_elm)
    assert_floored(model.agents_["ours"].predict_proba(X), ours.predict_proba(X))
    assert any("'two' is frozen" in note and "too high" in note for note in model.notes_)
    with pytest.raises(InputError, match=r"'two' failed.*class 'ash', which no labelled row has"):
        fit(agents)
    with pytest.raises(InputError, match=r"frozen GaussianNB does not suit.*NaN"):
        model.predict(X.assign(heat=np.nan))
    with pytest.raises(InputError, match="fitted already"):
        fit([FrozenEstimator(GaussianNB())])


def test_a_frozen_model_of_several_labels():
    words, tags = tagged(60, n_words=12, n_labels=2)
    older = MultiOutputClassifier(LogisticRegression()).fit(words, tags)
    model = fit([("older", FrozenEstimator(older))], words, keep(tags, 30))
    expected = np.column_stack([proba[:, 1] for proba in older.predict_proba(words)])
    actual = model.agents_["older"].predict_proba(words)
    np.testing.assert_allclose(actual, (expected + 1e-3) / 1.002)


def test_an_agent_that_fits_all_labels_but_no_fold_is_named():
    agents = [("near", KNeighborsClassifier(28)), NaiveBayes()]
    with pytest.raises(InputError, match=r"'near'.* all 30 .* not on the 24 .* folds"):
        fit(agents, schedule="rounds")
    assert fit(agents, schedule=Rounds(folds=0)).score(X, TRUTH) > 0.6


class Counting(GaussianNB):
    def fit(self, X, y):
        self.n_unlabeled_ = int((y == -1).sum())
        return super().fit(X[y >= 0], y[y >= 0])


@pytest.mark.filterwarnings("ignore:y contains no unlabeled")
def test_marked_classifiers_and_subclasses_get_the_unlabelled_rows():
    class Mine(SelfTrainingClassifier):
        pass

    agents = [SemiSupervised(Counting()), ("plain", Counting())]
    agents += [Mine(GaussianNB()), SelfTrainingClassifier(GaussianNB())]
    marked, plain, mine, parent = fit(agents).agents_.values()
    assert (marked.estimator_.n_unlabeled_, plain.estimator_.n_unlabeled_) == (60, 0)
    assert len(mine.estimator_.transduction_) == 90
    np.testing.assert_array_equal(mine.predict_proba(X), parent.predict_proba(X))
    with pytest.raises(InputError, match="takes -1"):
        fit([SemiSupervised(GaussianNB())])


class First(BaseEstimator):
    def fit(self, P, y):
        self.seen_ = P.shape[1], int((y == -1).sum())
        return self

    def predict_proba(self, P):
        return P[0]


class Curious(First):
    learns_from_unlabeled = True


class Reversed(RBM):
    def fit(self, P, y=None):
        self.n_rows_ = len(y)
        return super().fit(P, y)

    def predict_proba(self, P):
        return super().predict_proba(P)[:, ::-1]


def test_a_consensus_gets_unlabelled_rows_if_it_asks():
    for consensus, seen in ((First(), (30, 0)), (Curious(), (90, 60))):
        assert fit([NaiveBayes()], consensus=consensus).consensus_.method_.seen_ == seen


def test_a_subclass_of_the_rbm_is_called_and_saved(tmp_path):
    agents = [NaiveBayes(), GaussianDiscriminant()]
    save_model(fit(agents, consensus=Reversed()), tmp_path / "model.genens")
    own = load_model(tmp_path / "model.genens", functions=[Reversed]).consensus_.method_
    plain = fit(agents, consensus="rbm")
    P = plain.agent_proba(X)
    assert own.n_rows_ == 90
    expected = plain.consensus_.method_.predict_proba(P)[:, ::-1]
    np.testing.assert_allclose(own.predict_proba(P), expected, atol=1e-3)


def test_a_member_is_the_estimator_that_would_be_fitted_alone():
    columns = ["colour", "heat"]
    model = SelectionEnsemble([("some", NaiveBayes(), columns), GaussianDiscriminant()]).fit(X, Y)
    for name, own in (("some", X[columns]), ("GaussianDiscriminant", X)):
        member = model.agents_[name]
        alone = clone(member).fit(own, Y)
        np.testing.assert_allclose(member.predict_proba(X), alone.predict_proba(own), atol=1e-3)
        np.testing.assert_allclose(member.score_samples(X), alone.score_samples(own), atol=1e-2)
        assert set(member.sample(2)[0]) == set(own)
        assert member.check(X).empty


def check_parts(model, X):
    P = model.agent_proba(X)
    np.testing.assert_allclose(model.consensus_.predict_proba(P), model.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(model.consensus_.predict(P), model.predict(X))
    assert list(model.agents_) == model.agent_names_
    for agent, votes in zip(model.agents_.values(), P, strict=True):
        # Calibration keeps the order of a row's classes, or of a label's rows.
        own, axis = agent.predict_proba(X), int(model.transduction_.ndim == 1)
        ordered = np.take_along_axis(votes, own.argsort(axis), axis)
        assert np.diff(ordered, axis=axis).min() > -1e-6


def test_the_parts_of_a_new_fit_give_its_answers():
    agents = [Bagging(n_estimators=2), MLP((3,), max_iter=5)]
    model = fit(agents, class_prior=[0.6, 0.3, 0.1], decision="balanced")
    check_parts(model, X)
    assert list(model.agents_["Bagging"].agents_) == ["NaiveBayes-1", "NaiveBayes-2"]


def test_the_parts_of_released_models_give_their_answers():
    released = Path(examples.__file__).parent
    tables = {"sparse": "words", "multilabel": "tags"}
    stems = ("Agreement", "Bagging", "RandomSubspace", "Selection")
    files = [file for stem in stems for file in released.glob(f"models-1/{stem}*.genens")]
    models = {file.stem: load_model(file, functions=examples.FUNCTIONS) for file in files}
    assert len(models) == 9
    for name, model in models.items():
        kind = tables.get(name.partition("-")[2], "mixed")
        check_parts(model, examples.read_input(released / "tables", kind)[0])
    pool = models["AgreementEnsemble"].agents_
    assert type(pool["naive-bayes+agreement"]) is NaiveBayes
    assert type(pool["full-gaussian"]) is GaussianDiscriminant


def test_the_report_gives_the_kl_before_calibration_too():
    model = fit([NaiveBayes(), GaussianDiscriminant(covariance="full")])
    analysis = analyze(model, X)
    p, q = (agent.predict_proba(X).clip(1e-12) for agent in model.agents_.values())
    own = analysis.uncalibrated_kl.iloc[0, 1]
    assert own == pytest.approx((p * np.log(p / q)).sum(1).mean(), rel=1e-4)
    assert own != pytest.approx(analysis.kl.iloc[0, 1], rel=0.01)
    assert "after calibration" in analysis.findings[0]
    assert "The same before calibration" in analysis._repr_html_()


def test_shap_may_clear_the_names_and_pass_arrays():
    model = NaiveBayes().fit(X, Y)
    model.feature_names_in_ = None
    np.testing.assert_array_equal(model.predict_proba(X.to_numpy()), model.predict_proba(X))


MINE = """
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from tests.ensembles.test_own_parts import Counting, Curious
from tests.training.test_own_schedules import MyRounds

def older(smoothing):
    X, y = load_iris(return_X_y=True)
    return FrozenEstimator(GaussianNB(var_smoothing=smoothing).fit(X, 3 - y))
"""
MODEL = """
type = "AgreementEnsemble"
consensus = "mine.py:Curious"
schedule = { type = "mine.py:MyRounds", n_rounds = 0, folds = 2 }
agents = [
    { type = "mine.py:older", smoothing = 1e-6, name = "older" },
    { type = "SemiSupervised", estimator = "mine.py:Counting" },
]
"""
STUDY = """
data.iris = { path = "iris.csv", target = "target" }
protocol = { labeled = 15, split = "transductive", repeats = 1 }
models.older = { type = "mine.py:older", smoothing = 1e-6 }
[models.mine]
"""


def test_own_parts_in_a_study_file_and_in_a_study_of_objects(tmp_path):

    iris = load_iris(as_frame=True)
    iris.data.assign(target=3 - iris.target).to_csv(tmp_path / "iris.csv", index=False)
    for name, text in {"mine.py": MINE, "mine.toml": MODEL, "study.toml": STUDY + MODEL}.items():
        (tmp_path / name).write_text(text)
    written = Study.from_file(tmp_path / "study.toml").run(tmp_path / "file", report=False)
    model = recipe(tmp_path / "mine.toml")
    protocol = {"labeled": 15, "split": "transductive", "repeats": 1}
    models = {"older": model.agents[0][1], "mine": model}
    study = Study({"iris": (iris.data, 3 - iris.target)}, models, protocol)
    made = study.run(tmp_path / "objects", report=False)
    assert not len(written.failures)
    assert made.frame["error"].tolist() == written.frame["error"].tolist()
    # The consensus hears the fixed agent alone, and 4 of its 6 errors on iris are test rows.
    assert made.frame["error"].tolist() == pytest.approx([4 / 135] * 2)


def test_a_study_of_objects_reruns_only_the_model_that_changed(tmp_path):
    def seconds(smoothing):
        models = {"same": GaussianNB(), "changed": NaiveBayes(smoothing=smoothing)}
        study = Study({"made": (X, NAMES[TRUTH])}, models, {"labeled": 9})
        return study.run(tmp_path, report=False).frame.groupby("model")["seconds"].sum()

    first, second = seconds(1.0), seconds(2.0)
    assert (first == second).to_dict() == {"same": True, "changed": False}
    with pytest.raises(InputError, match=r"models.bad: .* not a class"):
        Study({"made": (X, TRUTH)}, {"bad": NaiveBayes}, {"labeled": 9})
