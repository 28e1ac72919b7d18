"""Parts of a symmetric eigendecomposition, from one reduction to tridiagonal form.

scipy's Python wrappers of LAPACK hold the GIL, so threads that call them run one at a time. The two routines
that take most of the time are therefore called with ctypes, through scipy's `cython_lapack` interface.
"""

import ctypes
import re
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import get_lapack_funcs

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.linalg import MIN_LARGE_ORDER

SMALL_BLOCK_SIZE = 8
LARGE_BLOCK_SIZE = 32

_sytrd, _sterf, _stein, _stevd, _ormqr = get_lapack_funcs(
    ("sytrd", "sterf", "stein", "stevd", "ormqr"), dtype=float
)
_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _load_routine(name: str, parameter_types: str) -> Callable[..., None] | None:
    """Return the LAPACK routine, or None if this build of scipy has other types, such as 64-bit integers."""
    routine = LowLevelCallable.from_cython(import_module("scipy.linalg.cython_lapack"), name)
    if re.sub(r"\w+_d\b", "double", routine.signature).replace(" *", "") != f"void ({parameter_types})":
        return None
    return ctypes.CFUNCTYPE(None)(_get_capsule_pointer(routine.function, routine.signature.encode()))


_nogil_sytrd = _load_routine("dsytrd", "char, int, double, int, double, double, double, double, int, int")
_nogil_sterf = _load_routine("dsterf", "int, double, double, int")


class _Tridiagonal(NamedTuple):
    """Q' A Q, where Q is the product of the Householder `reflectors` with their `factors`."""

    reflectors: FloatArray
    diagonal: FloatArray
    off_diagonal: FloatArray
    factors: FloatArray


def decompose_leading(matrix: FloatArray, vector_count: int) -> tuple[FloatArray, FloatArray]:
    """Return all eigenvalues (p,), descending, and the leading eigenvectors (p, `vector_count`).

    Only the lower triangle of `matrix` is read, and it may be overwritten. The eigenvectors are NaN if
    LAPACK does not converge.
    """
    reflectors, diagonal, off_diagonal, factors = _reduce_matrix(matrix)
    eigenvalues, value_status = _compute_eigenvalues(diagonal, off_diagonal)
    blocks = np.ones(len(matrix), dtype=np.int32)
    vectors, vector_status = _stein(
        diagonal, off_diagonal, eigenvalues[-vector_count:], blocks, blocks * len(matrix)
    )
    vectors[1:] = _ormqr("L", "N", reflectors[1:, :-1], factors, vectors[1:], vector_count)[0]
    if value_status or vector_status:
        vectors[:] = np.nan
    return eigenvalues[::-1], vectors[:, ::-1]


def project_on_eigenvectors(matrix: FloatArray, vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the descending eigenvalues of the symmetric `matrix` (p, p), and V' `vectors` (p, k).

    The eigenvectors V are not formed, which saves a third of the time. `matrix` may be overwritten.
    """
    reflectors, diagonal, off_diagonal, factors = _reduce_matrix(matrix.T)
    rotated = _ormqr("L", "T", reflectors[1:, :-1], factors, vectors[1:], 128 * max(vectors.shape))[0]
    eigenvalues, eigenvectors, status = _stevd(diagonal, off_diagonal)
    if status:
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    return eigenvalues[::-1], (eigenvectors.T @ np.vstack([vectors[:1], rotated]))[::-1]


def _reduce_matrix(matrix: FloatArray) -> _Tridiagonal:
    size = len(matrix)
    work_size = size * (SMALL_BLOCK_SIZE if size < MIN_LARGE_ORDER else LARGE_BLOCK_SIZE)
    if not _nogil_sytrd:
        return _Tridiagonal(*_sytrd(matrix, lower=1, lwork=work_size, overwrite_a=1)[:4])
    matrix = np.asfortranarray(matrix.reshape(size, size), dtype=float)
    outputs = np.empty(size), np.empty(size - 1), np.empty(size - 1)
    _call_routine(_nogil_sytrd, b"L", size, matrix, size, *outputs, np.empty(work_size), work_size)
    return _Tridiagonal(matrix, *outputs)


def _compute_eigenvalues(diagonal: FloatArray, off_diagonal: FloatArray) -> tuple[FloatArray, int]:
    """Return the ascending eigenvalues of a tridiagonal matrix, and LAPACK's status."""
    if not _nogil_sterf:
        return _sterf(diagonal, off_diagonal)
    eigenvalues = diagonal.copy()
    return eigenvalues, _call_routine(_nogil_sterf, len(diagonal), eigenvalues, off_diagonal.copy())


def _call_routine(routine: Callable[..., None], *arguments: bytes | int | FloatArray) -> int:
    """Pass `arguments` by reference and return the status. Arrays must be writable and in Fortran order."""
    pointers, status = [], ctypes.c_int()
    for argument in arguments:
        if isinstance(argument, int):
            pointers.append(ctypes.byref(ctypes.c_int(argument)))
        elif isinstance(argument, bytes):
            pointers.append(argument)
        else:
            pointers.append(ctypes.byref(ctypes.c_double.from_buffer(argument.T)))
    routine(*pointers, ctypes.byref(status))
    return status.value
