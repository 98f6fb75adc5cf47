from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def data():
    """The folder of public data beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip(f"the public data is not at {SHARED / 'data'}")
    return SHARED / "data"
