"""Naive Bayes with heavy tails, which a few wild values cannot drag away.

Use it as ``PyroAgent(student_t)``.
"""

import pyro
import pyro.distributions as dist


def student_t(n_classes: int, n_features: int) -> dist.Distribution:
    per_class = (n_classes, n_features)
    centre = pyro.sample("centre", dist.Normal(0.0, 2.0).expand(per_class).to_event(2))
    width = pyro.sample("width", dist.Gamma(3.0, 3.0).expand(per_class).to_event(2))
    # Each column learns how heavy its tails are; with many degrees of freedom it is normal.
    freedom = pyro.sample("freedom", dist.Gamma(2.0, 0.2).expand([n_features]).to_event(1))
    # The floor keeps a column of repeated values from getting an infinite density.
    return dist.StudentT(2 + freedom, centre, 0.05 + width).to_event(1)
