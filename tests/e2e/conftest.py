"""What holds for every test."""

import tempfile

import pytest


@pytest.fixture(scope="session", autouse=True)
def temporary_files(tmp_path_factory):
    """Keep all temporary files, the programs' too, in pytest's folder, which it clears even after a kill."""
    folder = str(tmp_path_factory.mktemp("tmp"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        patch.setattr(tempfile, "tempdir", folder)
        yield
