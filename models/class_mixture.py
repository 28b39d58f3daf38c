"""A mixture per class, for classes that lie in several places. Components share their widths.

Use it as ``PyroAgent(class_mixture)``.
"""

import pyro
import pyro.distributions as dist
import torch

N_COMPONENTS = 3


def class_mixture(n_classes: int, n_features: int) -> dist.Distribution:
    shares = dist.Dirichlet(torch.full((n_classes, N_COMPONENTS), 2.0))
    centres = dist.Normal(0.0, 2.0).expand([n_classes, N_COMPONENTS, n_features])
    widths = dist.Gamma(3.0, 3.0).expand([n_features])
    components = dist.Normal(
        pyro.sample("centre", centres.to_event(3)), 0.05 + pyro.sample("width", widths.to_event(1))
    )
    # The component of a row is discrete, so it is summed out here.
    choice = dist.Categorical(pyro.sample("share", shares.to_event(1)))
    return dist.MixtureSameFamily(choice, components.to_event(1))
