"""Greedy forward selection of the columns of a least-squares problem."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gar._checks import Array

_INDEPENDENT = 1e-11  # the share of a column's squared norm that must be new


def forward_selection(
    gram: Array, moment: Array, most: int, forced: int = 0
) -> Iterator[tuple[Array, Array]]:
    """Yield, for each of a batch, the column that lowers the squared error most, and by how much.

    `gram` is (B, P, P) and `moment` is (B, P, outputs). The first `forced` columns are taken in
    order. This is a Cholesky factorisation that pivots on the gain.
    """
    batch, size, _ = gram.shape
    rows = np.arange(batch)
    moment = moment.copy()
    spare = np.diagonal(gram, axis1=1, axis2=2).copy()
    floor = _INDEPENDENT * spare
    factor = np.zeros((batch, min(most, size), size))
    for step in range(factor.shape[1]):
        weight = np.divide(1, spare, out=np.zeros_like(spare), where=spare > floor)
        gains = np.einsum("bpo,bpo->bp", moment, moment) * weight
        best = np.full(batch, step) if step < forced else gains.argmax(axis=1)
        yield best, gains[rows, best]
        scale = np.sqrt(weight[rows, best])[:, None]
        overlap = factor[rows, :step, best][:, None] @ factor[:, :step]
        column = factor[:, step] = (gram[rows, best] - overlap[:, 0]) * scale
        moment -= column[:, :, None] * (moment[rows, best] * scale)[:, None]
        spare -= column**2
        spare[rows, best] = 0
