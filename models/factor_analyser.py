"""Classes whose columns vary together along a few hidden factors, which all classes share.

Use it as ``PyroAgent(factor_analyser)``.
"""

import pyro
import pyro.distributions as dist

N_FACTORS = 3


def factor_analyser(n_classes: int, n_features: int) -> dist.Distribution:
    centres = dist.Normal(0.0, 2.0).expand([n_classes, n_features])
    loadings = dist.Normal(0.0, 0.5).expand([n_features, N_FACTORS])
    noises = dist.InverseGamma(2.0, 0.5).expand([n_features])
    # The factors themselves are integrated out, which leaves a low-rank covariance.
    return dist.LowRankMultivariateNormal(
        pyro.sample("centre", centres.to_event(2)),
        cov_factor=pyro.sample("loading", loadings.to_event(2)),
        cov_diag=pyro.sample("noise", noises.to_event(1)),
    )
