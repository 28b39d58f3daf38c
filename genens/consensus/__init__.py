"""Ways to combine the probabilities of several agents: arrays in, arrays out."""

import lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so that a vote needs no Pyro.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
