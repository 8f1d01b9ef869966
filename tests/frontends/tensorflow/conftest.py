import zipfile

import pytest

from tests.frontends.tensorflow.examples import ARCHIVE


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The folder of the examples that TensorFlow wrote. Copy one before changing it."""
    folder = tmp_path_factory.mktemp("tensorflow")
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)
    return folder
