"""Files that are cut, damaged, encrypted or not what they seem."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet_files import Long, data_pages, joined, split, write_lists_across_pages, write_table
from support.records import flipped
from support.streams import column

import ingest
from ingest import CorruptRecordError, DataError, UsageError

ROWS = {"id": list(range(200)), "pair": [{"a": n, "b": [str(n)] * (n % 3 + 1)} for n in range(200)]}
PAGED = {"max_rows_per_page": 20, "write_page_checksum": True, "use_dictionary": False, "data_page_version": "2.0"}


def damaged(path, offset):
    path.write_bytes(flipped(path.read_bytes(), offset))


def kept_and_skipped(stream):
    rows = stream.to_table().to_pylist()
    return rows, sorted(each.offset for each in stream.stats.skipped)


@pytest.mark.parametrize("page_index", [False, True])
@pytest.mark.parametrize("leaf", [0, 1, 2])
def test_a_failed_checksum_loses_only_that_page(leaf, page_index, tmp_path, block_bytes):
    path = write_table(tmp_path / "rows", ROWS, write_page_index=page_index, **PAGED)
    damaged(path, data_pages(path.read_bytes(), leaf)[3][1] + 2)
    with pytest.raises(CorruptRecordError, match=r"rows, offset 60, feature '(id|pair)': .*checksum"):
        ingest.stream(path).to_table()
    expected = [row for row in pa.table(ROWS).to_pylist() if row["id"] not in range(60, 80)]
    assert kept_and_skipped(ingest.stream(path, on_error="skip")) == (expected, list(range(60, 80)))
    block_bytes(64)
    rows, skipped = kept_and_skipped(ingest.stream(path, on_error="skip").shuffle(buffer="2000B"))
    assert (sorted(rows, key=lambda row: row["id"]), skipped) == (expected, list(range(60, 80)))
    if leaf:
        assert column(ingest.stream(path).select("id")) == ROWS["id"]


def test_a_damaged_page_in_mid_row_loses_the_rows_that_touch_it(tmp_path):
    lists = [[n] * 3 for n in range(40)]
    path = write_lists_across_pages(tmp_path / "rows", lists, 10)
    damaged(path, data_pages(path.read_bytes(), 0)[4][1] + 3)
    rows, skipped = kept_and_skipped(ingest.stream(path, on_error="skip"))
    assert skipped == [13, 14, 15, 16]
    assert [row["tokens"] for row in rows] == lists[:13] + lists[17:]


@pytest.mark.parametrize(("page_index", "lost"), [(True, range(60, 80)), (False, range(60, 200))])
def test_only_a_page_index_finds_the_pages_after_a_damaged_header(page_index, lost, tmp_path):
    path = write_table(tmp_path / "rows", ROWS, write_page_index=page_index, **PAGED)
    start, data = data_pages(path.read_bytes(), 0)[3][0], path.read_bytes()
    path.write_bytes(data[:start] + bytes(8) + data[start + 8 :])
    rows, skipped = kept_and_skipped(ingest.stream(path, on_error="skip"))
    assert skipped == list(lost)
    assert [row["id"] for row in rows] == [n for n in range(200) if n not in lost]


@pytest.mark.slow
@pytest.mark.parametrize("page_index", [False, True])
def test_no_changed_byte_of_a_page_gives_a_wrong_row(page_index, tmp_path, block_bytes):
    block_bytes(300)
    data = write_table(tmp_path / "rows", ROWS, write_page_index=page_index, **PAGED).read_bytes()
    rng, expected = random.Random(0), pa.table(ROWS).to_pylist()
    bodies = [body for leaf in range(3) for _, body, _ in data_pages(data, leaf)]
    for number in range(25):
        (path := tmp_path / str(number)).write_bytes(
            flipped(data, rng.choice(bodies) + rng.randrange(20), rng.randrange(8))
        )
        rows, skipped = kept_and_skipped(ingest.stream(path, on_error="skip").shuffle(buffer="3000B"))
        assert len(skipped) == 20
        assert sorted(rows, key=lambda row: row["id"]) == [row for row in expected if row["id"] not in skipped]


@pytest.mark.slow
def test_damage_anywhere_is_one_of_our_errors(tmp_path, block_bytes):
    block_bytes(1000)
    data, failures = write_table(tmp_path / "rows", ROWS, write_page_index=True, max_rows_per_page=50).read_bytes(), 0
    rng, footer = random.Random(1), len(split(data)[0])
    for number in range(120):
        offset = rng.randrange(footer, len(data)) if number % 2 else rng.randrange(footer)
        (path := tmp_path / f"{number}.parquet").write_bytes(flipped(data, offset, rng.randrange(8)))
        try:
            ingest.stream(path).shuffle(buffer="4000B").to_table()
        except DataError as error:
            failures += 1
            assert error.file == str(path)
    assert failures > 20


def test_a_cut_file_is_an_error_at_once_or_one_skipped_record(tmp_path):
    for name in "abc":
        path = write_table(tmp_path / f"{name}.parquet", {"id": [ord(name)]})
    (tmp_path / "b.parquet").write_bytes(path.read_bytes()[:-9])
    with pytest.raises(CorruptRecordError, match=r"b\.parquet: .*cut short"):
        ingest.stream(tmp_path)
    stream = ingest.stream(tmp_path, on_error="skip")
    assert column(stream) == [97, 99]
    assert [each.file for each in stream.stats.skipped] == [str(tmp_path / "b.parquet")]


@pytest.mark.parametrize("liars", ["file", "file group", "file group chunk", "group"])
def test_a_footer_that_claims_too_many_rows(liars, tmp_path):
    body, footer = split(write_table(tmp_path / "rows", {"id": [1]}).read_bytes())
    places = {"file": (footer, 3), "group": (footer[4][0], 3), "chunk": (footer[4][0][1][0][3], 5)}
    for struct, number in map(places.get, liars.split()):
        struct[number] = Long(2**60)
    (tmp_path / "rows").write_bytes(joined(body, footer))
    with pytest.raises(CorruptRecordError, match=r"rows: .*claims 1,152,921,504,606,846,976 rows"):
        ingest.stream(tmp_path / "rows")


def test_a_footer_that_claims_more_than_could_be_planned(tmp_path):
    body, footer = split(write_table(tmp_path / "rows", {"id": [1]}).read_bytes())
    (group,) = footer[4]
    group[3] = group[1][0][3][5] = Long(2**31 - 1)
    (tmp_path / "rows").write_bytes(joined(body, footer | {4: [group] * 2000}))
    with pytest.raises(CorruptRecordError, match=r"rows: .*claim more than 16 TiB"):
        ingest.stream(tmp_path / "rows")


def test_a_conversions_parts_are_read_beside_other_parquet_files(tmp_path):
    write_table(tmp_path / "new" / "rows.parquet", {"id": [2]})
    write_table(tmp_path / "converted" / "part-00000-00000.parquet", {"id": [1]})
    assert column(ingest.stream(tmp_path)) == [1, 2]


def test_encrypted_files_are_refused_even_with_skip(tmp_path):
    body, footer = split(data := write_table(tmp_path / "rows", {"id": [1]}).read_bytes())
    (tmp_path / "hidden footer").write_bytes(b"PARE" + data[4:-4] + b"PARE")
    (tmp_path / "plain footer").write_bytes(joined(body, footer | {8: {1: {}}}))
    for name in ("hidden footer", "plain footer"):
        with pytest.raises(DataError, match=f"{name}: .*encrypted"):
            ingest.stream(tmp_path / name, on_error="skip")


def test_other_files_among_parquet_files(tmp_path):
    path = write_table(tmp_path / "a.parquet", {"id": [1]})
    pq.write_metadata(pq.read_schema(path), tmp_path / "_metadata")
    for name, data in (".a.parquet.crc", b"crc"), ("_SUCCESS", b""), ("empty.parquet", b""):
        (tmp_path / name).write_bytes(data)
    assert column(ingest.stream(tmp_path)) == [1]
    (tmp_path / "b.csv").write_text("PAR1,PAR2\n1,2\n")
    assert column(ingest.stream(tmp_path / "b.csv"), "PAR1") == [1]
    with pytest.raises(DataError, match=r"b\.csv: this is not a Parquet file"):
        ingest.stream(tmp_path, on_error="skip")


@pytest.mark.parametrize(
    ("log", "data", "kind"),
    [
        ("_delta_log/0.json", "day=1", "Delta Lake"),
        ("metadata/v1.metadata.json", "data/day=1", "Iceberg"),
        (".hoodie/hoodie.properties", "day=1", "Hudi"),
    ],
)
def test_the_folder_of_a_table_with_a_log_is_refused(log, data, kind, tmp_path):
    path = write_table(tmp_path / "table" / data / "a.parquet", {"id": [1]})
    (tmp_path / "table" / log).parent.mkdir()
    (tmp_path / "table" / log).write_text("{}")
    for uri in (tmp_path, tmp_path / "table", path.parent, f"{tmp_path}/table/**/*.parquet"):
        with pytest.raises(UsageError, match=f"table is an? {kind} table.*list of its live files"):
            ingest.stream(uri)
    assert column(ingest.stream([path])) == [1]
