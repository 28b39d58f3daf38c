"""What makes the rows of a table comparable: one meaning of a metric, and baselines that work."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

from genens import AgreementEnsemble, InputError, NaiveBayes, Rounds, datasets
from genens.studies import Results, Study
from genens.studies.metrics import Answers, is_degenerate

ONCE = {"split": "transductive", "sampling": "random", "repeats": 1, "labeled": 30}
DATA = datasets.ringnorm(120, random_state=0)
AGENTS = [("a", NaiveBayes(unlabeled_weight=0)), ("b", NaiveBayes(variance="identity"))]


def run(folder, models, protocol=ONCE, data=DATA, report=False, **keys):
    return Study({"a": data}, models, protocol, **keys).run(folder, report=report)


def test_kl_is_between_the_agents_own_probabilities_whether_or_not_they_are_calibrated(tmp_path):
    models = {
        str(calibrate): AgreementEnsemble(AGENTS, schedule=Rounds(n_rounds=0, calibrate=calibrate))
        for calibrate in (True, False)
    }
    results = run(tmp_path, models, metrics=["kl"])
    order = np.random.default_rng(0).permutation(120)
    X, y = DATA.X.iloc[order], DATA.y.iloc[order].where(np.arange(120) < 30)
    own = np.array([agent.fit(X, y).predict_proba(X[30:]) for _, agent in AGENTS]).clip(1e-12)
    expected = entropy(own, own[::-1], axis=2).mean()
    assert results.frame["kl"].tolist() == pytest.approx([expected] * 2, rel=0.01)
    assert "KL between uncalibrated agents" in results.latex()


def test_a_study_does_not_warn_of_its_own_sampling(tmp_path):
    model = AgreementEnsemble(AGENTS, consensus="vote")
    with warnings.catch_warnings(action="error"):
        results = run(tmp_path, {"m": model}, ONCE | {"sampling": "per-class", "labeled": 10})
    assert results.failures.empty


def test_label_spreading_works_on_wide_tables_and_a_degenerate_one_is_flagged(tmp_path):
    y = np.arange(150) % 3
    X = np.random.default_rng(0).normal(y[:, None], 1, (150, 100))
    models = {"plain": LabelSpreading(), "narrow": LabelSpreading(gamma=50)}
    with warnings.catch_warnings(action="ignore"):
        frame = run(tmp_path, models, data=(X, y), report=True).frame
    assert frame["error"][0] < 0.1 < 0.5 < frame["error"][1]
    assert Results.load(tmp_path).frame["degenerate"].tolist() == [0, 1]
    assert "“narrow” in 1 of 1 runs, on a." in (tmp_path / "report.html").read_text("utf-8")
    lines = (tmp_path / "tables/error-a.tex").read_text().splitlines()
    assert [line.split()[0] for line in lines if r"\dagger$ \\" in line] == ["narrow"]


@pytest.mark.parametrize(("rare", "expected"), [(5, False), (40, True)])
def test_one_answer_for_all_is_degenerate_unless_it_is_nearly_always_right(rare, expected):
    truth, chance = (np.arange(100) < rare).astype(int), np.linspace(0, 0.4, 100)
    cell = Answers(truth, 0 * truth, np.column_stack([1 - chance, chance]), None)
    assert is_degenerate(cell) == expected


def test_a_model_can_be_kept_from_the_unlabelled_rows(tmp_path):
    models = {
        "blind": {"type": "NaiveBayes", "labeled_only": True},
        "both": {"type": "NaiveBayes"},
    }
    frame = run(tmp_path, models, metrics=["log_loss"]).frame
    none = run(tmp_path, models, ONCE | {"unlabeled": 0}, metrics=["log_loss"]).frame
    assert frame["n_unlabeled"].tolist() == [0, 90]
    assert frame["log_loss"][0] == none["log_loss"][1] != frame["log_loss"][1]


def test_runs_on_the_same_test_rows_are_also_scored_on_half_of_them(tmp_path):
    models = {"bayes": NaiveBayes(), "line": LogisticRegression()}
    results = run(tmp_path, models, ONCE | {"repeats": 4}, compare={"baseline": "line"})
    wrong = results.frame["error_half"] * 45
    np.testing.assert_allclose(wrong, wrong.round(), atol=1e-9)
    assert (wrong.round() <= (results.frame["error"] * 90).round()).all()
    assert results.compare()["verdict"].item() == "better"


@pytest.mark.usefixtures("blank_figures")
def test_the_ablation_runs_on_the_users_table(tmp_path):
    with pytest.raises(InputError, match="must be one of 'ablation'"):
        Study({"a": DATA}, extends="ablaton")
    skipped = ["no generative agents", "no agreement", "no unlabelled rows"]
    models = {name: {"run": False} for name in skipped} | {"default": {"preset": "fast"}}
    run(tmp_path, models, ONCE, extends="ablation", metrics=["error"], report=True)
    default, other = pd.read_csv(tmp_path / "results.csv")["error"]
    words = f"“no discriminative agents” minus that of “default”: {100 * (other - default):+.2f} p"
    assert words in (tmp_path / "report.html").read_text("utf-8")


def test_a_pattern_gives_a_member_the_columns_of_one_sensor(tmp_path):
    X = DATA.X.iloc[:, :4].set_axis(["band1", "lidar1", "band2", "lidar2"], axis=1)
    views = {"pattern": ["band*"], "listed": ["band1", "band2"], "other": ["lidar*"]}
    models = {
        name: {"type": "AgreementEnsemble", "agents": [{"type": "NaiveBayes", "columns": columns}]}
        for name, columns in views.items()
    }
    results = run(tmp_path, models, data=(X, DATA.y), metrics=["log_loss"])
    pattern, listed, other = results.frame["log_loss"]
    assert pattern == listed != other
