"""Image files and archives as such: what can be read without knowing a study."""

from typing import Literal

NiftiTransform = Literal["qform", "sform", "pixdim"]
