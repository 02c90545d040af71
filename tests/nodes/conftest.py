import pytest
from support.documents import Documents


@pytest.fixture
def documents(tmp_path, block_bytes):
    block_bytes(256)
    return Documents(tmp_path / "documents")


@pytest.fixture
def small_groups(monkeypatch):
    """Makes the groups of best_fit so small that a few rows fill several. Gives the same for the reference."""
    monkeypatch.setattr("ingest.nodes.best_fit_pack.GROUP_ROWS", 16)
    monkeypatch.setattr("ingest.nodes.best_fit_pack.GROUP_PACKS", 6)
    return {"group_rows": 16, "group_packs": 6}
