"""With no index, inference, the survey and a small first epoch share one read."""

import random

import numpy as np
import pytest
from support.counting import bytes_fetched, bytes_read, needs_io_counts, size_of
from support.records import COMPRESSORS, blobs, example, framed, ints, write_numbered
from support.streams import column

import ingest
from ingest.formats.rows import Pieces
from ingest.sources.extents import Extent

pytestmark = needs_io_counts
ROWS, FILES = 3000, 2


def content(format, ids):
    texts = [random.Random(each).randbytes(2000).hex() for each in ids]
    if format == "csv":
        return "".join(["id,text\n", *(f"{n},x{text}\n" for n, text in zip(ids, texts, strict=True))]).encode()
    return framed(example(id=ints(n), text=blobs(text.encode())) for n, text in zip(ids, texts, strict=True))


@pytest.fixture(scope="module", params=[(f, c) for f in ("tfrecord", "csv") for c in (None, "gzip")], ids=str)
def data(request, tmp_path_factory):
    """24 MB, once inflated."""
    (format, compression), folder = request.param, tmp_path_factory.mktemp("data")
    for number in range(FILES):
        ids = range(number * ROWS, (number + 1) * ROWS)
        (folder / f"part-{number}").write_bytes(COMPRESSORS[compression](content(format, ids)))
    list(ingest.stream(folder, index=tmp_path_factory.mktemp("index")).batch(9).take(1))  # Imports are reads too.
    return folder


def first_epoch(uri, buffer, **options):
    stream = ingest.stream(uri, **options).shuffle(buffer=buffer).batch(100)
    assert sorted(column(list(stream))) == list(range(FILES * ROWS))  # `list` asks for the length first.
    return stream


@pytest.mark.parametrize(("buffer", "most"), [("256MiB", 1.2), ("20MiB", 1.2), ("8MiB", 2.1)])
def test_a_first_epoch_reads_little_more_than_it_must(data, buffer, most):
    streams = []
    assert 1 <= bytes_read(lambda: streams.append(first_epoch(data, buffer))) / size_of(data) <= most


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_the_heads_of_small_files_are_not_read_again(tmp_path, compression):
    for number in range(200):
        (tmp_path / f"part-{number}").write_bytes(COMPRESSORS[compression](content("tfrecord", range(3))))
    list(ingest.stream(tmp_path / "part-0").shuffle())  # Imports are reads too.
    assert bytes_read(lambda: list(ingest.stream(tmp_path).shuffle())) < 1.1 * size_of(tmp_path)


@pytest.mark.slow
def test_the_same_from_s3(data, s3, engine, tmp_path):
    if engine == "ray" and not (data / "part-0").read_bytes().startswith(b"id,"):
        pytest.skip("a fleet takes seconds to start, and all formats run alike on it")
    url, streams = s3.upload(data, "data"), []
    for buffer, most in ("256MiB", 1.2), ("8MiB", 2.1):
        options = {"storage_options": s3.options, "engine": engine, "workers": 2, "index": tmp_path / buffer}
        fetched = bytes_fetched(s3, lambda: streams.append(first_epoch(url, buffer, **options)))  # noqa: B023
        assert 1 <= fetched / size_of(data) <= most


@pytest.mark.parametrize("buffer", ["100000B", "1MiB"])
@pytest.mark.parametrize(
    "chain",
    [
        lambda rows, buffer: rows.shuffle(buffer=buffer),
        lambda rows, buffer: rows.skip(133).take(700).shuffle(buffer=buffer).repeat(3),
        lambda rows, buffer: rows.shuffle(buffer=buffer).shard(2, 3).batch(7),
    ],
)
def test_the_rows_that_a_survey_keeps_come_in_the_usual_order(tmp_path, block_bytes, chain, buffer):
    block_bytes(256)
    # The compressed files inflate too far to be kept, and the index knows another, so those are loaded as usual.
    data = write_numbered(tmp_path / "data", [300, 0, 200, 5, 9, 300, 100], [None, None, "gzip"], padding=90)
    ingest.stream(data / "part-003", {"id": "int64"}).count()
    first, later = (chain(ingest.stream(data, {"id": "int64"}), buffer) for _ in range(2))
    assert [column(first) for _ in range(3)] == [column(later) for _ in range(3)]


def test_another_node_can_be_lent_some_of_the_rows_that_one_task_kept(tmp_path):
    source = ingest.stream(write_numbered(tmp_path, [3, 0, 4, 2]), {"id": "int64"})._node.source
    kept = Pieces([source.reader.load([Extent(file)], 1).value for file in source.files])
    part = kept.part(np.array([1, 2, 7, 8], np.uint8))
    assert (kept.rows, part.rows) == (9, 4)
    assert column([source.row_decoder(None, None)([part], np.arange(4), None)[0]]) == [1, 2, 7, 8]


def test_a_bad_row_that_a_survey_kept_has_its_line(tmp_path, block_bytes):
    block_bytes(64)
    (tmp_path / "a.csv").write_text("id\n" + "".join("bad\n" if n % 700 == 2 else f"{n}\n" for n in range(2, 4000)))
    stream = ingest.stream(tmp_path / "a.csv", {"id": "int64"}, on_error="skip").shuffle()
    list(stream)
    assert sorted(each.line for each in stream.stats.skipped) == list(range(2, 4000, 700))


def test_inferring_the_schema_surveys_the_files_and_the_other_way_round(data, tmp_path):
    schema = ingest.stream(data, index=tmp_path / "a").schema
    ingest.stream(data, index=tmp_path / "b").count()
    found = []
    assert bytes_read(lambda: found.append(ingest.stream(data, index=tmp_path / "a").count())) < size_of(data) / 5
    assert bytes_read(lambda: found.append(ingest.stream(data, index=tmp_path / "b").schema)) < size_of(data) / 5
    assert found == [FILES * ROWS, schema]
