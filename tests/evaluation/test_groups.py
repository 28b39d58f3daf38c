import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier

import genens
from genens import AgreementEnsemble, Bagging, InputError, NaiveBayes
from genens.data.problem import Folds, Problem
from genens.data.tasks import classification_task
from genens.evaluation.class_weights import ClassWeights
from genens.evaluation.estimate import design_effect
from genens.evaluation.scorers import scorer_type
from tests.tables import keep, problem_of, subjects

X, TRUTH, GROUPS = subjects()
Y = keep(TRUTH, 155)
NEAREST, ALONE = KNeighborsClassifier(1), genens.Rounds(n_rounds=0)


def fit(X=X, y=Y, **sampling):
    return AgreementEnsemble([NEAREST], schedule=ALONE, random_state=0).fit(X, y, **sampling)


def notes(model):
    return " ".join(model.notes_)


def covers(model, X=X, y=Y, truth=TRUTH):
    true = (model.predict(X) == truth)[y < 0].mean()
    return model.estimate_.low < true < model.estimate_.high


def grouped_problem(y, groups):
    plain = problem_of(X[: len(y)], y)
    return Problem.read(plain.table, plain.task, y, -1, groups=groups)


def test_whole_groups_are_held_out_when_whole_groups_are_labelled(tmp_path):
    assert fit().estimate_.value > 0.98
    model = fit(groups=GROUPS)
    assert model.estimate_.value < 0.7
    assert covers(model)
    assert "Whole groups are held out (31 " in notes(model)
    genens.save_model(model, tmp_path / "model.genens")
    units = genens.load_model(tmp_path / "model.genens").evaluation_.out_of_fold.units
    assert units.tolist() == np.repeat(np.arange(31), 5).tolist()


def test_scattered_labels_are_held_out_by_row():
    y = np.where(np.random.default_rng(0).random(len(Y)) < 0.4, TRUTH, -1)
    model = fit(y=y, groups=GROUPS)
    assert "one by one" in notes(model)
    assert covers(model, y=y)
    assert np.array_equal(model.predict_proba(X), fit(y=y).predict_proba(X))


def test_selected_rows_in_every_other_group_do_not_make_the_labels_scattered():
    y, selected = Y.copy(), np.arange(155, len(Y), 5)
    y[selected] = TRUTH[selected]
    assert "Whole groups are held out (31 " in notes(fit(y=y, groups=GROUPS, selected=selected))


@pytest.mark.parametrize("seed", range(5))
def test_no_fold_splits_a_group_or_loses_a_class(seed):
    rng = np.random.default_rng(seed)
    groups, y = rng.integers(12, size=60), rng.choice(5, 60, p=[0.6, 0.25, 0.05, 0.05, 0.05])
    problem = grouped_problem(y, groups)
    folds = Folds.draw(problem, 3, rng)
    assert (pd.Series(folds.replica).groupby(groups).nunique() == 1).all()
    for visible in folds.replicas(problem).visible.numpy():
        assert set(y[visible]) == set(y)


def test_a_class_in_one_group_counts_as_missed():
    model = fit(y=np.where(np.arange(len(Y)) < 5, 2, Y), groups=GROUPS)
    assert model.estimate_.per_class.loc[2].tolist() == [5, 0]
    assert np.flatnonzero(~model.evaluation_.tested()).tolist() == [0, 1, 2, 3, 4]
    assert "in no other group or fold (5)" in notes(model)


