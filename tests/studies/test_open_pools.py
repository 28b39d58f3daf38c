"""Studies of ensembles with members left out, added, or given a view."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from genens import (
    MLP,
    AgreementEnsemble,
    KernelClassifier,
    Member,
    NaiveBayes,
    RankView,
    Rounds,
    datasets,
)
from genens.studies import Study
from genens.studies.plan import shortened

STUDY = """
metrics = ["log_loss", "disagreement"]
[data.mine]
path = "rows.csv"
target = "y"
[protocol]
split = "transductive"
sampling = "random"
repeats = 1
labeled = 30

[models.bayes]
type = "NaiveBayes"
run = false

[models.pool]
type = "AgreementEnsemble"
preset = "fast"
random_state = 0
schedule = {type = "Rounds", folds = "auto"}
grid.without = [[], ["mlp", "trees"], ["discriminative"]]

[[models.pool.extra_agents]]
name = "ranked"
type = "KernelClassifier"
view = {type = "RankView"}
agrees = false

[[models.pool.extra_agents]]
name = "mine"
extends = "bayes"
"""


@pytest.fixture
def study(tmp_path):
    data = datasets.ringnorm(80, random_state=0)
    table = data.X.round(3).assign(y=data.y)
    table.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8")
    return Study.from_file(tmp_path / "study.toml"), table


def test_a_grid_over_without_is_the_ablation_by_hand(study, tmp_path):
    results = study[0].run(tmp_path / "out", report=False)
    losses = results.frame.set_index("params")["log_loss"]
    assert losses.nunique() == 3

    table = study[1].iloc[np.random.default_rng(0).permutation(80)]
    X, y = table.drop(columns="y"), table["y"]
    extra = [Member("ranked", KernelClassifier(), None, RankView(), False), ("mine", NaiveBayes())]
    model = AgreementEnsemble(
        preset="fast", extra_agents=extra, without=["mlp", "trees"], random_state=0
    ).fit(X, y.where(np.arange(80) < 30))
    expected = log_loss(y[30:], model.predict_proba(X[30:]))
    assert losses['without=["mlp", "trees"]'] == pytest.approx(expected, rel=1e-3)
    part = results.select(params={"without": '["discriminative"]'})
    assert part.frame["log_loss"].tolist() == [losses['without=["discriminative"]']]


def test_a_quick_study_takes_the_ends_of_that_grid(study, tmp_path):
    results = study[0].run(tmp_path / "out", quick=True, report=False)
    assert results.frame["param_without"].tolist() == ["[]", '["discriminative"]']
    assert results.frame["disagreement"].gt(0).all()


def test_a_quick_study_shortens_the_agent_of_a_member():
    member = Member("network", MLP(max_iter=500), view=RankView(), agrees=False)
    model = shortened(AgreementEnsemble(extra_agents=[member], schedule=Rounds(folds="auto")))
    [short] = model.extra_agents
    assert (short.agent.max_iter, short.view, short.agrees) == (20, RankView(), False)
    assert model.schedule == Rounds()
