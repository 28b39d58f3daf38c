from .accuracy import estimate_accuracy
from .base import TrainableVote, Vote
from .rbm import RBM

__all__ = ["RBM", "TrainableVote", "Vote", "estimate_accuracy"]
