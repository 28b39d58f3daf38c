"""The page for labelling: a server on this machine, over a ``LabelingLoop``."""
