import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from genens.consensus import RBM, TrainableVote, Vote
from genens.consensus.choice import as_consensus
from genens.errors import InputError

P = np.array([[[0.9, 0.1], [0.2, 0.8], [1, 0]], [[0.7, 0.3], [0, 1], [0.8, 0.2]]])
METHODS = [Vote(), TrainableVote(), RBM()]


class FirstAgent:
    def fit(self, P, y, **keywords):
        self.seen = (P.shape, y.tolist(), keywords)
        self.trust_ = [2] + [0] * (len(P) - 1)

    def predict_proba(self, P):
        return P[0]


def test_vote_is_the_mean():
    np.testing.assert_allclose(Vote().fit(P).predict_proba(P), [[0.8, 0.2], [0.1, 0.9], [0.9, 0.1]])


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_predictions_use_the_names_in_y(method):
    model = clone(method).fit(P, ["no", "yes", None])
    assert model.predict(P).tolist() == ["no", "yes", "no"]
    assert model.trust_.sum() == pytest.approx(1)


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_predicting_needs_a_matching_fit(method):
    with pytest.raises(NotFittedError):
        method.predict(P)
    model = clone(method).fit(P)
    with pytest.raises(InputError, match="1 agents"):
        model.predict(P[:1])
    with pytest.raises(InputError, match="multilabel=False"):
        model.predict(P, multilabel=True)


@pytest.mark.parametrize("choice", ["vote", "trainable-vote", "rbm", FirstAgent()])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(0, 1, 3), (6, 1, 3), (6, 4, 2)])
@pytest.mark.parametrize("n_known", [0, 3])
def test_tensor_protocol(choice, dtype, shape, n_known):
    generator = torch.Generator().manual_seed(0)
    votes = torch.randn(3, *shape, generator=generator, dtype=dtype).softmax(-1)
    untouched = votes.clone()
    targets = torch.zeros(shape)
    targets[:n_known, 0, 1] = 1
    method = as_consensus(choice)
    combiner = method.learn_combiner(votes, targets, method.learn_combiner(votes, targets))
    torch.testing.assert_close(combiner.combine(votes).sum(-1), torch.ones(shape[:2], dtype=dtype))
    assert combiner.trust.min() >= 0
    assert float(combiner.trust.sum()) == pytest.approx(1)
    assert torch.equal(votes, untouched)


@pytest.mark.parametrize(
    ("n_labels", "seen"),
    [(1, ((2, 1, 2), [1], {})), (3, ((2, 1, 3), [[1, -1, -1]], {"multilabel": True}))],
)
def test_a_users_object_is_copied_and_gets_arrays(n_labels, seen):
    mine = FirstAgent()
    votes = torch.tensor(P)[:, :, None].repeat(1, 1, n_labels, 1)
    targets = torch.zeros_like(votes[0])
    targets[1, 0, 1] = 1
    combiner = as_consensus(mine).learn_combiner(votes, targets)
    assert combiner.model.seen == seen
    assert not hasattr(mine, "seen")
    assert combiner.trust.tolist() == [1, 0]
    torch.testing.assert_close(combiner.combine(votes), votes[0])


@pytest.mark.parametrize(("output", "message"), [(P, "shape"), (3 * P[0], "probabilities")])
def test_a_users_bad_output_is_named(output, message):
    class Broken(FirstAgent):
        def predict_proba(self, P):
            return output

    with pytest.raises(InputError, match=f"Broken.predict_proba.*{message}"):
        as_consensus(Broken()).fit(P, [0, 1, 0]).predict(P)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("trainable_vote", "Did you mean 'trainable-vote'"),
        (None, "an object with fit"),
        (RBM, r"write RBM\(\)"),
        (RBM(output="sample"), "output"),
        (RBM(pseudo_count=0), "pseudo_count"),
        (TrainableVote(0.5), "concentration"),
    ],
)
def test_bad_choices_are_named(choice, message):
    with pytest.raises(InputError, match=message):
        as_consensus(choice)
