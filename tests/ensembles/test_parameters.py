"""Listed agents under scikit-learn's ``name__setting``."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from genens import MLP, AgreementEnsemble, Bagging, InputError, NaiveBayes, SelectionEnsemble
from tests.tables import blobs


@pytest.mark.parametrize("kind", [AgreementEnsemble, SelectionEnsemble])
def test_a_grid_search_reaches_a_listed_agent(kind):
    X, y = blobs(60, gap=4)
    # In these units, a variance of 1 hides every class.
    X = np.column_stack([X / 1000, 100 * np.sin(np.arange(60) ** 2)])
    model = kind([("bayes", NaiveBayes(), slice(None))], random_state=0)
    search = GridSearchCV(model, {"bayes__variance": ["identity", "shared"]}, cv=2).fit(X, y)
    poor, good = search.cv_results_["mean_test_score"]
    assert poor < 0.6 < 0.9 < good
    assert model.get_params()["bayes__variance"] == "per-class"


def test_a_replaced_agent_keeps_its_name_and_columns():
    given = [NaiveBayes(), NaiveBayes(), ("left", NaiveBayes(), [0])]
    model = AgreementEnsemble(given, agreement_weight=0)
    model.set_params(
        **{"NaiveBayes-1": LogisticRegression(), "NaiveBayes-1__C": 3, "left": Bagging()}
    )
    assert (model.agents[0][1].C, model.agents[2][2]) == (3, [0])
    assert model.fit(*blobs(30)).agent_names_ == ["NaiveBayes-1", "NaiveBayes-2", "left"]
    assert isinstance(given[0], NaiveBayes)


def test_a_name_never_hides_a_setting_and_a_faulty_list_waits_for_fit():
    assert AgreementEnsemble([("device", NaiveBayes())]).get_params()["device"] == "cpu"
    model = AgreementEnsemble().set_params(agents=[NaiveBayes], random_state=0)
    with pytest.raises(InputError, match="not a class"):
        model.fit(*blobs(30))


@pytest.mark.parametrize("wrap", [lambda inner: inner, make_pipeline], ids=["alone", "pipeline"])
def test_like_agents_of_an_inner_ensemble_get_different_seeds(wrap):
    X, y = blobs(9)
    inner = wrap(AgreementEnsemble([MLP(max_iter=2), MLP(max_iter=2)]))
    fitted = Bagging(inner, 1, random_state=0).fit(X, y).predictor_.members.fitted[0][0]
    first, second = (fitted[-1] if wrap is make_pipeline else fitted).agent_proba(X)
    assert not np.allclose(first, second)
