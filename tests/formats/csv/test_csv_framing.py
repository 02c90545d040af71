"""Rows are the same wherever blocks split, and a bad row costs only itself."""

import csv
import gzip
import io
import os
import pickle
import random

import pytest
from support.streams import column, rows

import ingest

PIECES = ["a", "7", " ", ",", ";", "\t", '"', '""', "\n", "\r\n", "\r", "\\", "é", "語", "#", "x" * 70]


def written(table, **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows(table)
    return text.getvalue()


@pytest.mark.parametrize("seed", range(30))
def test_tables_from_the_csv_module_come_back(save, block_bytes, seed):
    rng = random.Random(seed)
    names = ["id", *(f"text{n}" for n in range(rng.choice([1, 2, 5, 30])))]
    table = [
        [str(row), *("".join(rng.choices(PIECES, k=rng.choice([0, 1, 2, 6]))) for _ in names[1:])]
        for row in range(2000 // len(names) // 5)
    ]
    delimiter, escape = rng.choice(",;\t|"), "\\" if seed % 4 == 3 else None
    dialect = {"delimiter": delimiter, "escapechar": escape, "doublequote": escape is None}
    dialect["quoting"] = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    cut = rng.randrange(len(table))
    files = [written([names, *part], **dialect).encode() for part in (table[:cut], table[cut:])]
    folder = save(files[0], gzip.compress(files[1]) if seed % 3 == 0 else files[1].removesuffix(b"\r\n"))
    expected = [dict(zip(names, row, strict=True)) for row in table]
    for size in (rng.randint(16, 60), rng.randint(61, 700), 1 << 20):
        block_bytes(size)
        options = ingest.Csv(escape=escape) if escape else None
        stream = ingest.stream(folder, dict.fromkeys(names, "string"), format=options, workers=rng.randint(1, 3))
        assert rows(stream) == expected
        assert sorted(rows(stream.shuffle(seed=seed)), key=lambda row: int(row["id"])) == expected


@pytest.mark.parametrize("size", [3, 7, 16, 33, 1 << 20])
@pytest.mark.parametrize(("line", "value"), [('1,"x\n2,y"\n', "x\n2,y"), ('1,5" pipe\n', '5" pipe')])
def test_cells_that_look_like_rows(save, block_bytes, size, line, value):
    block_bytes(size)
    stream = ingest.stream(save("n,text\n" + line * 60), workers=3)
    assert rows(stream) == rows(stream.shuffle()) == [{"n": 1, "text": value}] * 60


BAD_ROWS = {
    '20,"never closed\n': "quote",
    '20,"closed" early\n': "quote=None",
    "20\n": "1 cell, not 2",
    "20,a,b\n": "3 cells, not 2",
    "20,caf\xe9\n": "encoding=",
    "id,text\n": "repeats the header",
    f"20,{'y' * 300}\n": "Limits.row_bytes",
}


@pytest.mark.parametrize("size", [16, 100, 1 << 20])
@pytest.mark.parametrize("others", ["{},plain\r\n", '{},"two\nlines"\n'])
@pytest.mark.parametrize("bad", BAD_ROWS, ids=range(len(BAD_ROWS)))
def test_a_bad_row_is_named_and_costs_only_itself(save, block_bytes, size, others, bad):
    block_bytes(size)
    text = "id,text\n" + "".join(bad if n == 20 else others.format(n) for n in range(40))
    folder, line, limits = save(text.encode("latin-1")), 2 + 20 * others.count("\n"), ingest.Limits(row_bytes=200)
    with pytest.raises(ingest.DataError, match=rf"part-0\.csv, line {line}\b.*{BAD_ROWS[bad]}"):
        list(ingest.stream(folder, limits=limits))
    for order in (lambda stream: stream, lambda stream: stream.shuffle()):
        stream = order(ingest.stream(folder, on_error="skip", limits=limits))
        assert sorted(column(stream)) == [n for n in range(40) if n != 20]
        assert [each.line for each in stream.stats.skipped] == [line]


@pytest.mark.parametrize("size", [50, 1 << 20])
def test_an_endless_line_never_passes_for_a_row(save, block_bytes, size):
    block_bytes(size)
    for length in range(395, 410):
        folder = save("first\n" + "y" * length + "\nlast\n")
        stream = ingest.stream(folder, format="text", on_error="skip", limits=ingest.Limits(row_bytes=100))
        assert column(stream, "line") == sorted(column(stream.shuffle(), "line")) == ["first", "last"]


@pytest.mark.parametrize("kept", [12, 20, 60, -4])
def test_a_cut_gzip_is_never_a_short_read(save, kept):
    whole = gzip.compress(("id,text\n" + "".join(f"{n},row {n}\n" for n in range(200))).encode())
    with pytest.raises(ingest.CorruptRecordError, match="cut short"):
        list(ingest.stream(save(whole[:kept]), format="csv"))


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16", "utf-16-be", "utf-8-sig"])
def test_encodings(save, block_bytes, encoding):
    block_bytes(64)
    text = "id;größe\r\n" + "".join(f"{n};café {n}\r\n" for n in range(50))
    stream = ingest.stream(save(text.encode(encoding)), format=ingest.Csv(encoding=encoding))
    assert rows(stream) == [{"id": n, "größe": f"café {n}"} for n in range(50)]
    assert sorted(column(stream.shuffle())) == list(range(50))


def test_a_state_holds_the_framing_but_not_the_place(save):
    text = "id,text\n1,a\n2,b\n"
    state = ingest.stream(save(text)).shuffle().state_dict()
    ingest.stream(save(text), format=ingest.Csv(delimiter=",", header=True)).shuffle().load_state_dict(state)
    with pytest.raises(ingest.StateError):
        ingest.stream(save(text), format=ingest.Csv(header=False)).shuffle().load_state_dict(state)


def test_the_index_tells_options_apart(save):
    folder = save("a,b\n1.5,x\n,\n2.5,y\n")
    counts = [
        ingest.stream(folder, format=ingest.Csv(**options)).count()
        for options in ({}, {"header": False}, {"skip_blank_rows": False}, {"comment": "1"})
    ]
    assert counts == [2, 4, 3, 1]
    assert ingest.stream(folder).schema["a"].dtype == "float64"
    assert ingest.stream(folder, format=ingest.Csv(null_values=["1.5", "2.5"])).schema["a"].dtype == "null"


def test_options_survive_pickling_and_show_themselves():
    options = ingest.Csv(delimiter="\\t", names=["a"], null_values=-999)
    assert pickle.loads(pickle.dumps(options)) == options
    assert repr(options) == "Csv(delimiter='\\t', names=('a',), null_values=('-999',))"


def test_an_unclosed_quote_is_found_without_reading_on(save, block_bytes, monkeypatch):
    block_bytes(4096)
    folder = save('id,text\n0,"open\n' + "1,more\n" * 3_000_000)
    counts, preadv = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *arguments: counts.append(count := preadv(*arguments)) or count)
    stream = ingest.stream(folder, {"id": "int64"}, limits=ingest.Limits(row_bytes=1000), workers=1)
    with pytest.raises(ingest.CorruptRecordError, match=r"line 2: a quote"):
        next(iter(stream))
    assert 0 < sum(counts) < 3_000_000
