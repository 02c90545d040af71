"""Blocks, ranks and resuming, and what a shuffle costs."""

import hashlib
import itertools
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet_files import (
    Long,
    data_pages,
    encode,
    joined,
    reference_blocks,
    reference_order,
    split,
    write_table,
)
from support.streams import check_resumes_at_every_step, column, through_json

import ingest


def numbered(ids):
    return pa.table({"id": pa.array(ids, pa.int64()), "text": pa.array([f"row {n:020}" for n in ids], pa.string())})


@pytest.fixture
def folder(tmp_path, block_bytes):
    """300 rows, with a file that has no row groups, and an empty row group in the middle of another."""
    block_bytes(256)
    (tmp_path / "data").mkdir()
    for name, groups in ("a", [range(90), [], range(90, 101)]), ("b", []), ("c", [[]]), ("d", [range(101, 300)]):
        with pq.ParquetWriter(
            tmp_path / "data" / f"{name}.parquet", numbered([]).schema, max_rows_per_page=11
        ) as writer:
            for ids in groups:
                writer.write_table(numbered(ids))
    return tmp_path / "data"


def write_golden(path):
    """The column `id` is real. Of the column `text` there is only what the footer says, which is all that counts."""
    groups = [
        (3000, {6: Long(12_000_000)}),
        (5000, {6: Long(20_000_000), 13: [{1: 0, 2: 0, 3: 4}]}),
        (50_000, {6: Long(100_000), 13: [{1: 0, 2: 8, 3: 3}], 16: {1: Long(1_000_000)}}),
        (2048, {6: Long(200_000_000), 13: [{1: 0, 2: 0, 3: 2}]}),
        (9000, {2: [0, 8], 6: Long(20_000), 12: {3: Long(1000), 5: b"z" * 700, 6: b"a" * 500}}),
    ]
    body, first, encoded = b"PAR1", 0, []
    for rows, text in groups:
        values = np.arange(first, first := first + rows, dtype="<i8").tobytes()
        page = encode({1: 0, 2: len(values), 3: len(values), 5: {1: rows, 2: 0, 3: 3, 4: 3}}) + values
        size = Long(len(page))
        chunk = {1: 2, 2: [0], 3: [b"id"], 4: 0, 5: Long(rows), 6: size, 7: size, 9: Long(len(body))}
        chunks = [{2: Long(0), 3: each} for each in (chunk, chunk | {1: 6, 3: [b"text"]} | text)]
        encoded.append({1: chunks, 2: size, 3: Long(rows)})
        body += page
    schema = [{4: b"schema", 5: 2}, {1: 2, 3: 0, 4: b"id"}, {1: 6, 3: 1, 4: b"text"}]
    path.write_bytes(joined(body, {1: 1, 2: schema, 3: Long(first), 4: encoded}))
    return path


def test_golden_vectors(tmp_path):
    """These numbers are in docs/internals/order.md, and may never change: saved states depend on them."""
    path = write_golden(tmp_path / "golden.parquet")
    blocks = reference_blocks(path.read_bytes())
    order = column(ingest.stream(path).select("id").shuffle(seed=7, buffer="8MiB").epoch(2))
    assert [(*block, len(list(same))) for block, same in itertools.groupby(blocks)] == [
        *[(256, 1026048, 11), (184, 737472, 1)],
        *[(1024, 4104192, 4), (904, 3623232, 1)],
        *[(40000, 1280000, 1), (10000, 320000, 1)],
        (256, 25002240, 8),
        *[(2048, 935936, 4), (808, 369256, 1)],
    ]
    assert order[:6] == [59829, 59831, 59890, 59856, 59920, 59864]
    assert hashlib.sha256(np.array(order, "<i8")).hexdigest()[:16] == "7a8ff48d990d0cdc"
    assert order == reference_order(blocks, 7, 2, 8 << 20)


