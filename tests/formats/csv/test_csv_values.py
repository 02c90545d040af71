"""Inference keeps what is written, and values are exact."""

import datetime as dt
import decimal
import math
import random
import struct
from fractions import Fraction

import numpy as np
import pytest

import ingest
import ingest.sources.inference


def file_of(cells):
    return "n,x\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    "cells",
    [["007", "1"], ["12e45678", "1"], ["0x1F", "1"], ["1", "99999999999999999999"], ["-1", "18446744073709551615"],
     ["9007199254740993", "0.5"], ["null", "NA", "x", ""], ["NA", "NA"], ["Nan", "inf"], ["+4912345678", "1"],
     ["1e400", "1"], ["1e-400", "1"], ["00.5", "1"], ["true", "1"], ["yes", "no"], ["12:30", "1:05"], ["1_000", "1"],
     ["2024-02-30", "2024-01-01"], ["2024-01-01 10:00", "2024-01-01 10:00Z"], ["1.2.3", "2024.1.5"],
     ["555 123 456", "555 000 111"], ["192.168.100.200", "10.100.200.123"]],
    ids=str,
)  # fmt: skip
def test_kept_as_written(read, cells):
    assert read(file_of(cells), header=True)["x"] == cells


UTC = dt.UTC
DAY = dt.date(2024, 1, 31)


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["-9223372036854775808", " 9223372036854775807 ", "+5", ""], "int64", [-(2**63), 2**63 - 1, 5, None]),
        (["18446744073709551615", "0"], "uint64", [2**64 - 1, 0]),
        (["1", ".5", "2.", "1E3", "-inf", "NA", "null"], "double", [1, 0.5, 2, 1000, -math.inf, None, None]),
        (["TRUE", "false", "#N/A"], "bool", [True, False, None]),
        (["", ""], "null", [None, None]),
        (["2024-01-31", "2024/1/31", "31.01.2024", "31-Jan-2024", "January 31, 2024"], "date32[day]", [DAY] * 5),
        (["01/02/2024", "31/01/2024"], "date32[day]", [dt.date(2024, 2, 1), DAY]),
        (["1/2/2024", "1/31/2024"], "date32[day]", [dt.date(2024, 1, 2), DAY]),
        (["2024-01-31", "1/31/2024 12:05 AM"], "timestamp[us]", [dt.datetime(2024, 1, 31, 0, m) for m in (0, 5)]),
        (["2024-01-31T05:30:00.5+05:30"], "timestamp[us, tz=UTC]", [dt.datetime(2024, 1, 31, 0, 0, 0, 500000, UTC)]),
        (["13:05:09", "1:05 pm"], "time64[us]", [dt.time(13, 5, 9), dt.time(13, 5)]),
    ],
)
def test_inferred_types(table, cells, dtype, values):
    found = table(file_of(cells))["x"]
    assert (str(found.type), found.to_pylist()) == (dtype, values)


def test_nanoseconds_are_kept(table):
    assert table(file_of(["1970-01-01 00:00:01.000000002"]))["x"].cast("int64").to_pylist() == [1_000_000_002]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n,x\n1,01/02/2024\n", "day_first="),
        ("n,x\n1,13/02/2024\n2,02/13/2024\n", "day_first="),
        ('n,x\n1,"1,234"\n', "thousands="),
        ('n,x\n1,"1,2"\n2,"3,4"\n', "decimal="),
        ("n;x\n1;1.234\n2;12\n", "decimal="),
        ("n\tx\n1\t8,20\n2\t3\n3\t27\n", "decimal="),
        ("n,x\n1,1/5/24\n2,12/31/24\n", "no century"),
        ("n,x\n1,?\n2,?\n3,7\n", "null_values="),
        ("n,x\n1,$1.50\n2,$20\n", "unit"),
        ("n,x\n1,1\n2,2\n3,3\n4,#DIV/0!\n", "null_values="),
    ],
)
def test_doubtful_values_stay_text_with_a_warning(table, text, message):
    with pytest.warns(ingest.IngestWarning, match=f"column 'x'.*{message}"):
        assert table(text)["x"].type == "string"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("code,x\n192.168.100.200,1.250\n", "192.168.100.200"),
        ("code;x\n192.168.100.200;1,25\n", "192.168.100.200"),
        ("code;x\n1.300.000.000;1,25\n", 1_300_000_000),
    ],
)
def test_points_in_a_code_are_not_thousands(read, text, code):
    assert read(text) == {"code": [code], "x": [1.25]}


def test_an_id_with_points_does_not_make_thousands_of_fractions(read):
    with pytest.warns(ingest.IngestWarning, match="column 'id'"):
        assert read("id,x\n12.345.678,1.250\n") == {"id": ["12.345.678"], "x": [1.25]}


def test_one_type_holds_all_files(table):
    found = table("a,b\n" + "1,\n" * 100_000 + "1.5,\n", "a,b\n2,7\n")
    assert found.slice(99_999).to_pydict() == {"a": [1.0, 1.5, 2.0], "b": [None, None, 7]}


