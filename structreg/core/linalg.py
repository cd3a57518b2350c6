"""Least-squares building blocks that lose no digits to ill-conditioned columns."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

Array = NDArray[Any]
Rows = Array | slice

ALL = slice(None)
RANK_TOLERANCE = 1e-13


def blocks(nobs: int, width: int, cells: int = 100_000) -> Iterator[slice]:
    """Cut the rows into runs that fit in cache."""
    size = max(cells // max(width, 1), 8 * width)
    return (slice(start, min(start + size, nobs)) for start in range(0, nobs, size))


def qr_factor(matrix: Array) -> Array:
    """Return R of the QR decomposition of a matrix, or of each in a stack."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def triangular(block: Callable[[slice], Array], nobs: int, width: int) -> Array:
    """Return R of the QR decomposition of a tall matrix that is given in blocks.

    They are small enough to leave SciPy's BLAS threads asleep, which would otherwise compete with NumPy's.
    """
    factors = [_factor_in_place(block(rows)) for rows in blocks(nobs, width, 25_000)]
    return factors[0] if len(factors) == 1 else qr_factor(np.vstack(factors))


def _factor_in_place(matrix: Array) -> Array:
    """Return `qr_factor`, without NumPy's copies and with LAPACK's recursive algorithm."""
    packed = lapack.dgeqrt(min(8 + matrix.shape[1] // 20, *matrix.shape), matrix, overwrite_a=True)[0]
    return np.triu(packed[: matrix.shape[1]])


def thin_svd(matrix: Array, tolerance: float = RANK_TOLERANCE) -> tuple[Array, Array, Array]:
    """Return ``u, s, v`` with ``matrix = u diag(s) v'``, cut to the numerical rank."""
    if 100 < matrix.shape[1] <= 2 * len(matrix):  # several times faster, if well conditioned
        values, vectors = np.linalg.eigh(matrix.T @ matrix)
        strong = values > 1e-5 * values[-1]
        if strong.any() and np.linalg.norm(matrix @ vectors[:, ~strong]) <= tolerance * np.sqrt(values[-1]):
            s, v = np.sqrt(values[strong])[::-1], vectors[:, strong][:, ::-1]
            return matrix @ (v / s), s, v
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    keep = s > tolerance * s.max(initial=0.0)
    return u[:, keep], s[keep], vt[keep].T


def pinv(matrix: Array, tolerance: float = RANK_TOLERANCE) -> Array:
    """Return the pseudo-inverse."""
    u, s, v = thin_svd(matrix, tolerance)
    return (v / s) @ u.T


def complement(basis: Array) -> Array:
    """Return an orthonormal basis of all that is orthogonal to independent columns."""
    if len(basis) == basis.shape[1]:
        return basis[:, :0]
    return np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :]


def null_space(matrix: Array, tolerance: float = RANK_TOLERANCE) -> Array:
    """Return an orthonormal basis of the directions that the matrix sends to zero."""
    return complement(thin_svd(matrix, tolerance)[2])


def root(covariance: Array) -> Array:
    """Return F with ``F F' = covariance``, or a stack of them, ignoring negative parts."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]


def scaled_root(covariance: Array) -> Array:
    """Return a `root` that stays accurate when the variances differ by many orders of magnitude."""
    scale = np.sqrt(np.diag(covariance)) + 1e-150
    return scale[:, None] * root(covariance / np.outer(scale, scale))


def merge_roots(*roots: Array) -> Array:
    """Return one narrow root of the sum of the covariances that have these roots."""
    return qr_factor(np.hstack(roots).T).T


def row_norms(matrix: Array) -> Array:
    """Return the Euclidean length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
