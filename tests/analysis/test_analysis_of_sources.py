"""Vote columns and rules in the diversity report."""

import numpy as np
import pytest

from genens import AgreementEnsemble, MajorityVote, NaiveBayes, analyze, save_model
from genens.cli import main
from tests.tables import voted

X, TRUTH = voted(300, {"vote_a": 0.9, "vote_b": 0.6, "vote_c": 0.5})
X["vote_<b>"] = X["vote_b"]
X["vote_rare"] = TRUTH.where(TRUTH.index < 3)


def test_sources_are_compared_where_both_vote():
    y = TRUTH.where(TRUTH.index < 100)
    agents = [MajorityVote(), NaiveBayes()]
    model = AgreementEnsemble(agents, vote_columns=["vote_*"]).fit(X, y)
    analysis = analyze(model, X, y)
    # Without their votes, training rows must not pass for new ones.
    assert analyze(model, X[["x0", "x1", "x2"]], y).score == pytest.approx(analysis.score)
    found, pair = analysis.sources, X[["vote_a", "vote_c"]].dropna()
    assert found.disagreement.loc["vote_a", "vote_c"] == pytest.approx(
        (pair["vote_a"] != pair["vote_c"]).mean()
    )
    wrong = pair.loc[:99].ne(TRUTH, axis=0).loc[pair.loc[:99].index]
    assert found.error_correlation.loc["vote_a", "vote_c"] == pytest.approx(
        np.corrcoef(wrong.T)[0, 1]
    )
    assert found.disagreement["vote_rare"].isna().all()
    assert "“vote_b” and “vote_<b>” are closest (0.0%)" in " ".join(analysis.findings)


def test_a_model_without_labels_gets_a_report_on_its_sources(tmp_path):
    model = AgreementEnsemble([MajorityVote()], vote_columns=["vote_*"]).fit(X)
    save_model(model, tmp_path / "model.genens")
    X.assign(y=TRUTH).to_csv(tmp_path / "a.csv", index=False)
    paths = [str(tmp_path / name) for name in ("model.genens", "a.csv", "page.html")]
    assert main(["diversity", *paths[:2], "--out", paths[2]]) == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(text in page for text in ("5 sources", "errors have a corr", "vote_&lt;b&gt;"))
    assert analyze(model, X).error_correlation is None
