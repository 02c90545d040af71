import datetime
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.conversions import ids_in, read, write_day

import ingest

ODD = [
    None,
    "",
    "../x",
    "a/b",
    "..",
    "50%",
    "%41",
    "a=b",
    "a b+c",
    "größe 名前",
    "NULL",
    "x.crc",
    "a\nb\0",
    "_x",
    "\\",
    "*?",
]


def convert_table(tmp_path, dest, table, **options):
    pq.write_table(table, tmp_path / "table.parquet")
    return ingest.convert(tmp_path / "table.parquet", dest, **options)


@pytest.fixture
def odd(tmp_path, dest):
    table = pa.table({"id": range(2 * len(ODD)), "key": ODD * 2})
    convert_table(tmp_path, dest, table, partition_by=["key"])
    return table


def test_any_text_names_a_folder_inside_the_destination_and_reads_back(odd, dest, tmp_path):
    assert sorted(os.listdir(tmp_path)) == ["dest", "table.parquet"]
    assert {part.parent.parent for part in dest.rglob("*.parquet")} == {dest}
    assert read(dest, "key") == odd
    assert ingest.stream(dest).to_table().sort_by("id").to_pydict() == odd.to_pydict()
    assert ingest.verify(dest, tmp_path / "table.parquet").rows == len(odd)


@pytest.mark.frameworks
def test_duckdb_and_polars_read_the_values_back(odd, dest):
    duckdb, polars = pytest.importorskip("duckdb"), pytest.importorskip("polars")
    found = pa.table(duckdb.read_parquet(f"{dest}/*/*.parquet", hive_partitioning=True))
    assert found.sort_by("id").to_pydict() == odd.to_pydict()
    found = polars.read_parquet(dest / "**/*.parquet", hive_partitioning=True).sort("id")
    assert [value or None for value in found["key"]] == [value or None for value in ODD * 2]


def test_several_keys_of_other_types(tmp_path, dest):
    days = [datetime.date(2024, 1, n % 2 + 1) for n in range(8)]
    table = pa.table({"id": range(8), "day": days, "a/b": [-1, 2] * 2 + [2, -1] * 2, "ok": [True] * 8})
    summary = convert_table(tmp_path, dest, table, partition_by=["day", "a/b", "ok"])
    assert summary.parts[0] == "day=2024-01-01/a%2Fb=-1/ok=true/part-00000-00000.parquet"
    assert pq.read_schema(dest / summary.parts[0]).names == ["id"]
    assert ingest.stream(dest, table.schema).to_table().sort_by("id") == table


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ("nope", ingest.UsageError, "no column"),
        ("score", ingest.UsageError, "double"),
        ("_hidden", ingest.UsageError, "ignore"),
        (["long", "long"], ingest.UsageError, "different"),
        ("long", ingest.SchemaError, "too long"),
        ("null", ingest.SchemaError, "for null"),
        ("blob", ingest.SchemaError, "not text"),
    ],
)
def test_keys_that_cannot_name_a_folder(tmp_path, dest, keys, error, message):
    row = {"score": 0.5, "_hidden": 1, "long": "x" * 300, "null": "__HIVE_DEFAULT_PARTITION__", "blob": b"\xff"}
    with pytest.raises(error, match=message):
        convert_table(tmp_path, dest, pa.Table.from_pylist([row]), partition_by=keys)
    assert not list(dest.rglob("*.parquet"))


def test_rows_that_wait_on_disk_keep_their_order(tmp_path, dest, monkeypatch):
    monkeypatch.setattr("ingest.writing.partitions._MAX_BUFFERED_BYTES", 3000)
    monkeypatch.setattr("ingest.decode.in_steps._STEP_BYTES", 2000)
    write_day(tmp_path / "source", 1, 1000)
    assert len(ingest.convert(tmp_path / "source", dest, partition_by="country").parts) == 3
    assert pq.read_table(dest / "country=de")["id"].to_pylist() == list(range(1002, 2000, 3))
    assert ingest.verify(dest, tmp_path / "source").rows == 1000


@pytest.mark.parametrize("replace", ["convert", "to_parquet"])
def test_overwriting_removes_the_old_folders(tmp_path, dest, replace):
    wanted = write_day(source := tmp_path / "source", 1)
    ingest.convert(source, dest, partition_by="country")
    with pytest.raises(ingest.UsageError, match=r"which is partition_by=\['country'\]"):
        ingest.convert(source, dest)
    if replace == "convert":
        ingest.convert(source, dest, overwrite=True)
    else:
        ingest.stream(source).to_parquet(dest, overwrite=True)
    assert ids_in(dest) == wanted
    assert not list(dest.glob("country=*"))


def test_overwriting_spares_the_conversions_in_subfolders(tmp_path, dest):
    wanted = write_day(source := tmp_path / "source", 1)
    ingest.convert(source, dest / "day=1")
    for _ in range(2):
        ingest.convert(source, dest, partition_by="country", overwrite=True)
    assert ids_in(dest / "day=1") == wanted


@pytest.mark.slow
def test_thousands_of_values_need_few_open_files(tmp_path, dest):
    pq.write_table(pa.table({"id": range(9000), "key": [n % 3000 for n in range(9000)]}), tmp_path / "table.parquet")
    script = """if True:
        import ingest, resource, sys
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        assert len(ingest.convert(*sys.argv[1:], partition_by="key", engine="local").parts) == 3000
        assert ingest.verify(sys.argv[2], sys.argv[1], engine="local").rows == 9000
    """
    subprocess.run([sys.executable, "-c", script, tmp_path / "table.parquet", dest], check=True)
    assert pq.read_table(dest / "key=2999")["id"].to_pylist() == [2999, 5999, 8999]
