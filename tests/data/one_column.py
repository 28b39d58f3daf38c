"""The column spec of a single column."""

import pandas as pd

from genens.data.columns import infer_column, reads_of
from genens.data.notation import RawCells, infer_notations


def cells_of(values, name="v"):
    return RawCells(name, pd.Series(values))


def column_of(values, kind=None, name="v"):
    cells = cells_of(values, name)
    notation = infer_notations([cells], {name: reads_of(kind)})[name]
    return infer_column(cells, notation, True, kind)
