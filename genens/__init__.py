"""Semi-supervised ensembles of generative and neural agents that learn to agree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genens.agents.generative.gaussian_discriminant import (
        GaussianDiscriminant as GaussianDiscriminant,
    )
    from genens.agents.generative.mixture_regressor import MixtureRegressor as MixtureRegressor
    from genens.agents.generative.naive_bayes import NaiveBayes as NaiveBayes
    from genens.agents.generative.networks import TAN as TAN
    from genens.agents.generative.one_dependence import AODE as AODE
    from genens.agents.generative.one_dependence import SPODE as SPODE
    from genens.agents.generative.pyro_agent import PyroAgent as PyroAgent
    from genens.agents.generative.variational import VariationalAgent as VariationalAgent
    from genens.agents.neural.mlp import MLP as MLP
    from genens.agents.neural.mlp import MLPRegressor as MLPRegressor
    from genens.agents.neural.torch_agent import TorchAgent as TorchAgent
    from genens.agents.scikit import SemiSupervised as SemiSupervised
    from genens.analysis.analysis import analyze as analyze
    from genens.ensembles.agreement import AgreementEnsemble as AgreementEnsemble
    from genens.ensembles.averaging import Bagging as Bagging
    from genens.ensembles.averaging import RandomSubspace as RandomSubspace
    from genens.ensembles.regression import AgreementRegressor as AgreementRegressor
    from genens.ensembles.selection import SelectionEnsemble as SelectionEnsemble
    from genens.ensembles.structure import StructureEnsemble as StructureEnsemble
    from genens.errors import InputError as InputError
    from genens.evaluation.checks import CheckWarning as CheckWarning
    from genens.evaluation.class_weights import ClassPriorWarning as ClassPriorWarning
    from genens.inference.nuts import NUTS as NUTS
    from genens.inference.svi import SVI as SVI
    from genens.recipes import recipe as recipe
    from genens.storage.models import load_model as load_model
    from genens.storage.models import save_model as save_model
    from genens.training.asynchronous.schedule import Asynchronous as Asynchronous
    from genens.training.schedules import Rounds as Rounds
    from genens.training.schedules import Schedule as Schedule
    from genens.training.schedules import Steps as Steps
    from genens.training.targets import CollapseWarning as CollapseWarning

# Names load on first use, so that the command line starts without importing torch.
_HOMES = {
    "AODE": "agents.generative.one_dependence",
    "MLP": "agents.neural.mlp",
    "NUTS": "inference.nuts",
    "SPODE": "agents.generative.one_dependence",
    "SVI": "inference.svi",
    "TAN": "agents.generative.networks",
    "AgreementEnsemble": "ensembles.agreement",
    "AgreementRegressor": "ensembles.regression",
    "Asynchronous": "training.asynchronous.schedule",
    "Bagging": "ensembles.averaging",
    "CheckWarning": "evaluation.checks",
    "ClassPriorWarning": "evaluation.class_weights",
    "CollapseWarning": "training.targets",
    "GaussianDiscriminant": "agents.generative.gaussian_discriminant",
    "InputError": "errors",
    "MLPRegressor": "agents.neural.mlp",
    "MixtureRegressor": "agents.generative.mixture_regressor",
    "NaiveBayes": "agents.generative.naive_bayes",
    "PyroAgent": "agents.generative.pyro_agent",
    "RandomSubspace": "ensembles.averaging",
    "Rounds": "training.schedules",
    "Schedule": "training.schedules",
    "SelectionEnsemble": "ensembles.selection",
    "SemiSupervised": "agents.scikit",
    "Steps": "training.schedules",
    "StructureEnsemble": "ensembles.structure",
    "TorchAgent": "agents.neural.torch_agent",
    "VariationalAgent": "agents.generative.variational",
    "analyze": "analysis.analysis",
    "load_model": "storage.models",
    "recipe": "recipes",
    "save_model": "storage.models",
}
__all__ = list(_HOMES)
_SUBPACKAGES = ("consensus", "datasets", "diversity", "metrics", "studies")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"genens.{_HOMES[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"genens.{name}")
    raise AttributeError(f"module 'genens' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
