import io
import subprocess
import tarfile

import pytest

from tests.helpers import ROOT


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Returns a function that unpacks a released commit into a new folder."""

    def unpack(commit):
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip(f"needs the commit {commit} in the repository's history")
        folder = tmp_path_factory.mktemp(commit)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        return folder

    return unpack
