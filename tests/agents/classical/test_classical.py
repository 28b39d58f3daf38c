"""The classical agents against scikit-learn and hand calculations."""

import pickle

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import norm, rankdata
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

from genens import ForestClassifier, InputError
from genens.agents.classical import gaussian_process
from genens.agents.classical.distances import GraphClassifier, KernelClassifier
from genens.agents.classical.linear import LogisticClassifier
from genens.agents.classical.trees import Forest
from genens.data.neighbours import nearest_nodes
from genens.data.problem import Replicas
from genens.data.views import Ranks
from tests.tables import blobs, keep, problem_of, tagged


def trained(agent, problem):
    learner = agent.start_learner(problem, Replicas.single(problem.table), 0)
    learner.fit(None)
    return learner.predictor()


@pytest.mark.parametrize(
    ("ours", "theirs", "metric"),
    [("gaussian", "rbf", "sqeuclidean"), ("laplacian", "laplacian", "l1")],
)
def test_the_kernel_agent_is_kernel_ridge(ours, theirs, metric):
    X, y = blobs(90)
    problem, x = problem_of(X, keep(y, 30)), scale(X)
    gamma = 2 / pairwise_distances(x[:30], metric=metric).mean()
    ridge = KernelRidge(0.3, kernel=theirs, gamma=gamma).fit(x[:30], np.eye(3)[y[:30]] - 1 / 3)
    scores = ridge.predict(x) + 1 / 3
    floored = scores + np.hypot(scores, 1 / 6)
    proba = (
        trained(KernelClassifier(ours, narrowness=2, ridge=0.3), problem)
        .predict_raw(problem.table)[0, :, 0]
        .exp()
    )
    np.testing.assert_allclose(proba, floored / floored.sum(1, keepdims=True))


@pytest.mark.parametrize(("kernel", "power"), [("gaussian", 2), ("laplacian", 1)])
def test_a_tuned_kernel_is_at_the_mode_of_its_posterior(kernel, power, monkeypatch):
    monkeypatch.setattr(gaussian_process, "_CLASS_STEPS", 150)
    rng = np.random.default_rng(0)
    X = scale(rng.normal(size=(60, 4)))
    y = (X[:, 0] * X[:, 1] > 0) + (X[:, 0] > 1).astype(int)
    found = trained(KernelClassifier(kernel, tuned=True), problem_of(X, y))
    residual = np.eye(3)[y] - found.mean[0].numpy()
    residual *= np.sqrt(2 / np.square(residual).sum(1).mean())
    differences = np.abs(X[:, None] - X) ** power

    def rates(point):
        return np.exp(power * (point[0] + 1.2 * point[3:])) / differences.sum(2).mean()

    def loss(point):
        height, noise = np.exp(1.5 * point[1:3]) * [1, 0.15]
        covariance = height * np.exp(-differences @ rates(point)) + (noise + 1e-3) * np.eye(60)
        misfit = (residual * np.linalg.solve(covariance, residual)).sum()
        return misfit / 2 + np.linalg.slogdet(covariance)[1] + point @ point / 2

    stretch = found.stretch[0, 0].numpy()
    np.testing.assert_allclose(stretch**power, rates(minimize(loss, np.zeros(7)).x), rtol=0.05)
    assert stretch[:2].min() > 3 * stretch[2:].max()


def test_relevance_sees_past_noise_columns():
    X, y = blobs(400, n_columns=80, gap=3.0)
    problem = problem_of(X, keep(y, 60))
    plain, relevant = (
        (
            trained(KernelClassifier(by_relevance=flag), problem)
            .predict_raw(problem.table)[0, :, 0]
            .argmax(1)
            == torch.tensor(y)
        )
        .float()
        .mean()
        for flag in (False, True)
    )
    assert relevant > plain + 0.05


def test_one_label_per_ring_spreads_around_it():
    angles, y = np.linspace(0, 2 * np.pi, 120, endpoint=False), np.arange(120) % 2
    X = (1 + y[:, None]) * np.column_stack([np.cos(angles), np.sin(angles)])
    problem = problem_of(X, keep(y, 2))
    predictor = trained(GraphClassifier(4, reach=0.98, n_dimensions=None), problem)
    np.testing.assert_array_equal(predictor.predict_raw(problem.table)[0, :, 0].argmax(1), y)
    found = problem.table.view(predictor.view).matrix.indices.reshape(120, 5)
    expected = NearestNeighbors(n_neighbors=5).fit(X).kneighbors(X)[1]
    np.testing.assert_array_equal(np.sort(found), np.sort(expected))


def test_trees_predict_the_mean_labels_of_their_leaves():
    X, Y = tagged(150, n_words=80, n_labels=20)
    problem = problem_of(X.toarray(), keep(Y, 100))
    predictor = trained(ForestClassifier(5, leaf_size=3), problem)
    forest = predictor.forests[0]

    def leaf(row, at):
        child = forest.children[2 * at + (row[forest.columns[at]] > forest.thresholds[at])]
        return at if child == at else leaf(row, child)

    x = problem.table.view(predictor.view).float().numpy()
    leaves = np.array([[leaf(row, root) for row in x] for root in forest.roots])
    expected = np.mean([[Y[:100][own[:100] == leaf].mean(0) for leaf in own] for own in leaves], 0)
    proba = predictor.select([0]).predict_raw(problem.table)[0, :, :, 1].exp()
    np.testing.assert_allclose(proba, 0.98 * expected + 0.02 * Y[:100].mean(0), atol=1e-3)


