"""Naive Bayes whose classes borrow strength from each other: a hierarchical prior.

Each column learns how far its class means lie apart, and its classes' widths stay near a common
one. A column that tells nothing is pooled, and so adds little noise when labels are few.

Use it as ``PyroAgent(hierarchical)``.
"""

import pyro
import pyro.distributions as dist


def hierarchical(n_classes: int, n_features: int) -> dist.Distribution:
    def sample(name, prior, *shape):
        return pyro.sample(name, prior.expand([*shape, n_features]).to_event(len(shape) + 1))

    spread = sample("spread", dist.HalfNormal(1.0))
    centre = sample("centre", dist.Normal(0.0, spread), n_classes)
    usual_width = sample("usual_width", dist.Normal(-0.5, 1.0))
    variety = pyro.sample("variety", dist.HalfNormal(0.5))
    width = sample("width", dist.LogNormal(usual_width, variety), n_classes)
    # The floor keeps a column of repeated values from getting an infinite density.
    return dist.Normal(centre, 0.1 + width).to_event(1)
