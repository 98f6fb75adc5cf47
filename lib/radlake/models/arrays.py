"""Names for the arrays that models pass around. Rows are scans unless a docstring says otherwise."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
