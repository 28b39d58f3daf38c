"""What a fitted agent shows of itself: its parameters as labelled tables, and its loss curve."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from genens.agents.estimator import Estimator
from genens.data.problem import Problem
from genens.data.table import Layout
from genens.data.views import Cells, Filled, Principal

Tables = dict[str, pd.DataFrame]


def labelled(name: str, values: Tensor, /, axes: Sequence[str] = (), **labels: Any) -> pd.DataFrame:
    """Return a table whose columns are the last of several axes. What has no labels is numbered."""
    axes = [*axes, *(f"dim_{at}" for at in range(len(axes), values.ndim))]
    sized = zip(axes, values.shape, strict=False)
    indexes = [pd.Index(list(labels.get(axis, range(size))), name=axis) for axis, size in sized]
    columns = indexes.pop() if len(indexes) > 1 else pd.Index([name])
    rows = pd.MultiIndex.from_product(indexes) if len(indexes) > 1 else (indexes or [[0]])[0]
    cells = values.detach().cpu().double().reshape(len(rows), len(columns))
    return pd.DataFrame(cells.numpy(), rows, columns, copy=True)


def feature_names(view: Any, layout: Layout, n_features: int) -> list[str]:
    if hasattr(view, "names"):
        return view.names(layout)
    if hasattr(view, "axes"):
        return [f"pc{at + 1}" for at in range(n_features)]
    return [layout.name(at) for at in range(n_features)]


def scaling(view: Any, layout: Layout) -> Tables:
    """Return how a view scales the user's columns, for parameters in the view's units."""
    if isinstance(view, Principal):
        labels = {"feature": view.base.names(layout), "component": view.names(layout)}
        components = labelled("", view.axes, list(labels), **labels)
        return {"components": components} | scaling(view.base, layout)
    if isinstance(view, Filled):
        names, shift, scale = view.names(layout), view.shift, view.scale
    elif isinstance(view, Cells):
        names, shift, scale = view.names(layout)[: layout.n_numeric], view.mean, view.scale
    elif hasattr(view, "columns"):
        names, shift, scale = view.columns.numeric, view.columns.shift, view.columns.scale
    else:
        return {}
    parts = {"shift": shift.cpu().numpy(), "scale": scale.cpu().numpy()}
    return {"standardization": pd.DataFrame(parts, pd.Index(names, name="feature"), copy=True)}


class InspectableAgent(Estimator):
    """An agent that shows how its fit went, and its parameters: its predictor's ``tables``."""

    n_iter_: int
    """The iterations, steps or draws that the fit took."""
    loss_curve_: np.ndarray
    """The loss per row at each iteration or step of the fit; lower is better.

    Empty where none was kept: after NUTS, and for an ensemble's member.
    """

    def as_member(self, predictor: Any) -> None:
        self.loss_curve_ = np.empty(0)

    def keep_learned(self, learner: Any, problem: Problem) -> None:
        super().keep_learned(learner, problem)
        self.loss_curve_ = np.array(getattr(learner, "loss_curve", ()), dtype=np.float64)

    @property
    def parameters_(self) -> Tables:
        """The fitted parameters by name, as labelled DataFrames in the units of ``X``.

        Where genens cannot know a parameter's units, "standardization" gives those of its input.
        """
        check_is_fitted(self)
        return cast(Any, self.predictor_).tables(self.schema_.layout, self.task_)
