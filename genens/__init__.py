"""Semi-supervised ensembles of generative and neural agents that learn to agree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genens.agents.aode import AODE
    from genens.agents.gaussian_discriminant import GaussianDiscriminant
    from genens.agents.mlp import MLP
    from genens.agents.naive_bayes import NaiveBayes
    from genens.agents.pyro_agent import PyroAgent
    from genens.agents.spode import SPODE
    from genens.agents.torch_agent import TorchAgent
    from genens.ensembles.agreement import AgreementEnsemble
    from genens.ensembles.bagging import Bagging
    from genens.ensembles.class_weights import ClassPriorWarning
    from genens.ensembles.schedules import Rounds, Steps
    from genens.ensembles.selection import SelectionEnsemble
    from genens.ensembles.subspace import RandomSubspace
    from genens.errors import InputError
    from genens.inference.nuts import NUTS
    from genens.inference.svi import SVI
    from genens.recipes import recipe
    from genens.report.analysis import analyze
    from genens.storage import load_model, save_model

__all__ = [
    "AODE",
    "MLP",
    "NUTS",
    "SPODE",
    "SVI",
    "AgreementEnsemble",
    "Bagging",
    "ClassPriorWarning",
    "GaussianDiscriminant",
    "InputError",
    "NaiveBayes",
    "PyroAgent",
    "RandomSubspace",
    "Rounds",
    "SelectionEnsemble",
    "Steps",
    "TorchAgent",
    "analyze",
    "load_model",
    "recipe",
    "save_model",
]

# Names load on first use, so that the command line starts without importing torch.
_HOMES = {
    "AgreementEnsemble": "ensembles.agreement",
    "Bagging": "ensembles.bagging",
    "ClassPriorWarning": "ensembles.class_weights",
    "GaussianDiscriminant": "agents.gaussian_discriminant",
    "InputError": "errors",
    "MLP": "agents.mlp",
    "NUTS": "inference.nuts",
    "NaiveBayes": "agents.naive_bayes",
    "RandomSubspace": "ensembles.subspace",
    "Rounds": "ensembles.schedules",
    "SVI": "inference.svi",
    "AODE": "agents.aode",
    "PyroAgent": "agents.pyro_agent",
    "SPODE": "agents.spode",
    "SelectionEnsemble": "ensembles.selection",
    "Steps": "ensembles.schedules",
    "TorchAgent": "agents.torch_agent",
    "analyze": "report.analysis",
    "load_model": "storage",
    "recipe": "recipes",
    "save_model": "storage",
}
_SUBPACKAGES = ("consensus", "datasets", "diversity", "metrics", "studies")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"genens.{_HOMES[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"genens.{name}")
    raise AttributeError(f"module 'genens' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
