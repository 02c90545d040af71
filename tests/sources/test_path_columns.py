"""`partitions=` and `origin=`, in every format."""

import datetime
import gzip
import warnings

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet_files import write_table
from support.records import example, framed, ints

import ingest

FOLDERS = {
    "day=2024-01-01/zip=01234": ("2024-01-01", "01234"),
    "day=2024-01-02/zip=__HIVE_DEFAULT_PARTITION__": ("2024-01-02", None),
    "day=2024-01-03/more/zip=a%2Fb%3D%C3%A9": ("2024-01-03", "a/b=é"),
    "day=2024-01-04": ("2024-01-04", None),
}
ROWS = 30
FORMATS = ["tfrecord", "gzip", "records", "csv", "text", "parquet"]


def encoded(kind, number):
    return f"{number}\n".encode() if kind in ("csv", "text") else framed([example(id=ints(number))])


def write_rows(kind, path, ids):
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == "parquet":
        write_table(path, {"id": list(ids)}, row_group_size=17, max_rows_per_page=3)
    else:
        data = b"id\n" * (kind == "csv") + b"".join(encoded(kind, number) for number in ids)
        path.write_bytes(gzip.compress(data) if kind == "gzip" else data)


@pytest.fixture(params=FORMATS)
def kind(request):
    return request.param


@pytest.fixture
def opened(kind, tmp_path, block_bytes):
    block_bytes(32)
    root = tmp_path / "above=1" / "data"
    for number, folder in enumerate(FOLDERS):
        write_rows(kind, root / folder / "part", range(number * ROWS, (number + 1) * ROWS))
    return lambda *schema, **options: ingest.stream(root, *schema, format=kind.replace("gzip", "tfrecord"), **options)


def id_of(row):
    if "record" in row:
        return next(n for n in range(4 * ROWS) if example(id=ints(n)) == row["record"])
    return int(row.get("id", row.get("text", row.get("line"))))


def test_hive_folders_give_their_partition_columns(tmp_path):
    for n, folder in enumerate(["date=2024-01-01/site=north", "date=2024-01-02/site=south"]):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "part.csv").write_text(f"id,score\n{n},0.5\n")
    assert ingest.stream(str(tmp_path), partitions=True).to_table().to_pylist() == [
        {"id": 0, "score": 0.5, "date": "2024-01-01", "site": "north"},
        {"id": 1, "score": 0.5, "date": "2024-01-02", "site": "south"},
    ]