@pytest.mark.parametrize("seed", range(6))
def test_the_order_is_the_manuals(seed, tmp_path, block_bytes):
    rng, blocks, first = random.Random(seed), [], 0
    block_bytes(smallest := rng.choice([100, 1000]))
    for number in range(rng.randint(1, 3)):
        ids = range(first, first := first + rng.randrange(1, 400))
        table = numbered(ids).append_column("same", pa.array([rng.choice([None, "x" * 40, "y" * 90]) for _ in ids]))
        path = write_table(tmp_path / f"{number}", table, row_group_size=250, max_rows_per_page=rng.choice([5, 60]))
        body, footer = split(path.read_bytes())
        for chunk in (each[3] for group in footer[4] for each in group[1]):
            chunk.pop(rng.choice([12, 13, 16, 16]), None)  # Other writers leave these out.
        path.write_bytes(joined(body, footer))
        blocks += reference_blocks(path.read_bytes(), smallest)
    expected = reference_order(blocks, seed, 1, 9000)
    assert column(ingest.stream(tmp_path).shuffle(seed=seed, buffer="9000B").epoch(1)) == expected
    assert column(ingest.stream(tmp_path).select("id").shuffle(seed=seed, buffer="9000B").epoch(1)) == expected


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_resumes_at_every_step(is_shuffled, folder):
    def build():
        stream = ingest.stream(folder)
        return (stream.shuffle(seed=1, buffer="3000B") if is_shuffled else stream).batch(29)

    assert len(build()) == 11
    assert sorted(row["id"] for batch in check_resumes_at_every_step(build) for row in batch) == list(range(300))


def test_saved_on_3_ranks_then_2_then_5(folder):
    seen, state = [], None
    for world, steps in (3, 4), (2, 6), (5, None):
        for rank in range(world):
            stream = ingest.stream(folder).shuffle(seed=5, buffer="3000B").shard(rank, world).batch(5)
            if state:
                stream.load_state_dict(state)
            seen += column(itertools.islice(stream, steps))
        state = through_json(stream.state_dict())
    assert sorted(seen) == list(range(300))


def test_engines_and_stores_give_the_same_batches(folder, engine, s3):
    def batches(uri, **options):
        stream = ingest.stream(uri, **options)
        return [
            [batch.to_pylist() for batch in each] for each in (stream, stream.shuffle(seed=2, buffer="3000B").batch(32))
        ]

    expected = batches(folder, engine="local", workers=1)
    assert batches(folder, engine=engine, workers=2) == expected
    assert batches(s3.upload(folder, "data"), engine=engine, workers=2, storage_options=s3.options) == expected


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_writing_to_a_batch_leaves_the_next_pass_as_it_was(is_shuffled, tmp_path):
    stream = ingest.stream(write_table(tmp_path / "rows", {"id": range(20_000)}))
    for batch in (stream.shuffle() if is_shuffled else stream).repeat(3).batch(20_000).numpy():
        assert batch["id"].sum() == sum(range(20_000))
        batch["id"][:] = 0


