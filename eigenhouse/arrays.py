"""Type aliases for numpy arrays. Docstrings give the shapes."""

lazy import numpy as np
lazy from numpy.typing import NDArray

type FloatArray = NDArray[np.floating]
type IntArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool]
type DateArray = NDArray[np.datetime64]
