"""The likelihood of indirect observations: deconvolution."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.errors import InputError
from wadmm.spaces.fields import values_of
from wadmm.spaces.space import Space
from wadmm.summands.summand import BuiltIn
from wadmm.summands.terms import Counts, Terms


class Likelihood(BuiltIn):
    """−Σ counts·log(matrix @ μ).

    Row k of the matrix is the chance of observation k from each cell: flat, or in the space's shape.
    It may be a SciPy sparse matrix. ``counts`` defaults to one of each observation.
    """

    def __init__(self, matrix: Any, counts: ArrayLike | None = None) -> None:
        self.matrix, self.counts = matrix, counts

    def cost(self, space: Space) -> float:
        return 2 + getattr(self.matrix, "size", 0) / (20 * space.size)

    def terms(self, space: Space) -> Terms:
        if hasattr(self.matrix, "tocsr"):
            matrix = self.matrix.tocsr().astype(np.float64)
            checks.non_negative("matrix", matrix.data)
            stored = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
        else:
            matrix = checks.non_negative("matrix", values_of("matrix", self.matrix))
            stored = {"matrix": matrix}
        if matrix.shape[1:] not in (space.shape, (space.size,)):
            raise InputError(f"matrix has shape {matrix.shape}, but each row must cover {space.size} cells")
        rows = matrix.shape[0]
        counts = (
            np.ones(rows)
            if self.counts is None
            else checks.non_negative("counts", values_of("counts", self.counts, (rows,))).ravel()
        )
        if len(counts) != rows:
            raise InputError(f"counts has {len(counts)} entries, but matrix has {rows} rows")
        matrix, seen = matrix.reshape(rows, space.size), counts > 0
        reach = matrix @ np.ones(space.size)
        checks.refuse("matrix", seen & (reach == 0), "gives an observation no chance")
        stored["counts"] = counts
        terms = Terms(space, records=[{"kind": "Likelihood", "private": list(stored)} | stored])
        if not seen.all():
            matrix, counts, reach = matrix[seen], counts[seen], reach[seen]
        if reach.min() < 1e-30:  # scaling a row only adds a constant, and an outlier's could underflow
            from scipy.sparse import diags_array

            matrix = diags_array(1 / np.maximum(reach, 1e-300)) @ matrix
            terms.potentials.append(np.full(space.size, -counts @ np.log(np.maximum(reach, 1e-300))))
        terms.likelihoods.append(Counts(matrix, counts))
        return terms
