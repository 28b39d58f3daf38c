"""The one place that imports ArviZ, whose containers differ between 0.x and 1.x."""

import warnings
from typing import Any

import numpy as np

_NOT_SAMPLED = "observed_data"


def inference_data(
    groups: dict[str, dict[str, np.ndarray]],
    dims: dict[str, dict[str, tuple[str, ...]]],
    coords: dict[str, Any],
) -> Any:
    """Wrap arrays, given by group and name, in the container of the installed ArviZ.

    Arrays lead with ``(chains, draws)``, except observed ones. ``dims`` names their other axes.
    """
    with warnings.catch_warnings():
        # 0.23 announces 1.0 on import, and both are supported.
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    import xarray

    datasets: dict[str, Any] = {}
    for group, arrays in groups.items():
        leading = () if group == _NOT_SAMPLED else ("chain", "draw")
        named = dims.get(group, {})
        dataset = xarray.Dataset(
            {name: ((*leading, *named.get(name, ())), array) for name, array in arrays.items()},
            attrs={"inference_library": "genens"},
        )
        labels = {axis: list(coords.get(str(axis), range(n))) for axis, n in dataset.sizes.items()}
        datasets[group] = dataset.assign_coords(labels)
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)
