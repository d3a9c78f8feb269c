"""The types of arrays."""

import numpy as np
from numpy.typing import NDArray

# Vectors, weights and scores.
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
# Numbers of intents, or of rows.
Labels = NDArray[np.intp]
Mask = NDArray[np.bool_]
