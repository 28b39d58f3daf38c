"""Ways to combine the probabilities of several agents: arrays in, arrays out."""

from genens.consensus.accuracy import estimate_accuracy
from genens.consensus.base import TrainableVote, Vote
from genens.consensus.rbm import RBM

__all__ = ["RBM", "TrainableVote", "Vote", "estimate_accuracy"]
