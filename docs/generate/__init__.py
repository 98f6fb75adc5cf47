"""Makes the manual's reference pages and the study file's JSON Schema from the code. `make docs` runs it."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
