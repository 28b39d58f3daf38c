import itertools
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import genens
from genens import AgreementEnsemble, CheckWarning, InputError, NaiveBayes
from genens.cli import main
from genens.evaluation.profile import Contrast
from genens.report.fit_wording import statements
from tests.released import examples

RELEASED = Path(examples.__file__).with_name("models-1")
TABLES = RELEASED.with_name("tables")
N, LABELS = 1000, 100
IS_LABELED = np.arange(N) < LABELS


def customers(n=N, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(11, 0.3, n).round(),
            "discount": rng.integers(1, 40, n) / 100,
            "member": rng.choice(["yes", "no"], n, p=[0.6, 0.4]),
            "balance": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
        }
    )
    return X, (np.log(X["income"]) + rng.normal(0, 0.2, n) > 11).to_numpy(int)


X, TRUTH = customers()
Y = np.where(IS_LABELED, TRUTH, -1)
NEW = customers(300, 1)[0]


def fit(X=X, y=Y, kinds=None, **sampling):
    return NaiveBayes(unlabeled_weight=0, column_kinds=kinds).fit(X, y, **sampling)


def ensemble(**settings):
    return AgreementEnsemble([NaiveBayes(unlabeled_weight=0)], random_state=0, **settings)


def failed(found):
    return list(zip(found["check"], found["column"], strict=True))


@pytest.fixture(scope="module")
def model():
    return fit()


def test_the_test_is_fisher_s():
    draws = list(itertools.combinations(range(12), 4))
    exact = np.mean([sum(row < 4 for row in draw) >= 3 for draw in draws])
    assert Contrast(3, 4, 1, 8).is_higher(exact * 1.001)
    assert not Contrast(3, 4, 1, 8).is_higher(exact * 0.999)


def test_clean_rows_pass_however_few(model):
    assert model.checks_.empty
    assert list(model.check(NEW)) == ["check", "column", "message"]
    assert list(model.checks_) == ["check", "column", "message", "repaired"]
    parts = [NEW[start : start + size] for size in (1, 3, 20) for start in range(0, 300, 10)]
    assert sum(len(model.check(part)) for part in [NEW, *parts]) <= 1


def test_a_column_that_is_left_out_may_hold_anything():
    assert fit(X.assign(tags=[["a"]] * N), kinds={"tags": "ignore"}).checks_.empty


def test_many_columns_raise_no_false_alarm():
    rows = np.random.default_rng(0).normal(size=(600, 400))
    wide = fit(rows[:400], Y[:400])
    assert wide.checks_.empty
    assert wide.check(rows[400:]).empty


@pytest.mark.parametrize(
    "cells",
    [
        np.where(IS_LABELED, np.array(["lost", "won"])[TRUTH], None),
        np.where(IS_LABELED, np.array(["lost", "won"])[TRUTH], "open"),
        np.where(IS_LABELED, np.arange(N) / 7, np.nan),
        np.where(IS_LABELED & (TRUTH == 1), X["income"] / 3, 0),
        np.where((np.arange(N) < 14) & (TRUTH == 1), 1.5, np.nan),
    ],
)
def test_a_leaking_column_is_named(cells):
    assert failed(fit(X.assign(outcome=cells)).checks_) == [("leak", "outcome")]


def test_the_first_rows_of_a_sorted_table_are_unlike_the_rest():
    order = np.argsort(X["balance"].to_numpy())
    found = fit(X.iloc[order], np.where(IS_LABELED, TRUTH[order], -1)).checks_
    assert failed(found) == [("unrepresentative", "balance")]


