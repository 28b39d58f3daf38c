"""The pictures in report.html: each class's surest and least sure images, and the suspects."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from genens.data.images import thumbnail
from genens.data.number_task import Number
from genens.data.tasks import Task
from genens.report.page import shorten

_SIDE, _AT_EACH_END, _MOST_CLASSES, _MOST_SUSPECTS = 160, 6, 30, 12

# The address that holds a picture, its file's name, and its caption.
Picture = tuple[str, str, str]


@dataclass(frozen=True)
class Pictures:
    """The ``classes``, each with its number of rows and its two ends, and the ``suspects``."""

    classes: list[tuple[str, int, list[Picture], list[Picture]]] = field(default_factory=list)
    suspects: list[Picture] = field(default_factory=list)

    @classmethod
    def of(
        cls, paths: Sequence[Path | None], task: Task, proba: np.ndarray, suspects: pd.DataFrame
    ) -> "Pictures":
        """``proba`` is NaN for the rows to pass over. ``suspects`` is indexed by position."""

        def shown(rows: Iterable[int], captions: Iterable[str]) -> list[Picture]:
            return [
                (f"data:image/jpeg;base64,{b64encode(small).decode()}", shorten(path.name), caption)
                for row, caption in zip(rows, captions, strict=True)
                if (path := paths[row]) and (small := thumbnail(path, _SIDE))
            ]

        form, first = "{:.4g}" if isinstance(task, Number) else "{}", suspects.head(_MOST_SUSPECTS)
        said = map(f"given {form}, suggested {form}".format, first["given"], first["suggested"])
        found = cls([], shown(first.index, said))
        if isinstance(task, Number):
            return found
        members = proba > 0.5 if task.multilabel else proba == proba.max(1, keepdims=True)
        for at in np.argsort(-members.sum(0), kind="stable")[:_MOST_CLASSES]:
            rows = np.flatnonzero(members[:, at])
            rows = rows[np.argsort(-proba[rows, at], kind="stable")]
            n_sure = min(_AT_EACH_END, (len(rows) + 1) // 2)
            ends = rows[:n_sure], rows[n_sure:][::-1][:_AT_EACH_END]
            surest, least = (shown(own, map("{:.0%}".format, proba[own, at])) for own in ends)
            if surest:
                found.classes.append((str(task.columns[at]), len(rows), surest, least))
        return found