@pytest.mark.filterwarnings("ignore:4 compressed")
def test_partitions_and_origin_follow_their_rows(opened, kind):
    stream = opened(partitions=True, origin=True)
    assert list(stream.schema)[1:] == ["day", "zip", "origin_file", "origin_offset"]
    for table in (stream.to_table(), stream.shuffle(buffer="300B").to_table()):
        assert sorted(map(id_of, table.to_pylist())) == list(range(4 * ROWS))
        for row in table.to_pylist():
            assert (row["day"], row["zip"]) == list(FOLDERS.values())[id_of(row) // ROWS]
            if kind == "parquet":
                assert pq.ParquetFile(row["origin_file"]).read()["id"][row["origin_offset"]].as_py() == row["id"]
            else:
                with (gzip.open if kind == "gzip" else open)(row["origin_file"], "rb") as file:
                    assert file.read()[row["origin_offset"] :].startswith(encoded(kind, id_of(row)))


@pytest.mark.parametrize("kind", ["csv", "parquet"], indirect=True)
def test_engines_give_the_same_path_columns(opened, engine):
    def table(**options):
        return opened(partitions=True, origin=True, **options).shuffle(buffer="1KiB").to_table()

    assert table(engine=engine, workers=2) == table(engine="local", workers=1)


@pytest.mark.filterwarnings("ignore:4 compressed")
def test_they_can_be_selected_alone_and_in_any_order(opened):
    whole = opened(partitions=True, origin=True).shuffle(buffer="300B").to_table()
    for names in (["zip"], ["origin_offset", whole.column_names[0], "day"], whole.column_names[:1]):
        assert opened(partitions=True, origin=True).select(*names).shuffle(buffer="300B").to_table() == whole.select(
            names
        )


def test_only_parquet_has_partitions_by_default(opened, kind):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        names = opened().to_table().column_names
        assert len(opened(partitions=False).schema) == 1
    said = [str(each.message) for each in caught if "partitions=True" in str(each.message)]
    assert (names[1:], len(said)) == ((["day", "zip"], 0) if kind == "parquet" else ([], 1))


@pytest.mark.parametrize("kind", ["tfrecord", "csv", "parquet"], indirect=True)
def test_the_schema_gives_them_types_and_skipping_keeps_them_in_line(opened):
    schema = {"day": "date32", "id": "int8", "zip": ingest.Fixed("string", default="none")}
    for row in opened(schema, partitions=True).to_table().to_pylist():
        day, code = list(FOLDERS.values())[row["id"] // ROWS]
        assert row == {"day": datetime.date.fromisoformat(day), "id": row["id"], "zip": code or "none"}
    stream = opened(pa.schema({"id": pa.bool_()}), partitions=True, origin=True, on_error="skip").shuffle(buffer="300B")
    table = stream.to_table().sort_by("origin_offset")
    assert table.select(["id", "day"]).to_pylist() == [{"id": each, "day": "2024-01-01"} for each in (False, True)]
    places = {(each.file, each.offset) for each in stream.stats.skipped}
    assert (
        len(places | set(zip(*table.select(["origin_file", "origin_offset"]).to_pydict().values(), strict=True))) == 120
    )
    with pytest.raises(ingest.SchemaError, match=r"feature 'day': .* not int64.*2024-01-0"):
        opened({"id": "int64", "day": "int64"}, partitions=True)
    with pytest.raises(ingest.SchemaError, match=r"DEFAULT_PARTITION__/part, feature 'zip': .*nullable=True"):
        opened({"id": "int64", "zip": "string"}, partitions=True)


@pytest.mark.parametrize("kind", ["tfrecord", "parquet"])
def test_a_column_that_the_files_hold_is_not_replaced(kind, tmp_path):
    write_rows(kind, tmp_path / "id=9" / "part", [7])
    assert ingest.stream(tmp_path, partitions=True).to_table().to_pylist() == [{"id": 7}]


def test_a_column_that_moved_from_the_files_to_their_folders(tmp_path):
    write_table(tmp_path / "day=1" / "old.parquet", {"id": [1], "day": [1]})
    write_table(tmp_path / "day=2" / "new.parquet", {"id": [2]})
    assert ingest.stream(tmp_path).to_table().to_pydict() == {"id": [1, 2], "day": [1, 2]}
    write_table(tmp_path / "oldest.parquet", {"id": [0], "day": [0]})
    with pytest.raises(ingest.SchemaError, match="feature 'day': some files hold this column"):
        ingest.stream(tmp_path)


@pytest.mark.parametrize("kind", ["tfrecord", "csv", "parquet"], indirect=True)
def test_features_apply_to_partition_columns(opened):
    schema = {"id": "int64", "place": ingest.Lookup(["none", "01234"], default="none", key="zip")}
    table = opened(schema, partitions=True).to_table()
    assert table.column_names == ["id", "place", "day"]
    assert table["place"].to_pylist()[::ROWS] == [1, 0, 2, 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_the_origin_of_csv_rows_that_span_lines(encoding, tmp_path, block_bytes):
    block_bytes(32)
    rows = [f'{n},"é\r\n{n}"\r\n' for n in range(40)]
    text = "id,note\r\n" + "\r\n".join(rows)
    (tmp_path / "rows.csv").write_bytes(data := text.encode(encoding))
    format, data = (ingest.Csv(encoding=encoding), text.encode()) if encoding == "latin-1" else (None, data)
    found = ingest.stream(tmp_path, format=format, origin=True).shuffle().to_table().sort_by("id")
    assert found["origin_offset"].to_pylist() == [data.index(b"\n" + row.encode()) + 1 for row in rows]


def test_origin_does_not_replace_a_column(tmp_path):
    path = write_table(tmp_path / "rows", {"origin_file": ["elsewhere"]})
    with pytest.raises(ingest.UsageError, match="column 'origin_file' already"):
        ingest.stream(path, origin=True)


@pytest.mark.parametrize("kind", ["csv", "parquet"], indirect=True)
def test_conversion_keeps_partition_columns(opened, tmp_path):
    for _ in range(2):
        ingest.convert(tmp_path / "above=1" / "data", tmp_path / "out", partitions=True, engine="local")
        assert pq.read_table(tmp_path / "out").to_pylist() == opened(partitions=True).to_table().to_pylist()