def test_missing_cells_dates_and_text_are_compared_too():
    table = X.assign(
        balance=X["balance"].mask(np.arange(N) < 50),
        day=pd.date_range("2020-01-01", periods=N),
        note=[f"{'late' if at < LABELS else 'fine'} parcel {at + 1000}" for at in range(N)],
    )
    fitted = fit(table, kinds={"day": "date", "note": "text"})
    messages = fitted.checks_.set_index("column")["message"]
    assert set(messages.index) == {"balance", "day", "note"}
    assert f"is empty in {table['balance'][:LABELS].isna().mean():.0%} of" in messages["balance"]
    # That is the mean of the first five days of the others.
    assert "before 2020-04-12" in messages["day"]
    assert "the word" in messages["note"]
    later = table[500:].assign(day=pd.date_range("2030-01-01", periods=500), note=None)
    assert failed(fitted.check(later)) == [("emptied", "note")]


def test_selected_rows_are_left_out_and_only_a_failed_check_warns():
    picked = (X["discount"] > 0.36).to_numpy() & ~IS_LABELED
    y = np.where(picked, TRUTH, Y)
    with pytest.warns(CheckWarning, match="'discount'"):
        ensemble().fit(X, y)
    with warnings.catch_warnings(action="error", category=CheckWarning):
        assert ensemble().fit(X, y, selected=picked).checks_.empty


def test_labels_picked_by_class_pass_with_their_prior():
    rich = (X["income"] > X["income"].quantile(0.9)).to_numpy(int)
    y = np.where(pd.Series(rich).groupby(rich).cumcount() < 40, rich, -1)
    assert set(fit(y=y).checks_["column"]) == {"income"}
    assert ensemble(class_prior=[0.93, 0.07]).fit(X, y).checks_.empty


def test_rows_of_a_group_count_as_one():
    group = np.repeat(np.arange(100), 10)
    table = X.iloc[group].assign(noise=np.random.default_rng(0).normal(size=N))
    y = np.where(group < 12, TRUTH[group], -1)
    assert {"groups", "unrepresentative"} <= set(fit(table, y).checks_["check"])
    grouped = fit(table, y, groups=group)
    assert grouped.checks_.empty
    assert grouped.check(table[:30]).empty


@pytest.mark.parametrize("n_rows", [3, 300])
@pytest.mark.parametrize(
    ("column", "cells", "check", "words"),
    [
        ("discount", NEW["discount"] * 100, "units", "times larger"),
        ("income", NEW["income"] / 1000, "units", "about 1,000 times smaller"),
        ("member", NEW["member"].str[0].str.upper(), "unseen categories", "'Y'"),
        ("income", np.nan, "emptied", "empty in 100% of these rows, and in 0%"),
        ("member", " ", "emptied", "empty in 100%"),
    ],
)
def test_a_changed_column_is_named_with_its_change(model, n_rows, column, cells, check, words):
    found = model.check(NEW.assign(**{column: cells})[:n_rows].iloc[:, ::-1])
    assert failed(found) == [(check, column)]
    assert words in found["message"][0]


def test_drift_is_not_taken_for_another_unit(model):
    assert failed(model.check(NEW.assign(balance=NEW["balance"] + 3))) == [("drift", "balance")]
    found = model.check(NEW[NEW["member"] == "no"])
    share = (X["member"] == "no").mean()
    assert f"is 'no' in 100% of these rows, and in {share:.0%} of" in found["message"].item()


def test_sparse_rows_with_several_labels():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.2, (N, 400)).astype(float)
    tags = np.where(IS_LABELED[:, None], counts[:, :3] > 0, -1)
    clean = fit(sparse.csr_array(counts), tags)
    assert clean.checks_.empty
    assert clean.check(sparse.csr_array(counts[500:])).empty
    assert set(clean.check(sparse.csr_array(counts * 100))["check"]) == {"units"}
    counts[:, -1] = IS_LABELED * (1 + (tags[:, 1] == 1))
    assert failed(fit(sparse.csr_array(counts), tags).checks_) == [("leak", "x399")]


def test_a_saved_model_keeps_its_checks(tmp_path):
    fitted, changed = (
        fit(X.assign(leak=np.where(IS_LABELED, Y, np.nan))),
        NEW.assign(income=100 * NEW.income),
    )
    genens.save_model(fitted, tmp_path / "model.genens")
    loaded = genens.load_model(tmp_path / "model.genens")
    assert failed(loaded.checks_) == [("leak", "leak")]
    assert failed(loaded.check(changed)) == [("units", "income")]


