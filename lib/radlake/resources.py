"""Finds the folders that ship beside the code."""

from pathlib import Path
from typing import Literal


def locate(folder: Literal["conf", "jobs", "schemas"]) -> Path:
    """Return the folder inside an installed package, or at the root of a checkout."""
    packaged = Path(__file__).parent / folder
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / folder
