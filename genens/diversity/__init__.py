"""Measures of how the members of any ensemble differ, on plain arrays."""

from genens.diversity.decisions import (
    PairwiseMeasures,
    PlugInInformation,
    pairwise_measures,
    plug_in_information,
)
from genens.diversity.estimates import (
    Information,
    PairwiseInformation,
    consensus_information_loss,
    information,
    pairwise_information,
)
from genens.diversity.probabilities import (
    BiasVarianceDiversity,
    LossDecomposition,
    ModelKL,
    ambiguity_decomposition,
    bias_variance_diversity,
    brier_decomposition,
    error_correlation,
    jensen_shannon,
    log_loss_decomposition,
    model_kl,
    pairwise_distance,
    pairwise_kl,
)

__all__ = [
    "BiasVarianceDiversity",
    "Information",
    "LossDecomposition",
    "ModelKL",
    "PairwiseInformation",
    "PairwiseMeasures",
    "PlugInInformation",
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
    "plug_in_information",
]