def test_a_released_model_must_be_refitted_to_check(capsys):
    old = genens.load_model(RELEASED / "NaiveBayes.genens")
    assert old.checks_.empty
    with pytest.raises(InputError, match="refitted"):
        old.check(examples.read_input(TABLES, "mixed")[0])
    assert main(["predict", str(RELEASED / "NaiveBayes.genens"), str(TABLES / "mixed.csv")]) == 0
    assert "not checked" in capsys.readouterr().err


def fit_command(folder, table, *options):
    table.to_csv(folder / "data.csv", index=False)
    recipe = folder / "small.toml"
    recipe.write_text('type = "AgreementEnsemble"\n[[agents]]\ntype = "NaiveBayes"\n')
    arguments = ["fit", folder / "data.csv", "--target", "y", "--out", folder, "--recipe", recipe]
    assert main([*map(str, arguments), *options]) == 0
    return json.loads((folder / "summary.json").read_text())


def test_a_failed_check_is_the_headline(tmp_path, capsys):
    leak = pd.Series(Y).where(IS_LABELED)
    summary = fit_command(tmp_path, X.assign(**{"<b>": leak}, y=leak), "--column=<b>=numeric")
    assert [(one["check"], one["column"]) for one in summary["checks"]] == [("leak", "<b>")]
    out, err = capsys.readouterr()
    assert out.startswith("Do not rely on these predictions yet: '<b>' may give the label away.")
    assert "Estimated" not in out
    assert "Warning" not in err
    page = (tmp_path / "report.html").read_text()
    assert '<p class="lead">Do not rely on these predictions yet: &#39;&lt;b&gt;' in page
    assert "Expect about" not in page


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_forced_predict_warns_and_writes(tmp_path, capsys, in_pipeline):
    columns, agent = ["income", "discount"], NaiveBayes(unlabeled_weight=0)
    if in_pipeline:
        agent = make_pipeline(StandardScaler().set_output(transform="pandas"), agent)
    genens.save_model(agent.fit(X[columns], Y), tmp_path / "model.genens")
    for factor in (1, 100):
        NEW[columns].mul([1, factor]).to_csv(tmp_path / "new.csv", index=False)
        paths = [str(tmp_path / name) for name in ("model.genens", "new.csv")]
        assert main(["predict", *paths, "--force"]) == 0
        out, err = capsys.readouterr()
        assert len(out.splitlines()) == 1 + len(NEW)
        assert ("Warning" in err) == ("'discount'" in err) == (factor > 1)


def test_a_missed_rare_class_names_the_balanced_decision_and_its_cost():
    rare = np.random.default_rng(0).random(N) < 0.03 + 0.14 * TRUTH
    table = X.assign(y=np.where(np.arange(N) < 400, np.where(rare, "fraud", "fine"), ""))
    plain, balanced = (
        genens.fit_table(table, "y", recipe=AgreementEnsemble([NaiveBayes()]), decision=one).summary
        for one in ("argmax", "balanced")
    )
    option = plain["balanced_decision"]
    assert option["classes"] == ["fraud"]
    assert "--decision balanced" in str(statements(plain))
    assert balanced["balanced_decision"] is None
    assert option["balanced_accuracy"] == pytest.approx(balanced["estimate"]["value"], abs=0.04)
    assert option["balanced_recall"] == pytest.approx(balanced["classes"][1]["recall"], abs=0.1)
    assert option["recall"] < 0.2 < option["balanced_recall"]


def test_a_column_of_more_categories_than_are_kept_is_no_false_alarm():
    rng = np.random.default_rng(0)
    old, new = (X.assign(town=[f"town {at}" for at in rng.integers(300, size=N)]) for _ in "ab")
    model = NaiveBayes(unlabeled_weight=0).fit(old, Y)
    assert model.check(new).empty
    new.loc[: N // 2, "town"] = "Paris"
    assert "'Paris'" in model.check(new)["message"].item()