@pytest.mark.parametrize("groups", [np.arange(len(Y)) // 155, np.arange(len(Y)) // 80, Y])
def test_too_few_groups_give_a_model_but_no_estimate(groups):
    model = fit(groups=groups)
    assert model.estimate_ is None
    assert model.unlabeled_effect_ is None
    assert "groups or more" in notes(model)
    assert (model.predict(X) == TRUTH)[:155].all()


def test_rows_without_a_group_stand_alone():
    groups = GROUPS.astype(object)
    groups[:5] = [None, np.nan, pd.NA, "", " "]
    model = fit(groups=groups)
    assert len(set(model.evaluation_.out_of_fold.units)) == 35
    assert "without a group (5)" in notes(model)


@pytest.mark.parametrize("model", [AgreementEnsemble([NEAREST]), NaiveBayes()])
@pytest.mark.parametrize(
    ("groups", "message"),
    [(GROUPS[1:], "each of the 500 rows"), ("subject", "not a name"), ([None] * 500, "missing")],
)
def test_bad_groups_are_refused(model, groups, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, Y, groups=groups)


def test_labelled_rows_entered_twice_are_held_out_together():
    rows = np.r_[0:300:5, 0:500:5]
    y = np.where(rows < 300, TRUTH[rows], -1)
    model = fit(X.iloc[rows], y)
    assert model.estimate_.high < 0.9
    assert covers(model, X.iloc[rows], y, TRUTH[rows])
    assert "repeat another (60)" in notes(model)
    assert model.checks_.empty
    assert fit(X.iloc[rows[:120]], y[:120]).estimate_.high < 0.9


@pytest.mark.parametrize("n_columns", [2, 4, 6, 8])
@pytest.mark.parametrize("n_labels", [100, 1000])
def test_honest_duplicates_are_no_copies(n_columns, n_labels):
    cells = np.random.default_rng(0).integers(3, size=(1000, n_columns))
    assert problem_of(cells, keep(cells[:, 0], n_labels)).units.of_row is None


def test_a_column_that_looks_like_a_group_is_named():
    table = X.assign(height=np.repeat(X["a"][::5].to_numpy(), 5), subject=GROUPS)
    assert "'subject' was taken as a group" in fit(table).checks_["message"][0]
    assert "groups" not in set(fit(table, groups=GROUPS).checks_["check"])
    scattered = np.where(np.random.default_rng(0).random(len(Y)) < 0.3, TRUTH, -1)
    assert fit(table, scattered).checks_.empty


def test_the_design_effect_follows_how_far_a_unit_s_rows_err_together():
    rng, units, ones = np.random.default_rng(0), np.repeat(np.arange(2000), 6), np.ones(12000)
    assert design_effect((rng.random(2000) < 0.7)[units], ones, units) == pytest.approx(6, 0.01)
    assert design_effect(rng.random(12000) < 0.7, ones, units) == pytest.approx(1, 0.1)
    assert design_effect(ones, ones, units) == pytest.approx(6)


@pytest.mark.parametrize("multilabel", [False, True])
def test_rows_repeated_within_units_do_not_narrow_an_interval(multilabel):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(60, 2) if multilabel else 60)
    task = classification_task(y, -1)
    truth = task.truth(*task.encode(y, -1))
    proba, twin = (0.3 * truth + rng.random((2, 60, 2))) / 1.3

    def widths(rows, units):
        scorer = scorer_type(task)(truth[rows], task, ClassWeights(), units)
        found = scorer.estimate(proba[rows], 0), scorer.compare(proba[rows], twin[rows])
        return np.array([one.high - one.low for one in found])

    rows, student = np.repeat(np.arange(60), 9), stats.t.ppf(0.95, 59) / stats.norm.ppf(0.95)
    # Sixty units' allowance for erring in pairs replaces the least inflation of separate rows.
    allowance = np.sqrt((1 + 20 / 60) * 1.25 / 1.65)
    expected = student * widths(np.arange(60), None) * [allowance, 1]
    assert widths(rows, rows) == pytest.approx(expected, 0.02)


def test_suggestions_come_from_different_groups():
    model = fit(groups=GROUPS)
    assert len(set(GROUPS[model.suggest(X, Y, 60, groups=GROUPS)])) == 60
    few = np.arange(len(Y)) // 125
    assert np.bincount(few[model.suggest(X, Y, 12, groups=few)]).tolist() == [0, 4, 4, 4]


def test_analyze_keeps_groups_whole():
    pair = AgreementEnsemble([NEAREST, NaiveBayes(max_iter=2)], schedule=ALONE, random_state=0)
    assert pair.fit(X, Y).estimate_.value > 0.95
    assert genens.analyze(pair, X, Y, groups=GROUPS).score < 0.8
    score = genens.analyze(pair.fit(X, Y, groups=GROUPS), X, Y).score
    assert score == pytest.approx(pair.estimate_.value)
    bagging = Bagging(NEAREST, n_estimators=2, random_state=0).fit(X, Y)
    assert genens.analyze(bagging, X, Y, groups=GROUPS).score < 0.8


def test_metadata_routing_gives_the_groups_to_the_splitter_and_the_model():
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            AgreementEnsemble([NEAREST], schedule=ALONE),
            X,
            TRUTH,
            cv=GroupKFold(2),
            params={"groups": GROUPS},
            return_estimator=True,
        )
    assert all("Whole groups are held out (50 " in notes(one) for one in found["estimator"])
