"""Image files and archives as such: what can be read without knowing a study.

Beyond these, a file is refused before anything is allocated for it.

- **Voxels in one file or series, all frames together.** 536,870,912 (512 × 512 × 2,048), in at most 1 GiB.
- **One DICOM file, image file or archive member.** 1,088 MiB.
- **A zip archive.** 200,000 files, expanding to 100 times its size or 1,088 MiB, whichever is more; no
  archive inside another.
- **A native decoder's time for one file or series.** 10 minutes.
"""

from typing import Literal

NiftiTransform = Literal["qform", "sform", "pixdim"]
