import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist, squareform
from scipy.stats import entropy
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, mutual_info_score

import genens
from genens import (
    AgreementEnsemble,
    Bagging,
    GaussianDiscriminant,
    InputError,
    NaiveBayes,
    RandomSubspace,
    Steps,
    analyze,
    datasets,
    diversity,
)
from genens.analysis import predictions
from genens.analysis.plots import agent_map, kl_map
from tests.tables import blobs, keep, tagged

X, y = blobs(150)
NEW_X, NEW_Y = blobs(120, seed=1)
AGENTS = [("nb", NaiveBayes(), [0, 1]), ("gd", GaussianDiscriminant(), [1, 2, 3])]


@pytest.fixture(scope="module")
def subspaces():
    model = RandomSubspace(n_estimators=3, random_state=1).fit(X, keep(y, 30))
    assert len(np.unique(model.agent_columns_, axis=0)) > 1
    return model


@pytest.fixture(scope="module")
def agreeing():
    return AgreementEnsemble(AGENTS, random_state=0).fit(X, keep(y, 45))


def test_tables_on_new_rows_match_direct_calculation(subspaces):
    analysis, P = analyze(subspaces, NEW_X, NEW_Y), subspaces.agent_proba(NEW_X)
    said = P.argmax(axis=2)
    assert analysis.kl.iloc[0, 1] == pytest.approx(entropy(P[0], P[1], axis=1).mean(), rel=1e-3)
    assert analysis.pairs.disagreement.iloc[1] == pytest.approx((said[0] != said[2]).mean())
    np.testing.assert_allclose(analysis.agents.score, (said == NEW_Y).mean(axis=1))
    # The bias of a count on 120 rows is at most 4 / 240.
    assert 0 < mutual_info_score(said[2], NEW_Y) - analysis.agents.relevance.iloc[2] < 0.02
    assert analysis.information["consensus"] <= analysis.information["joint"]
    assert analysis.score == subspaces.score(NEW_X, NEW_Y)
    brier = ((P.mean(axis=0) - np.eye(3)[NEW_Y]) ** 2).sum(axis=1).mean()
    assert analysis.losses.loc["Brier", "ensemble"] == pytest.approx(brier, rel=1e-5)
    assert f"accuracy is {analysis.score:.1%}" in " ".join(analysis.findings)


def test_all_agents_together_hold_at_least_what_their_consensus_decides():
    model, excess = Bagging(n_estimators=3, random_state=0).fit(X, y), []
    P, consensus = model.agent_proba(NEW_X), model.predict_proba(NEW_X)
    for few in (keep(NEW_Y, n_labels) for n_labels in (9, 15, 30)):
        raw = diversity.information(P, few, consensus_proba=consensus)
        analysis = analyze(model, NEW_X, few)
        excess.append(analysis.information["joint"] - raw.joint)
        own, terms = analysis.agents.relevance, analysis.information
        np.testing.assert_allclose(own, raw.agent_relevance)
        assert max(terms["low"], terms["consensus"]) <= terms["joint"] <= terms["high"]
        assert terms["joint"] == pytest.approx(max(raw.joint, terms["consensus"]), abs=1e-3)
        assert terms["relevance"] == pytest.approx(own.sum())
        # The consensus holds at least what its decisions do, less the bias of their count.
        counted = diversity.plug_in_information(consensus[None], few)
        assert terms["consensus"] > counted.joint - counted.baseline - 0.05
    assert max(excess) > 0.01


def test_the_luckiest_of_many_useless_agents_is_not_taken_for_information():
    rng = np.random.default_rng(0)
    noise, coins = rng.normal(size=(130, 5)), rng.integers(2, size=130)
    forest = RandomForestClassifier(50, random_state=0).fit(noise[:100], coins[:100])
    analysis = analyze(forest, noise[100:], coins[100:], training=False)
    assert analysis.information["joint"] < 0.05 < analysis.agents.relevance.max()


def test_the_map_takes_hundreds_of_identical_agents():
    agents = pd.DataFrame({"kind": "discriminative", "trust": 1.0}, [f"a{at}" for at in range(201)])
    ax = agent_map(Figure().subplots(), np.zeros((201, 201)), agents)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), 0, atol=1e-9)


def test_disputed_rows_keep_the_index_of_the_table(subspaces):
    frame = pd.DataFrame(NEW_X, index=[f"r{at}" for at in range(120)])
    disputed = analyze(subspaces, frame, NEW_Y).disputed
    worst = subspaces.disagreement(NEW_X).argmax()
    assert (disputed.index[0], disputed.label.iloc[0]) == (f"r{worst}", NEW_Y[worst])


@pytest.mark.parametrize(("name", "identical"), [("bagging-l", True), ("rsm", False)])
def test_bagged_members_are_alike_on_uniringnorm_and_subspaces_are_not(name, identical):
    data = datasets.uniringnorm(3700, random_state=0)
    few = keep(data.y.to_numpy(int), 30)
    model = genens.recipe(name).set_params(random_state=0).fit(data.X, few)
    analysis = analyze(model, data.X, few)
    assert ("all but identical" in analysis.findings[0]) == identical
    share = analysis.pairs.disagreement.mean()
    assert share < 0.05 if identical else share > 0.2


