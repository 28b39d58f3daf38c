"""Measures of how the members of any ensemble differ, on plain arrays."""

from genens.diversity.decisions import (
    Information,
    PairwiseInformation,
    PairwiseMeasures,
    consensus_information_loss,
    information,
    pairwise_information,
    pairwise_measures,
)
from genens.diversity.divergence import ModelKL, jensen_shannon, model_kl, pairwise_kl
from genens.diversity.losses import (
    BiasVarianceDiversity,
    LossDecomposition,
    ambiguity_decomposition,
    bias_variance_diversity,
    brier_decomposition,
    error_correlation,
    log_loss_decomposition,
    pairwise_distance,
)

__all__ = [
    "BiasVarianceDiversity",
    "Information",
    "LossDecomposition",
    "ModelKL",
    "PairwiseInformation",
    "PairwiseMeasures",
    "ambiguity_decomposition",
    "bias_variance_diversity",
    "brier_decomposition",
    "consensus_information_loss",
    "error_correlation",
    "information",
    "jensen_shannon",
    "log_loss_decomposition",
    "model_kl",
    "pairwise_distance",
    "pairwise_information",
    "pairwise_kl",
    "pairwise_measures",
]
