"""A write that was killed leaves hidden drafts, which the next write of the same files removes."""

import os

import numpy as np
import pytest

import ingest
from ingest import storage


@pytest.mark.parametrize(
    ("uri", "name"),
    [("", "part-00000.parquet"), ("a.parquet", "a.parquet"), ("a@1.parquet", "a-00000-of-00001.parquet")],
)
def test_it_removes_its_own_and_spares_those_of_other_writers(tmp_path, uri, name):
    drafts = []
    for each in (name, "a-b.parquet"):
        with storage.Folder.at(tmp_path).draft(each) as draft:
            drafts.append(os.path.basename(draft.finish().handle))
    ingest.from_tensor_slices({"id": np.arange(3)}).to_parquet(tmp_path / uri)
    assert set(os.listdir(tmp_path)) - {"_SUCCESS"} == {name, drafts[1]}