def test_rounds_compare_the_voters_before_and_after(agreeing):
    said = dict(zip(agreeing.agent_names_, agreeing.agent_proba(X).argmax(axis=2), strict=True))
    row = analyze(agreeing, X).agreement.loc["nb"]
    after = [said.get(f"{name}+agreement", said[name]) for name in ("nb", "gd")]
    assert row.disagreement_before == pytest.approx((said["nb"] != said["gd"]).mean())
    assert row.disagreement_after == pytest.approx((after[0] != after[1]).mean())


def test_steps_show_the_history():
    agents = [NaiveBayes(), genens.MLP()]
    model = AgreementEnsemble(agents, schedule=Steps(), random_state=0).fit(X, keep(y, 45))
    analysis = analyze(model, X)
    assert analysis.history.iloc[-1].tolist() == model.history_.agreement.tolist()[-2:]
    assert len(analysis.plot_agreement(Figure().subplots()).lines) == 2


def test_plots_draw_on_the_axes_given(agreeing):
    analysis = analyze(agreeing, NEW_X, NEW_Y)
    for plot in ("kl", "map", "accuracy_diversity", "loss", "information", "agreement"):
        ax = Figure().subplots()
        assert getattr(analysis, f"plot_{plot}")(ax) is ax
        assert ax.has_data()
    # The last plot leaves room for its rightmost marker.
    assert ax.get_xlim()[1] > 1.03 * analysis.agreement.filter(like="disagr").max(axis=None)


def test_models_without_a_kl_come_with_the_reason(agreeing):
    (note,) = analyze(agreeing, NEW_X).model_kl_notes
    assert "have no KL between their models: they model different columns" in note


def test_the_information_figure_has_the_scale_of_the_label(subspaces):
    ax = analyze(subspaces, NEW_X, NEW_Y).plot_information(Figure().subplots())
    assert np.log(3) * 0.99 < ax.get_xlim()[1] < np.log(3) * 1.1


def test_the_map_recovers_a_flat_layout():
    points = np.random.default_rng(0).normal(size=(7, 2))
    agents = pd.DataFrame({"kind": "generative", "trust": 1.0}, list("abcdefg"))
    ax = agent_map(Figure().subplots(), squareform(pdist(points)), agents)
    np.testing.assert_allclose(pdist(ax.collections[0].get_offsets()), pdist(points))


def test_the_page_holds_the_findings_and_escapes_names(tmp_path):
    model = AgreementEnsemble([("<b>$x$", NaiveBayes()), AGENTS[1]], random_state=0)
    analysis = analyze(model.fit(X, keep(y, 45)), X, keep(y, 45))
    analysis.to_html(tmp_path / "new" / "report.html")
    page = (tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert analysis.findings[0] in page
    assert "<b>$x$" not in page
    assert "&lt;b&gt;$x$" in page


def test_without_labels_the_rest_remains(subspaces):
    analysis = analyze(subspaces, X)
    assert (analysis.score, analysis.losses, analysis.n_scored) == (None, None, 0)
    assert (frame := analysis._repr_html_()).startswith("<iframe")
    assert "Does that help?" not in frame
    with pytest.raises(InputError, match="needs labels"):
        analysis.plot_loss()


def test_multilabel_scores_are_average_precision():
    words, Y = tagged(240, n_words=80)
    model = Bagging(n_estimators=3, random_state=0).fit(words[:120], Y[:120])
    analysis = analyze(model, words[120:], Y[120:])
    expected = average_precision_score(Y[120:], model.predict_proba(words[120:]))
    assert analysis.score == pytest.approx(expected)
    assert "most disputed label" in analysis._repr_html_()


def test_a_large_table_is_sampled_with_its_labelled_rows(subspaces, monkeypatch):
    monkeypatch.setattr(predictions, "_MOST_NUMBERS", 9 * 50)
    analysis = analyze(subspaces, NEW_X, keep(NEW_Y, 40))
    assert (analysis.n_rows, analysis.n_scored) == (50, 40)
    assert analysis.score == subspaces.score(NEW_X[:40], NEW_Y[:40])
    assert "a sample of 50 of the 120 rows" in analysis.notes[0]


def test_bad_input_is_explained(subspaces):
    for arguments, message in [
        ((NaiveBayes().fit(X, y), X), "no agents to compare"),
        ((Bagging(), X), "not fitted"),
        ((Bagging(n_estimators=1).fit(X, y), X), "diversity needs two"),
        ((subspaces, X, y[:5]), "150 rows, but y has 5"),
        ((subspaces, X, y + 10), "none of the model's classes"),
        ((subspaces, X[:0]), "X must be a table"),
    ]:
        with pytest.raises(InputError, match=message):
            analyze(*arguments)


def test_importing_genens_leaves_matplotlib_alone():
    code = "import sys, genens; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_one_far_agent_does_not_bleach_the_heat_map():
    kl = 0.5 * (1 - np.eye(8))
    kl[0, 1] = 9
    mesh = kl_map(Figure().subplots(), pd.DataFrame(kl), "nats").collections[0]
    assert mesh.norm(0.5) > 0.2
