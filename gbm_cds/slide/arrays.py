"""NumPy array type aliases used throughout the slide package."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # RGB in the last axis
Mask = NDArray[np.bool_]
Floats = NDArray[np.floating]
Integers = NDArray[np.integer]
