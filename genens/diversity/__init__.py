"""Measures of how the members of any ensemble differ, on plain arrays and in nats."""

from genens.diversity.divergence import jensen_shannon, pairwise_kl
from genens.diversity.joint import Information, consensus_information_loss, information
from genens.diversity.losses import (
    BiasVarianceDiversity,
    LossDecomposition,
    bias_variance_diversity,
    brier_decomposition,
    log_loss_decomposition,
)
from genens.diversity.model_divergence import ModelKL, model_kl
from genens.diversity.pairwise import (
    PairwiseInformation,
    PairwiseMeasures,
    pairwise_information,
    pairwise_measures,
)

__all__ = [
    "BiasVarianceDiversity",
    "Information",
    "LossDecomposition",
    "ModelKL",
    "PairwiseInformation",
    "PairwiseMeasures",
    "bias_variance_diversity",
    "brier_decomposition",
    "consensus_information_loss",
    "information",
    "jensen_shannon",
    "log_loss_decomposition",
    "model_kl",
    "pairwise_information",
    "pairwise_kl",
    "pairwise_measures",
]
