"""Greedy choice of the agents that say most about the target together."""

import numpy as np

from genens.diversity.counting import relevance
from genens.diversity.inputs import known_by_label
from genens.diversity.pairwise import information_of_pairs

_TIE = 1e-12


def rank_by_information(decisions: np.ndarray, truth: np.ndarray, count: int) -> list[int]:
    """Return up to ``count`` agents in the order chosen; a tie goes to the earlier agent.

    Each has the highest relevance - redundancy + conditional redundancy, the last two averaged
    over those before it. ``decisions`` is ``(labels, agents, rows)``, ``truth`` ``(labels, rows)``.
    """
    own = np.mean([relevance(*label) for label in known_by_label(decisions, truth)], axis=0)
    interaction = information_of_pairs(decisions, truth).interaction
    assert interaction is not None
    chosen: list[int] = []
    for _ in range(min(count, len(own))):
        gain = own + interaction[:, chosen].sum(1) / max(1, len(chosen))
        gain[chosen] = -np.inf
        chosen.append(int(np.argmax(gain >= gain.max() - _TIE)))
    return chosen
