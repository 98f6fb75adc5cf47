import pytest

from tests.end_to_end.small import radlake, write_small


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The file of a small study that has been run. Tests that change it take a copy."""
    study = write_small(tmp_path_factory.mktemp("small"))
    radlake("run", study)
    return study
