"""Lines of text, and what other files seem to be."""

import gzip
import io
import json
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.streams import column

import ingest

LINES = ["first", "", ' "open, ', "é\ttab", "", "x" * 150, "# last"]


@pytest.mark.parametrize("size", [2, 5, 64, 1 << 20])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines(save, block_bytes, size, end):
    block_bytes(size)
    text = end.join(LINES)
    stream = ingest.stream(save("\ufeff" + text, "", gzip.compress((text + end).encode())), format="text")
    assert column(stream, "line") == LINES * 2
    assert sorted(column(stream.shuffle(), "line")) == sorted(LINES * 2)


def test_a_return_inside_a_line_is_text(save):
    assert column(ingest.stream(save("a\rb\nc\n"), format="text"), "line") == ["a\rb", "c"]


def test_a_line_that_is_not_utf8(save):
    folder = save(b"a\ncaf\xe9\nb\n")
    with pytest.raises(ingest.DataError, match=r"line 2: .*UTF-8"):
        list(ingest.stream(folder, format="text"))
    assert column(ingest.stream(folder, format="text", on_error="skip"), "line") == ["a", "b"]
    assert column(ingest.stream(folder, {"raw": "binary"}, format="text"), "raw") == [b"a", b"caf\xe9", b"b"]


def zipped(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, "a,b\n1,2\n")
    return data.getvalue()


def parquet():
    pq.write_table(pa.table({"a": [1]}), data := io.BytesIO())
    return data.getvalue()


OTHERS = {
    "Parquet": gzip.compress(parquet()),
    "a zip archive": gzip.compress(zipped("table.csv")),
    "Excel workbook": zipped("[Content_Types].xml"),
    "PNG image": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "JPEG image": b"\xff\xd8\xff\xe0\0\x10JFIF\0",
    "compressed twice": gzip.compress(gzip.compress(b"a,b\n")),
    "JSON lines": gzip.compress(b'{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n'),
    "JSON, not": b'[\n  {"a": 1,\n   "b": 2}\n]\n',
    "HTML": b"<!DOCTYPE html>\n<p>Not found, sorry</p>",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
    "binary data": random.Random(0).randbytes(5000),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_other_files_are_named(save, kind):
    with pytest.raises(ingest.DataError, match=rf"part-0\.csv: .*{kind}"):
        ingest.stream(save(OTHERS[kind]))


@pytest.mark.parametrize("name", ["PAR1", "BMI", "BZh1", "x^2", "[id]", "{a}", "80s"])
def test_names_that_start_like_other_files(read, name):
    assert read(f"{name},b\n1,2\n") == {name: [1], "b": [2]}


def test_an_empty_file_has_no_rows(save):
    assert ingest.stream(save("", "\n")).to_table().num_rows == 0
    assert ingest.stream(save(""), {"a": "int8"}, format="csv").to_table().to_pydict() == {"a": []}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_lines_in_another_encoding(save, block_bytes, encoding):
    block_bytes(16)
    data = "\r\n".join(LINES).encode(encoding)
    folder = save(data, gzip.compress(data))
    with pytest.raises(ingest.DataError, match=rf'format=ingest.Text\(encoding="{encoding}"\)'):
        list(ingest.stream(folder, format="text"))
    stream = ingest.stream(folder, format=ingest.Text(encoding=encoding))
    assert column(stream, "line") == LINES * 2
    assert sorted(column(stream.shuffle(), "line")) == sorted(LINES * 2)


def test_the_state_of_text_knows_its_encoding(save):
    folder = save("a\n")
    state = ingest.stream(folder, format="text").state_dict()
    ingest.stream(folder, format=ingest.Text(encoding="UTF8")).load_state_dict(state)
    with pytest.raises(ingest.StateError):
        ingest.stream(folder, format=ingest.Text(encoding="latin-1")).load_state_dict(state)
    with pytest.raises(ingest.UsageError, match="not an encoding"):
        ingest.Text(encoding="ansi-2")


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("end", ["\n", "\r\n\r\n"])
def test_the_lines_that_the_refusal_of_json_lines_shows_read_it(save, shards, end):
    records = [{"id": 1, "text": "é", "tags": ["a"]}, {"id": 2, "text": None, "tags": []}]
    folder = save(*[end.join(map(json.dumps, records)) + end] * shards, suffix=".jsonl")
    (folder / "README_en.txt").write_text("Rows\n")
    with pytest.raises(ingest.DataError, match="JSON lines") as caught:
        ingest.stream(folder)
    _, *lines = str(caught.value).splitlines()
    assert len(lines) == 2
    exec("\n".join(map(str.strip, lines)), names := {})
    assert names["rows"].to_table().to_pylist() == records * shards