@pytest.mark.parametrize("late", ["1.5", "007"])
def test_what_contradicts_a_sample_is_never_skipped(save, block_bytes, monkeypatch, late):
    block_bytes(64)
    monkeypatch.setattr(ingest.sources.inference, "READ_ALL_UP_TO", 0)
    folder = save("a,b\n" + "1,2\n" * 110 + f"{late},2\n" + "1,2\n" * 20_000)
    with pytest.raises(ingest.SchemaError, match=rf"line 112, column 'a': '{late}' is not int64.*schema="):
        list(ingest.stream(folder, on_error="skip"))


def nearest_float32(text):
    exact, near = Fraction(text), np.float32(float(text))
    around = [near, np.nextafter(near, np.float32(np.inf)), np.nextafter(near, np.float32(-np.inf))]
    return min(around, key=lambda each: (abs(Fraction(float(each)) - exact), int(each.view(np.uint32)) & 1))


def test_floats_are_correctly_rounded(table):
    rng, cells = random.Random(0), ["0", "-0.0", "1e-50", "0." + "3" * 900, "16777217", "16777217." + "0" * 900 + "1"]
    for _ in range(1500):
        low = np.float32(rng.uniform(-1, 1) * 10 ** rng.randint(-4, 9))
        halfway = (float(low) + float(np.nextafter(low, np.float32(np.inf)))) / 2
        cells += [f"{halfway:.{rng.randint(14, 18)}g}", f"{low:.{rng.randint(0, 9)}f}", repr(rng.gauss(0, 1))]
    found = table(file_of(cells), schema={"x": "float64", "y": ingest.Fixed("float32", key="x")})
    assert found["x"].to_numpy().tobytes() == struct.pack(f"{len(cells)}d", *map(float, cells))
    assert found["y"].to_pylist() == [float(nearest_float32(cell)) for cell in cells]


def test_dates_agree_with_python(table):
    rng = random.Random(0)
    moments = [dt.datetime.min + dt.timedelta(microseconds=rng.randrange(315_537_897_600 * 10**6)) for _ in range(2000)]
    assert table(file_of(map(str, moments)))["x"].to_pylist() == moments


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"])
def test_integers_fit_or_fail(save, dtype):
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    cells = [least, most, least - 1, most + 1, "7.0", "7.5", "1e2", "012", "1-", "-", "1 2"]
    stream = ingest.stream(save(file_of(cells)), {"x": dtype}, on_error="skip")
    assert stream.to_table()["x"].to_pylist() == [least, most, 7, 100, 12]
    assert [each.line for each in stream.stats.skipped] == [4, 5, 7, 10, 11, 12]


@pytest.mark.parametrize(
    ("dtype", "good", "value", "bad"),
    [
        ("bool", "Y", True, "2"),
        ("float16", "0.5", 0.5, "65520"),
        ("float32", "3e38", float(np.float32(3e38)), "4e38"),
        ("decimal(5, 2)", "-123.40", decimal.Decimal("-123.4"), "1.234"),
        ("date64", "2024-01-31 00:00:00", DAY, "2024-01-31 00:00:01"),
        ("timestamp[s]", "2024-01-31", dt.datetime(2024, 1, 31), "2024-01-31 00:00:00.5"),
        ("timestamp[ms]", "2024-01-31", dt.datetime(2024, 1, 31), "2024-01-31 00:00Z"),
        ("time32[s]", "12:30", dt.time(12, 30), "25:00"),
    ],
)
def test_given_types(read, dtype, good, value, bad):
    assert read(file_of([good, ""]), schema={"x": ingest.Fixed(dtype, default=value)}) == {"x": [value, value]}
    with pytest.raises(ingest.SchemaError, match=f"line 2, column 'x': '{bad}' is not"):
        read(file_of([bad]), schema={"x": dtype})


@pytest.mark.parametrize(
    ("feature", "cell", "message"),
    [
        ("int64", "", "empty.*default="),
        ("int64", "1.5", "float64"),
        (ingest.Fixed("float32", default=0), "oops", "'oops'.*null_values="),
        (ingest.Fixed("float32", default=0), "NA", "'NA'.*null_values="),
        ("float32", "1,5", "decimal="),
        ("date32", "01/02/2024", "day_first="),
    ],
)
def test_a_bad_cell_names_the_option(read, feature, cell, message):
    with pytest.raises(ingest.SchemaError, match=rf"part-0\.csv, line 2, column 'x': .*{message}"):
        read(file_of([cell]), schema={"x": feature})


@pytest.mark.parametrize("read_all_up_to", [0, 1 << 30])
def test_a_schema_from_the_index_repeats_its_warnings(tmp_path, monkeypatch, read_all_up_to):
    monkeypatch.setattr(ingest.sources.inference, "READ_ALL_UP_TO", read_all_up_to)
    path, index = tmp_path / "table.csv", tmp_path / "index"
    path.write_text('n,"Tag\nfür",price\n1,01/02/2024,€5\n', encoding="utf-8")

    def run():
        with pytest.warns(ingest.IngestWarning) as caught:
            table = ingest.stream(path, index=index).to_table()
        [entry] = index.glob("_schemas/*")
        return table, [str(each.message) for each in caught], entry.stat().st_ino

    first = run()
    dates, prices = first[1]
    assert "day_first=" in dates and "'€5' holds a unit" in prices
    assert run() == first
