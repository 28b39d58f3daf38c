"""Semi-supervised ensembles of generative and neural agents that learn to agree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genens.agents.classical.gaussian_process import GaussianProcess as GaussianProcess
    from genens.agents.classical.graph import GraphClassifier as GraphClassifier
    from genens.agents.classical.kernel import KernelClassifier as KernelClassifier
    from genens.agents.classical.linear import LogisticClassifier as LogisticClassifier
    from genens.agents.classical.linear import RidgeRegressor as RidgeRegressor
    from genens.agents.classical.trees import ForestClassifier as ForestClassifier
    from genens.agents.classical.trees import ForestRegressor as ForestRegressor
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
    from genens.agents.views import ChosenView as ChosenView
    from genens.agents.views import ColumnView as ColumnView
    from genens.agents.views import RankView as RankView
    from genens.agents.views import TopicView as TopicView
    from genens.agents.views import VectorView as VectorView
    from genens.agents.views import WordView as WordView
    from genens.analysis.analysis import analyze as analyze
    from genens.data.wording import TableWarning as TableWarning
    from genens.ensembles.agreement import AgreementEnsemble as AgreementEnsemble
    from genens.ensembles.agreement import AgreementRegressor as AgreementRegressor
    from genens.ensembles.agreement import default_agents as default_agents
    from genens.ensembles.averaging import Bagging as Bagging
    from genens.ensembles.averaging import RandomSubspace as RandomSubspace
    from genens.ensembles.selection import SelectionEnsemble as SelectionEnsemble
    from genens.ensembles.structure import StructureEnsemble as StructureEnsemble
    from genens.errors import InputError as InputError
    from genens.inference.nuts import NUTS as NUTS
    from genens.inference.svi import SVI as SVI
    from genens.notes import CheckWarning as CheckWarning
    from genens.notes import ClassPriorWarning as ClassPriorWarning
    from genens.notes import CollapseWarning as CollapseWarning
    from genens.recipes import recipe as recipe
    from genens.storage.models import load_model as load_model
    from genens.storage.models import save_model as save_model
    from genens.training.asynchronous.schedule import Asynchronous as Asynchronous
    from genens.training.members import Member as Member
    from genens.training.schedules import Rounds as Rounds
    from genens.training.schedules import Schedule as Schedule
    from genens.training.schedules import Steps as Steps
    from genens.workflow.fitting import fit_table as fit_table
    from genens.workflow.predicting import predict_table as predict_table

# Names load on first use, so that the command line starts without importing torch.
_HOMES = {
    "AODE": "agents.generative.one_dependence",
    "AgreementEnsemble": "ensembles.agreement",
    "AgreementRegressor": "ensembles.agreement",
    "Asynchronous": "training.asynchronous.schedule",
    "Bagging": "ensembles.averaging",
    "CheckWarning": "notes",
    "ChosenView": "agents.views",
    "ClassPriorWarning": "notes",
    "CollapseWarning": "notes",
    "ColumnView": "agents.views",
    "ForestClassifier": "agents.classical.trees",
    "ForestRegressor": "agents.classical.trees",
    "GaussianDiscriminant": "agents.generative.gaussian_discriminant",
    "GaussianProcess": "agents.classical.gaussian_process",
    "GraphClassifier": "agents.classical.graph",
    "InputError": "errors",
    "KernelClassifier": "agents.classical.kernel",
    "LogisticClassifier": "agents.classical.linear",
    "MLP": "agents.neural.mlp",
    "MLPRegressor": "agents.neural.mlp",
    "Member": "training.members",
    "MixtureRegressor": "agents.generative.mixture_regressor",
    "NUTS": "inference.nuts",
    "NaiveBayes": "agents.generative.naive_bayes",
    "PyroAgent": "agents.generative.pyro_agent",
    "RandomSubspace": "ensembles.averaging",
    "RankView": "agents.views",
    "RidgeRegressor": "agents.classical.linear",
    "Rounds": "training.schedules",
    "SPODE": "agents.generative.one_dependence",
    "SVI": "inference.svi",
    "Schedule": "training.schedules",
    "SelectionEnsemble": "ensembles.selection",
    "SemiSupervised": "agents.scikit",
    "Steps": "training.schedules",
    "StructureEnsemble": "ensembles.structure",
    "TAN": "agents.generative.networks",
    "TopicView": "agents.views",
    "TableWarning": "data.wording",
    "TorchAgent": "agents.neural.torch_agent",
    "VariationalAgent": "agents.generative.variational",
    "VectorView": "agents.views",
    "WordView": "agents.views",
    "analyze": "analysis.analysis",
    "default_agents": "ensembles.agreement",
    "fit_table": "workflow.fitting",
    "load_model": "storage.models",
    "predict_table": "workflow.predicting",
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
