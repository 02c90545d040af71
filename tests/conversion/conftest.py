import pytest


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "dest"