def test_one_sorted_row_group_is_mixed_well(tmp_path):
    """There are 64 blocks of 1 MiB in four windows, and 8 labels. A buffer that moved through the file would hold 2."""
    ids = np.arange(16_384)
    table = {"label": ids // 2048, "text": pa.array([b"x" * 4000] * len(ids))}
    path = write_table(tmp_path / "rows", table, use_dictionary=False, write_batch_size=128, compression="zstd")
    batches = ingest.stream(path).select("label").shuffle(buffer="16MiB").batch(256)
    assert np.mean([len(set(batch["label"].to_pylist())) for batch in batches]) >= 5


@pytest.mark.slow
def test_a_huge_row_group_is_never_decoded_whole(tmp_path):
    """A dictionary makes 2.5 GiB of strings out of a small file, and a single page holds 500 MiB of them."""
    indexes = pa.array(np.arange(100_000, dtype=np.int32) % 3)
    text = pa.DictionaryArray.from_arrays(indexes, [letter * 26_000 for letter in "abc"])
    path = write_table(tmp_path / "rows", {"id": np.arange(100_000), "text": text}, store_schema=False)
    assert split(path.read_bytes())[1][4][0][1][1][3][16][1] > 2**31
    default = pa.default_memory_pool()
    before = default.max_memory()
    for rank in (0, 7):
        batch = next(iter(ingest.stream(path).shuffle(buffer="16MiB").shard(rank, 8).batch(16)))
        assert [each[0] for each in batch["text"].to_pylist()] == ["abc"[n % 3] for n in batch["id"].to_pylist()]
    assert default.max_memory() < max(before + 1, 400 << 20)


def reads(s3):
    requests = [each for each in s3.proxy.requests if each.is_read]
    s3.proxy.reset()
    return len(requests), sum(each.bytes_asked for each in requests)


def test_file_order_fetches_only_the_chosen_columns(tmp_path, s3):
    rng = np.random.default_rng(0)
    table = pa.table({f"c{n}": rng.integers(0, 2**40, 30_000) for n in range(40)})
    path = write_table(tmp_path / "rows.parquet", table, row_group_size=15_000)
    s3.put("rows.parquet", path.read_bytes())
    stream = ingest.stream(s3.url("rows.parquet"), storage_options=s3.options).select("c3", "c30")
    assert stream.to_table() == table.select(["c3", "c30"])
    assert reads(s3)[1] < 1.05 * path.stat().st_size / 20


@pytest.mark.slow
def test_counting_reads_only_footers_and_only_once(tmp_path, s3):
    data = write_table(tmp_path / "rows", {"id": np.random.default_rng(0).integers(0, 2**40, 20_000)}).read_bytes()
    for number in range(20):
        s3.put(f"data/{number}.parquet", data)
    options = {"storage_options": s3.options, "index": tmp_path / "index"}
    assert ingest.stream(s3.url("data"), **options).count() == 400_000
    requests, size = reads(s3)
    assert requests <= 21 and size < 2 * len(data)
    ingest.formats.parquet.footer._footers._clear()
    assert ingest.stream(s3.url("data"), **options).count() == 400_000
    assert reads(s3)[0] <= 1


@pytest.mark.slow
def test_pages_are_scanned_once_and_not_at_all_with_a_page_index(tmp_path, s3, block_bytes):
    block_bytes(8192)
    table, costs = {"id": np.random.default_rng(0).integers(0, 2**62, 16_384)}, []
    for page_index in (False, False, True):
        path = write_table(
            tmp_path / "rows", table, max_rows_per_page=1024, use_dictionary=False, write_page_index=page_index
        )
        s3.put("rows.parquet", path.read_bytes())
        ingest.formats.parquet.page_tables._tables._clear()
        stream = ingest.stream(s3.url("rows.parquet"), storage_options=s3.options, index=tmp_path / "index")
        reads(s3)
        assert sorted(column(stream.shuffle(buffer="32KiB"))) == sorted(table["id"])
        costs.append(round(reads(s3)[1] / path.stat().st_size))
    assert costs == [2, 1, 1]


def test_our_own_files_have_checksums_a_page_index_and_a_page_for_each_block(tmp_path):
    rng = np.random.default_rng(0)
    batch = pa.record_batch({"id": np.arange(400), "blob": [rng.bytes(16_000) for _ in range(400)]})
    ingest.stream(write_table(tmp_path / "first", batch)).to_parquet(tmp_path / "rows.parquet")
    data = (tmp_path / "rows.parquet").read_bytes()
    assert pq.read_metadata(tmp_path / "rows.parquet").row_group(0).column(1).has_offset_index
    assert (
        [values for _, _, values in data_pages(data, 1)]
        == [rows for rows, _ in reference_blocks(data)]
        == [64] * 6 + [16]
    )
    (tmp_path / "rows.parquet").write_bytes(data[:3_000_000] + b"damage" + data[3_000_006:])
    with pytest.raises(ingest.CorruptRecordError, match="checksum"):
        ingest.stream(tmp_path / "rows.parquet").to_table()
