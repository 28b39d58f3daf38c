"""Semi-supervised ensembles of generative and neural agents that learn to agree."""

import lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so the commands start without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
