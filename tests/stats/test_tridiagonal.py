import numpy as np
import pytest

from eigenhouse.tasks.stats import tridiagonal
from eigenhouse.tasks.stats.linalg import decompose_symmetric
from tests.stats.inputs import assert_close, make_matrix


def test_routines_that_release_the_gil_are_loaded():
    assert tridiagonal._nogil_sytrd
    assert tridiagonal._nogil_sterf


def test_routine_with_another_signature_is_not_loaded():
    assert tridiagonal._load_routine("dsterf", "int64_t, double, double, int64_t") is None


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("size", [2, 70])
@pytest.mark.parametrize("uses_wrappers", [False, True])
def test_leading_decomposition_equals_eigh(uses_wrappers, size, order, monkeypatch):
    if uses_wrappers:
        monkeypatch.setattr(tridiagonal, "_nogil_sytrd", None)
        monkeypatch.setattr(tridiagonal, "_nogil_sterf", None)
    matrix = np.cov(make_matrix(100, size).T)
    expected_values, expected_vectors = decompose_symmetric(matrix)
    eigenvalues, vectors = tridiagonal.decompose_leading(np.array(np.tril(matrix), order=order), 2)
    assert_close(eigenvalues, expected_values)
    assert_close(np.abs(vectors.T @ expected_vectors[:, :2]), np.eye(2))
