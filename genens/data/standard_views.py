"""The view to take for a purpose, whether the table is dense or sparse."""

from genens.data.sparse_views import Counts, Latent, TfIdf
from genens.data.table import Table
from genens.data.views import Filled, Principal
from genens.errors import check_integer

_LATENT_DIMENSIONS = 100


def column_view(table: Table, standardize: bool) -> Filled | TfIdf | Counts:
    """Return all columns without missing cells, sparse if the table is."""
    if table.is_sparse:
        return table.shared(TfIdf.fit) if standardize else table.shared(Counts.fit)
    return table.shared(Filled.fit, bool(standardize))


def dense_view(table: Table, n_dimensions: int | None) -> Filled | Principal | Latent:
    """Return standardized columns or their leading components; a sparse table has only those."""
    if n_dimensions is not None:
        check_integer("n_dimensions", n_dimensions, 1)
    if table.is_sparse:
        return table.shared(Latent.fit, n_dimensions or _LATENT_DIMENSIONS)
    if n_dimensions is None:
        return table.shared(Filled.fit, True)
    return table.shared(Principal.fit, n_dimensions)
