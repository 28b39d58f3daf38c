"""Splits from a file, into folds and forward in time, and labels that are drawn with a bias."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit

from genens import InputError, NaiveBayes, RandomSubspace, datasets
from genens.studies import Study
from genens.studies.splits import Draw, draw_rows, forward_splits, masks, read_splits

DATA = datasets.uniringnorm(120, random_state=0)
X, Y = DATA.X.iloc[:, :6], DATA.y
DRAW = Draw("transductive", "random", 20, "all", seed=0, repeat=0, fold=0, quick=False)


def run(folder, keys, protocol, model=None, table=(X, Y), **options):
    data, models = {"a": {"table": table, **keys}}, {"m": model or NaiveBayes()}
    study = Study(data, models, protocol, metrics=["error", "log_loss"])
    results = study.run(folder / "out", report=False, **options)
    assert results.failures.empty
    return results


def from_file(folder, text, name="splits.csv", **options):
    (folder / name).write_text(text)
    protocol = {"split": "file", "labeled": "all"}
    return run(folder, {"splits": str(folder / name)}, protocol, **options).frame


def by_hand(model, labeled, unlabeled, test):
    train = np.sort([*labeled, *unlabeled])
    model.fit(X.iloc[train], Y.iloc[train].where(np.isin(train, labeled)))
    error = (model.predict(X.iloc[test]) != Y.iloc[test]).mean()
    return error, log_loss(Y.iloc[test], model.predict_proba(X.iloc[test]))


def test_splits_from_a_file_give_the_scores_of_fits_by_hand(tmp_path):
    orders = (np.random.default_rng(seed).permutation(120) for seed in range(3))
    parts = [np.split(order, [14, 60, 100])[:3] for order in orders]
    lines = [
        f"{repeat},{role},{row}"
        for repeat, split in enumerate(parts, start=1)
        for role, rows in zip(("labeled", "unlabeled", "test"), split, strict=True)
        for row in rows
    ]
    model = RandomSubspace(n_estimators=3, random_state=4)
    frame = from_file(tmp_path, "\n".join(["repeat,role,row", *lines]), model=model)
    assert frame["repeat"].tolist() == [1, 2, 3]
    expected = [by_hand(model, *split) for split in parts]
    np.testing.assert_allclose(frame[["error", "log_loss"]], expected, rtol=1e-5)


def test_the_splits_of_an_openml_task(tmp_path):
    folds = list(RepeatedKFold(n_splits=2, n_repeats=2, random_state=0).split(X))
    head = ["@relation splits", "@attribute type {TRAIN,TEST}"]
    head += [f"@attribute {name} numeric" for name in ("rowid", "repeat", "fold")]
    lines = [
        f"{role},{row},{at // 2},{at % 2}"
        for at, fold in enumerate(folds)
        for role, rows in zip(("TRAIN", "TEST"), fold, strict=True)
        for row in rows
    ]
    frame = from_file(tmp_path, "\n".join([*head, "@data", *lines]), "splits.arff")
    expected = [by_hand(NaiveBayes(), train, [], test) for train, test in folds]
    np.testing.assert_allclose(frame[["error", "log_loss"]], expected, rtol=1e-5)
    assert "error_half" not in frame


def test_a_list_of_labelled_rows_is_transductive_and_an_edit_runs_again(tmp_path):
    for n in (10, 12):
        text = "row,role\n" + "".join(f"{row},labelled\n" for row in range(n))
        frame = from_file(tmp_path, text)
        expected = by_hand(NaiveBayes(), range(n), range(n, 120), range(n, 120))
        assert frame.loc[0, ["error", "log_loss"]].tolist() == pytest.approx(expected, rel=1e-5)


def test_rows_that_are_not_listed_for_testing_are_trained_on():
    assert [mask.tolist() for mask in masks({"test": np.array([1])}, 2)] == [[1, 0], [1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("row,role\n120,test\n3,test", "from 0 to 119, not 120"),
        ("row,role\n1.5,test\n3,test", "not 1.5"),
        ("row,role\n,test\n3,test", "a row runs"),
        ("row,role\n1,tset\n3,test", "a role must be one of"),
        ("row,role\n1,\n3,test", "a role must be one of"),
        ("row,role\n1,train\n1,test", "row 1 as test and train"),
        ("row,role,seed\n1,test,0\n2,test,1", "It has row, role, seed"),
    ],
)
def test_a_faulty_file_of_splits_is_refused(tmp_path, text, message):
    (tmp_path / "splits.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_splits(tmp_path / "splits.csv", 120)


def test_folds_cover_every_row_once_and_keep_groups_whole():
    y, groups = np.arange(60) % 2, np.arange(60) // 5
    draws = [replace(DRAW, split="4-fold", fold=fold) for fold in range(4)]
    folds = [draw_rows(y, 60, draw, groups) for draw in draws]
    assert sorted(np.concatenate([rows.test for rows in folds])) == list(range(60))
    assert not any(set(groups[rows.test]) & set(groups[rows.pool]) for rows in folds)


def test_forward_splits_are_those_of_scikit_learn_and_keep_a_moment_whole():
    found = forward_splits(np.arange(23.0), 4).values()
    for roles, (train, test) in zip(found, TimeSeriesSplit(4).split(range(23)), strict=True):
        assert (roles["train"].tolist(), roles["test"].tolist()) == (list(train), list(test))
    time = np.random.default_rng(0).integers(9, size=50).astype(float)
    for roles in forward_splits(time, 3).values():
        assert time[roles["train"]].max() < time[roles["test"]].min()


def test_a_study_goes_forward_by_written_dates(tmp_path):
    days = np.random.default_rng(0).permutation(120)
    dates = (pd.Timestamp("2024-01-13") + pd.to_timedelta(days, "D")).strftime("%d/%m/%Y")
    protocol = {"split": "forward", "folds": 2, "repeats": 1, "labeled": "all"}
    frame = run(tmp_path, {"time": "day"}, protocol, table=(X.assign(day=dates), Y)).frame
    train, test = np.flatnonzero(days < 80), np.flatnonzero(days >= 80)
    assert frame["n_labeled"].tolist() == [40, 80]
    assert frame["error"][1] == pytest.approx(by_hand(NaiveBayes(), train, [], test)[0])


def test_biased_labels_come_at_their_odds_and_are_nested():
    y, odds = np.arange(4000) % 3, np.array([4.0, 1, 0])[np.arange(4000) % 3]
    few, many = (draw_rows(y, 0, replace(DRAW, labeled=n), odds=odds).labeled for n in (20, 300))
    assert np.bincount(y[many], minlength=3) / 300 == pytest.approx([0.8, 0.2, 0], abs=0.06)
    assert set(few) < set(many)


class Spy(NaiveBayes):
    def fit(self, X, y, *, groups=None):
        self.on_fit(X[y >= 0].assign(y=y[y >= 0]))
        return super().fit(X, y)


@pytest.mark.parametrize(
    ("bias", "holds"),
    [
        ({"by": "class", "odds": {"0": 0.02}}, "y.mean() > 0.85"),
        ({"by": "class", "odds": 50}, "y.mean() < 0.3"),
        ({"by": "age", "odds": 1e4}, "age.mean() > 300"),
        ({"by": "town", "odds": {"a": 0, "b": 1}}, "(town != 'a').all()"),
        ({"by": "ease", "odds": 1e4}, "((sign > 0) == y).mean() > 0.94"),
    ],
)
def test_a_study_draws_labels_by_class_column_or_ease(tmp_path, monkeypatch, bias, holds):
    rng, seen = np.random.default_rng(0), []
    y = (rng.random(400) < 0.7).astype(int)
    table = pd.DataFrame({"sign": rng.normal(2 * y - 1), "age": np.arange(400)})
    table["town"] = rng.choice(["a", "b"], 400)
    monkeypatch.setattr(Spy, "on_fit", seen.append, raising=False)
    protocol = {"split": "transductive", "repeats": 1, "labeled": 40, "bias": bias}
    results = run(tmp_path, {}, protocol, Spy(), (table, y))
    assert seen[0].eval(holds, engine="python")
    assert f"bias by {bias['by']}" in results._outline.data_notes["a"]


@pytest.mark.parametrize(
    ("keys", "protocol", "message"),
    [
        ({}, {"split": "file"}, 'splits and split = "file" go together'),
        ({"time": "day"}, {}, 'time and split = "forward" go together'),
        ({"time": "day"}, {"split": "forward"}, "time.* no column 'day'"),
        ({"time": "same"}, {"split": "forward"}, "time"),
        ({"splits": "a.csv", "rows": 50}, {"split": "file"}, "rows would change"),
        ({"splits": "a.csv"}, {"split": "file", "repeats": 2}, "repeats of its file"),
        ({}, {"folds": 3}, "folds is for"),
        ({"bias": {"by": "class"}}, {"sampling": "per-class"}, "needs sampling"),
        ({"bias": {"by": "class", "odds": {"2": 1}}}, {}, "no row has the value '2'"),
        ({"bias": {"by": "word"}}, {}, "needs a table"),
        ({"bias": {"by": "ease", "odds": -1}}, {}, "greater than 0"),
    ],
)
def test_mistakes_in_a_protocol_are_named(tmp_path, keys, protocol, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, keys, {"labeled": 10} | protocol, table=(X.assign(same=1, word="a"), Y))
