"""Ways to combine the probabilities of several agents: arrays in, arrays out."""

from genens.consensus.rbm import RBM
from genens.consensus.trainable_vote import TrainableVote
from genens.consensus.vote import Vote

__all__ = ["RBM", "TrainableVote", "Vote"]
