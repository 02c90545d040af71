"""Every command reads Parquet."""

import datetime
import decimal

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.command import flat_image
from support.parquet_files import data_pages, write_table
from support.records import flipped

import ingest


@pytest.fixture
def folder(tmp_path):
    for part in range(2):
        ids = range(part * 50, part * 50 + 50)
        table = {
            "id": list(ids),
            "image": [{"bytes": flat_image((n, 0, 0)), "path": f"{n}.png"} for n in ids],
            "kind": pa.array([f"kind {n % 3}" for n in ids]).dictionary_encode(),
            "tokens": [list(range(n % 4)) for n in ids],
            "deep": [[[[n]]] for n in ids],
            "price": [decimal.Decimal(n) / 4 for n in ids],
            "at": [datetime.datetime(2024, 1, 1 + n % 9) for n in ids],
            "code": pa.array([b"ab"] * 50, pa.binary(2)),
        }
        write_table(
            tmp_path / "data" / f"site={part}" / "rows.parquet", table, max_rows_per_page=10, write_page_checksum=True
        )
    return tmp_path / "data"


def test_inspect_head_schema_and_show(cli, folder, tmp_path):
    found = cli("inspect", folder, "--json").json()
    assert (found["format"], found["compression"], found["rows"]) == ("parquet", ["snappy"], 100)
    assert found["features"]["id"]["range"] == [0, 99]
    assert found["schema"]["features"]["image"]["type"] == "image"
    assert "parquet" in cli("inspect", folder).text.lower()
    rows = cli("head", folder, "-n", 52, "--columns", "id,site,tokens").rows
    assert rows == [{"id": n, "site": str(n // 50), "tokens": list(range(n % 4))} for n in range(52)]
    assert "kind 1" in cli("head", folder, "--table").text
    (tmp_path / "schema.yaml").write_text(cli("schema", folder).text)
    assert cli("head", folder, "--schema", tmp_path / "schema.yaml").rows == cli("head", folder).rows
    assert "Wrote 24 images" in cli("show", folder, "-o", tmp_path / "sheet.png").err
    assert PIL.Image.open(tmp_path / "sheet.png").width > 100


def test_the_suggested_schema_can_be_pasted(cli, tmp_path):
    at = pa.array([0], pa.timestamp("ms", "UTC"))
    user = pa.StructArray.from_arrays(
        [at, pa.array([decimal.Decimal("1.5")]), pa.array([["x"]])], ["at", "paid", "tags"]
    )
    table = pa.table({"user": user, "pairs": pa.array([[("k", 1)]], pa.map_("string", "int8"))})
    path, text = write_table(tmp_path / "rows", table), cli("inspect", tmp_path / "rows").text
    exec(text[text.index("schema = {") :], names := {"ingest": ingest, "pa": pa})
    assert ingest.stream(path, names["schema"]).to_table().to_pylist() == table.to_pylist()


def test_convert_refuses_a_destination_that_its_source_would_read(cli, folder):
    assert "lies within the source" in cli("convert", folder, folder / "out").error
    assert not (folder / "out").exists()


@pytest.mark.slow
def test_every_file_of_the_corpus_can_be_looked_at(cli, corpus):
    for path in sorted((corpus / "parquet").iterdir()):
        rows = pq.read_metadata(path).num_rows
        assert cli("inspect", path, "--json").json()["rows"] == rows
        assert "schema = {" in cli("inspect", path).text
        assert len(cli("head", path, "-n", 3).rows) == min(rows, 3)


def test_a_large_source_is_sampled_and_still_counted_exactly(cli, tmp_path):
    noise = np.random.default_rng(0).integers(0, 2**62, 1_100_000)
    write_table(tmp_path / "rows.parquet", {"noise": noise}, row_group_size=400_000, use_dictionary=False)
    found = cli("inspect", tmp_path, "--json").json()
    assert (found["rows"], found["rows_estimated"], found["sampled"]) == (1_100_000, False, True)
    assert 0 < found["rows_read"] < 600_000
    assert cli("head", tmp_path, "-n", 2).err == ""


def test_verify_lists_damaged_pages_and_files(cli, folder):
    assert "No faults and 100 good rows" in cli("verify", folder).text
    first, second = sorted(folder.rglob("*.parquet"))
    first.write_bytes(flipped(data := first.read_bytes(), data_pages(data, 0)[2][1] + 1))
    second.write_bytes(second.read_bytes()[:-1])
    found = cli("verify", folder, "--json").json(1)
    assert found["rows"] == 40
    places = [(fault["file"], fault["offset"]) for fault in found["faults"]]
    assert places == [(str(first), row) for row in range(20, 30)] + [(str(second), 0)]


def test_index_keeps_footers_and_tables_of_pages(cli, folder, tmp_path, block_bytes):
    block_bytes(256)
    assert "Indexed 100 rows of 2 files" in cli("index", folder, "--index", tmp_path / "index").text
    assert sorted(path.parent.name for path in (tmp_path / "index").glob("*/*")) == ["_footers", "_pages", "_pages"]


def test_convert_rewrites_parquet_and_cuts_a_file_into_parts(cli, folder, tmp_path, engine):
    cli("convert", folder, tmp_path / "out", "--engine", engine, "--workers", 2).text  # noqa: B018
    assert pq.read_table(tmp_path / "out").to_pylist() == ingest.stream(folder).to_table().to_pylist()
    table = pa.table({"noise": np.random.default_rng(0).integers(0, 2**62, 400_000)})
    write_table(tmp_path / "large.parquet", table, row_group_size=150_000, use_dictionary=False)
    for kept in (0, 3):
        summary = ingest.convert(tmp_path / "large.parquet", tmp_path / "parts", engine=engine, workers=2)
        assert (len(summary.parts), summary.parts_kept) == (3, kept)
        assert pq.read_table(tmp_path / "parts") == table
