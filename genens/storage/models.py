"""Save and load fitted models."""

from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any

import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from genens.data.schema import Origin
from genens.errors import InputError
from genens.files.paths import as_path
from genens.storage.atomic import write_files
from genens.storage.container import pack, unpack
from genens.storage.records import decode, encode

_LONGEST_CAUSE = 200


def save_model(model: BaseEstimator, path: str | PathLike[str]) -> None:
    """Save a fitted model as one file, without pickle.

    Parameters
    ----------
    model : estimator
        A fitted genens estimator, or a ``Pipeline`` that ends in one.
    path : str or path
        The file to write. An earlier file is replaced only once the new one is complete.

    Raises
    ------
    InputError
        If the model is not fitted or holds something that cannot be saved, or if ``path`` cannot
        be written.
    """
    content = model_bytes(model)
    write_files({as_path(path): content})


def load_model(
    path: str | PathLike[str],
    *,
    functions: Iterable[Callable[..., Any]] = (),
    device: str | torch.device | None = None,
) -> Any:
    """Load a model that ``save_model`` or ``genens fit`` wrote.

    Parameters
    ----------
    path : str or path
        The saved model.
    functions : iterable of functions and classes
        Your own code that the model uses. The file holds only its names.
    device : str or torch.device, optional
        The model's ``device``. By default the saved one if this machine has it, else the CPU.

    Raises
    ------
    InputError
        If the file is missing, damaged or from a newer release, or needs code that is not given.
    """
    file = as_path(path)
    try:
        model = decode(unpack(file), functions, device)
        check_is_fitted(model)
        if not isinstance(getattr(model, "origin_", None), Origin | None):
            raise TypeError("its origin is out of place")
        return model
    except InputError:
        raise
    except Exception as error:  # Any library that rebuilds a part may object in its own way.
        cause = str(error).partition("\n")[0][:_LONGEST_CAUSE]
        raise InputError(
            f"Cannot load {file}: it is damaged, or needs other versions of genens or "
            f"scikit-learn ({type(error).__name__}: {cause})."
        ) from error


def model_bytes(model: BaseEstimator) -> bytes:
    """Return the file that ``save_model`` writes."""
    if not isinstance(model, BaseEstimator):
        raise InputError(
            f"save_model takes a fitted estimator and then a path, but got a "
            f"{type(model).__name__} first."
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"This {type(model).__name__} is not fitted. Call fit first.") from None
    return pack(encode(model))
