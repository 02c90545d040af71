"""Columns of Arrow's view types, whose rows pyarrow cannot pick, go through every step that picks rows."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.streams import rows

import ingest

TEXTS = ["a", None, "longer than twelve bytes", "d", "", "f"]
CHAINS = {
    "filter": lambda s: s.filter(lambda row: row["id"] != 2),
    "two expressions": lambda s: s.filter(pc.field("id") > 0).filter(pc.field("id") < 5),
    "filter_batches": lambda s: s.filter_batches(lambda columns: columns["id"] > 0).shard(0, 2, remainder="keep"),
    "map": lambda s: s.map(lambda row: row),
    "mix": lambda s: ingest.mix([s, s]).batch(5),
    "zip": lambda s: s.zip(s.skip(1)),
    "window": lambda s: s.window(2),
    "groups": lambda s: s.group_by_window(lambda row: row["id"] % 2, lambda _, group: group.batch(1), 2),
}


def table(text):
    lists = pa.array([[each or "?"] for each in TEXTS], pa.large_list(text))
    return pa.table({"id": range(len(TEXTS)), "text": pa.array(TEXTS, text), "texts": lists})


def stored(path, text):
    pq.write_table(table(text), path)
    return ingest.stream(path)


@pytest.mark.parametrize("chain", CHAINS)
def test_a_step_gives_what_it_gives_of_plain_text(tmp_path, chain):
    expected = rows(CHAINS[chain](stored(tmp_path / "plain", pa.large_string())))
    assert rows(CHAINS[chain](stored(tmp_path / "views", pa.string_view()))) == expected
    assert rows(CHAINS[chain](ingest.from_tensor_slices(table(pa.string_view())))) == expected


@pytest.mark.parametrize("options", [{"partition_by": "id"}, {"to": "tfrecord"}, {"compat": "spark"}])
def test_they_convert(tmp_path, options):
    views = stored(tmp_path / "views", pa.string_view())
    ingest.convert(views, tmp_path / "out", **options)
    assert ingest.verify(tmp_path / "out", views).ok
    assert ingest.stream(tmp_path / "out").to_table()["text"].to_pylist() == TEXTS