def grown(n_outputs, leaf_size=1):
    rng = np.random.default_rng(0)
    x, targets = rng.normal(size=(400, 5)).astype(np.float32), rng.random((200, n_outputs)).round()
    theirs = ExtraTreesRegressor(7, min_samples_leaf=leaf_size, random_state=0).fit(
        x[:200], targets
    )
    return Forest.of([tree.tree_ for tree in theirs], x[:200], targets), theirs, x


@pytest.mark.parametrize(("n_outputs", "leaf_size", "room"), [(2, 1, 2**20), (30, 3, 1)])
def test_a_forest_predicts_what_scikit_learns_does(n_outputs, leaf_size, room, monkeypatch):
    monkeypatch.setattr("genens.agents.classical.trees.CHUNK_ELEMENTS", room)
    ours, theirs, x = grown(n_outputs, leaf_size)
    np.testing.assert_allclose(ours.outputs(x), theirs.predict(x), atol=1e-12)
    pickled = pickle.dumps(ours)
    assert b"sklearn" not in pickled
    np.testing.assert_array_equal(pickle.loads(pickled).outputs(x), ours.outputs(x))


def test_rows_on_a_threshold_and_a_forests_first_trees_go_as_in_scikit_learn():
    ours, theirs, x = grown(2)
    root = theirs[0].tree_
    near = np.float32(root.threshold[0])
    x[:3, root.feature[0]] = np.nextafter(near, np.float32([-np.inf, near, np.inf]))
    for n_trees in (1, 3, 7):
        expected = np.mean([tree.predict(x) for tree in theirs[:n_trees]], axis=0)
        np.testing.assert_allclose(ours.first(n_trees).outputs(x), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("field", "value"),
    [("children", 10**6), ("children", 0), ("columns", 5), ("columns", -1), ("roots", 0)],
)
def test_a_damaged_forest_is_refused(field, value):
    forest, _, x = grown(2)
    getattr(forest, field)[1] = value
    with pytest.raises(InputError, match="damaged"):
        forest.outputs(x)


@pytest.mark.parametrize("k", [1, 8, 300])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1, 1e3), (1e-30, 0), (1e19, 0), (1e60, 0)])
def test_the_nearest_nodes_are_exact_where_float32_is_not(unit, offset, k):
    rng = np.random.default_rng(0)
    duplicates = rng.normal(size=(10, 4)).repeat(10, axis=0) + rng.normal(0, 1e-6, (100, 4))
    nodes = (np.vstack([duplicates, rng.normal(size=(200, 4))]) + offset) * unit
    x = (rng.normal(size=(200, 4)) + offset) * unit
    squared, found = nearest_nodes(torch.tensor(x), torch.tensor(nodes), k)
    all_pairs = cdist(x, nodes, "sqeuclidean") / unit**2
    expected, tolerance = np.sort(all_pairs)[:, :k], 1e-8 if offset else 1e-12
    for own in (squared / unit**2, np.take_along_axis(all_pairs, found.numpy(), 1)):
        np.testing.assert_allclose(own, expected, rtol=0, atol=tolerance)


def test_ranks_are_normal_scores_and_keep_ties_and_gaps():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=2000), rng.random(2000) < 0.5])
    X[0] = np.nan
    table = problem_of(X, np.arange(2000) % 2).table
    scores = table.view(Ranks.fit(table)).numeric
    expected = norm.ppf((rankdata(X[1:], axis=0) - 0.5) / 1999)
    assert np.isnan(scores[0]).all()
    assert np.quantile(np.abs(scores[1:] - expected), 0.98) < 0.05


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_is_scikit_learns_on_standardized_columns(n_classes):
    X, y = blobs(90, n_classes=n_classes)
    x = (X - X.mean(0)) / X.std(0)
    expected = LogisticRegression(C=0.3).fit(x[:30], y[:30]).predict_proba(x)
    np.testing.assert_allclose(
        LogisticClassifier(0.3).fit(X, keep(y, 30)).predict_proba(X), expected
    )


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (KernelClassifier("cubic"), "kernel must be one of"),
        (KernelClassifier(ridge=0), "ridge must be a number above 0"),
        (KernelClassifier(n_dimensions=0), "n_dimensions must be a whole number of at least 1"),
        (GraphClassifier(reach=1), "reach must be .* at most 0.999"),
        (LogisticClassifier(-1), "variance must be a number above 0"),
        (ForestClassifier(max_features=2), "max_features must be .* at most 1"),
        (ForestClassifier(max_features="all"), "max_features, unless it is a number, must be"),
    ],
)
def test_a_bad_setting_is_named(agent, message):
    with pytest.raises(InputError, match=message):
        agent.fit(*blobs(30))
