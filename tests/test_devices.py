from dataclasses import is_dataclass

import numpy as np
import pytest
import torch
from sklearn.base import clone

from genens import (
    AgreementEnsemble,
    InputError,
    NaiveBayes,
    PyroAgent,
    TorchAgent,
    load_model,
    save_model,
)
from genens.data.devices import move
from models.student_t import student_t
from tests.estimators import every_estimator, name_of, small_network
from tests.released.make_files import HERE
from tests.tables import keep, mixed, tagged

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
ESTIMATORS = [*every_estimator(), AgreementEnsemble(consensus="rbm")]
# These draw from the device's own generator, or build on torch's default device.
USERS_CODE = (PyroAgent, TorchAgent)


def problems(model):
    X, y = mixed()
    yield X, keep(y, 40)
    if model.__sklearn_tags__().input_tags.sparse:
        X, Y = tagged()
        yield X, keep(Y, 40)


@pytest.mark.parametrize(
    "model", [m for m in ESTIMATORS if not isinstance(m, TorchAgent)], ids=name_of
)
def test_no_tensor_lands_on_the_default_device(model):
    """Without a GPU, a default device that holds no data shows each tensor made without one."""
    model = clone(model).set_params(random_state=0)
    for X, y in problems(model):
        expected = model.fit(X, y).predict_proba(X)
        with torch.device("meta"):
            np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), expected)


@needs_cuda
@pytest.mark.parametrize("model", ESTIMATORS, ids=name_of)
def test_cuda_agrees_with_the_cpu_and_models_cross_over(model, tmp_path):
    for X, y in problems(model):
        fits = {
            d: clone(model).set_params(random_state=0, device=d).fit(X, y) for d in ("cpu", "cuda")
        }
        proba = {device: fit.predict_proba(X) for device, fit in fits.items()}
        gap = np.abs(proba["cpu"] - proba["cuda"]).mean()
        assert gap < (0.1 if isinstance(model, USERS_CODE) else 0.005)
        for source, target in [("cpu", "cuda"), ("cuda", "cpu")]:
            save_model(fits[source], tmp_path / "m")
            loaded = load_model(tmp_path / "m", device=target, functions=[student_t, small_network])
            np.testing.assert_allclose(loaded.predict_proba(X), proba[source], atol=1e-4)


def tensors_in(part):
    if isinstance(part, torch.Tensor):
        return [part]
    if isinstance(part, dict) or is_dataclass(part):
        part = list((part if isinstance(part, dict) else vars(part)).values())
    is_list = isinstance(part, list | tuple)
    return [one for own in part for one in tensors_in(own)] if is_list else []


@pytest.mark.parametrize(
    "name", ["AgreementRegressor", "DistilledRegressor", "MixtureRegressor", "AgreementEnsemble"]
)
def test_all_that_was_fitted_moves_to_another_device(name):
    """The task of a regressor has fields that its constructor does not take."""
    model = load_model(HERE / "models-3" / f"{name}.genens")
    moved = move(vars(model), torch.device("meta"))
    assert {one.device.type for one in tensors_in(moved)} == {"meta"}
    assert {one.device.type for one in tensors_in(vars(model))} == {"cpu"}
    np.testing.assert_array_equal(moved["evaluation_"].task.classes, model.task_.classes)


def test_a_missing_gpu_is_named():
    with pytest.raises(InputError, match="no CUDA device"):
        NaiveBayes(device="cuda:99").fit(*mixed())
