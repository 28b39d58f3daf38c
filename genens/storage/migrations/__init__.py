"""The migration of saved models of formats 1 and 2. No other code knows of those formats.

A file's records are rebuilt from the first to the last. Each passes through ``upgrade_fields`` just
before its class is called, when its own parts are already today's objects.
"""

from typing import Any

import numpy as np

from genens.agents.generative.bayes import GaussianDiscriminant, NaiveBayes
from genens.agents.generative.families.gaussian import GaussianFamily
from genens.agents.generative.predictors import FamilyPredictor
from genens.agents.inspectable import InspectableAgent
from genens.agents.neural.mlp import MLP, Perceptron
from genens.evaluation.evaluation import Evaluation
from genens.notes import Note
from genens.storage.migrations.columns import upgrade_columns
from genens.storage.migrations.columns import upgrade_model as upgrade_model
from genens.stored import CLASS_BY_NAME
from genens.training.agents import agent_of
from genens.training.members import as_members

Fields = dict[str, Any]

_CLASSES = {"held-out": "out-of-fold", "ranked-predictor": "on-view"}
_ATTRIBUTES = {
    "_codec": "task_",
    "_combiner": "combiner_",
    "_loss_curve": "loss_curve_",
    "_posterior": "posterior_record_",
    "_predictor": "predictor_",
    "_schema": "schema_",
}
# The attributes of an estimator that are now the fields of its evaluation.
_EVALUATION = {
    "task_": "task",
    "_seed": "seed",
    "_class_weights": "weights",
    "_held_out": "out_of_fold",
    "estimate_": "estimate",
    "unlabeled_effect_": "unlabeled_effect",
    "_leaderboard": "leaderboard",
    "notes_": "notes",
    "_findings": "findings",
    "_profile": "profile",
    "_labeled_rows": "labeled_rows",
    "_labeled_fingerprints": "labeled_fingerprints",
}


def renamed(records: list[Fields]) -> list[Fields]:
    """Give classes and attributes today's names, in a user's own consensus too."""
    for record in records:
        if record["kind"] == "stored":
            if record["name"] == "ranked-predictor":
                record["arguments"]["view"] = record["arguments"].pop("ranks")
            record["name"] = _CLASSES.get(record["name"], record["name"])
        # Any other part of a user's may have an attribute of such a name for itself.
        if record["kind"] == "stored" or "_combiner" in record.get("attributes", ()):
            attributes = record["attributes"].items()
            record["attributes"] = {_ATTRIBUTES.get(key, key): own for key, own in attributes}
    return records


def upgrade_fields(name: str, arguments: Fields, attributes: Fields) -> None:
    """Change one record's constructor arguments and its attributes, in place."""
    upgrade_columns(name, arguments)
    if "predictor_" not in attributes:
        return
    found = {new: attributes.pop(old) for old, new in _EVALUATION.items() if old in attributes}
    # Notes had no codes.
    found["notes"] = tuple(Note(text, "uncoded", "info", {}) for text in found.get("notes", ()))
    findings = found.get("findings", ())
    found["findings"] = tuple(
        (*one[:2], Note(one[2], "uncoded", "caution", {})) for one in findings
    )
    if (board := found.get("leaderboard")) is not None:
        found["leaderboard"] = board.assign(view=board.get("view", "columns"))
    attributes["evaluation_"] = Evaluation(**found)
    if issubclass(CLASS_BY_NAME[name], InspectableAgent):  # type: ignore[arg-type]
        attributes.setdefault("loss_curve_", np.empty(0))
    if arguments.get("unlabeled_weight", "auto") != "auto" and "agent_names_" not in attributes:
        attributes.setdefault("unlabeled_weight_", arguments["unlabeled_weight"])
    if name == "AgreementEnsemble":
        attributes.setdefault("peer_trust_", None)
    if "agent_names_" in attributes:
        attributes["unfitted_agents_"] = _unfitted_agents(arguments, attributes)


def _unfitted_agents(arguments: Fields, attributes: Fields) -> list[Any]:
    votes = attributes["agent_names_"]
    if "n_estimators" in arguments:
        agent = arguments["estimator"]
        return [NaiveBayes() if agent is None else agent] * len(votes)
    agents = attributes.pop("_networks", None) or attributes.pop("_pool", None)
    if agents is None and (listed := arguments.get("agents") or arguments.get("candidates")):
        agents = {member.name: member.agent for member in as_members(listed)}
    if agents is None:
        return [_agent_behind(voter) for voter in attributes["predictor_"].voters]
    return [agents.get(agent_of(vote, agents)) for vote in votes]


def _agent_behind(voter: Any) -> Any:
    """Return an agent of a voter's class: format 1 kept no settings of the default pool."""
    if isinstance(voter, FamilyPredictor):
        return GaussianDiscriminant() if isinstance(voter.family, GaussianFamily) else NaiveBayes()
    return MLP() if isinstance(voter, Perceptron) else None
