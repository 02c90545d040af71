import datetime
import random
import struct

import numpy as np
import pyarrow as pa
import pytest
from support.records import blobs, entry, example, field, floats, ints, varint, write
from support.streams import column

import ingest
from ingest import Fixed, Ragged, Steps


@pytest.fixture
def read(tmp_path):
    """The values of `x` in some records."""

    def read(feature, *records):
        batches = list(ingest.stream(write(tmp_path / "data", records), feature and {"x": feature}))
        for batch in batches:
            batch.validate(full=True)
        return column(batches, "x")

    return read


ABSENT = [example(y=ints(1)), example(x=b""), field(1, field(1, field(1, b"x"))), b""]


@pytest.mark.parametrize("record", ABSENT)
def test_absent_features(read, record):
    assert read(Ragged("int64"), record) == read(Fixed("int64", nullable=True), record) == [None]
    assert read(Fixed("int64", default=7), record) == [7]
    assert read(Fixed("int64", 2, nullable=True), example(x=ints(1, 2)), record) == [[1, 2], None]
    with pytest.raises(ingest.SchemaError, match=r"data, offset 0, feature 'x': it is absent; pass .*default="):
        read("int64", record)


@pytest.mark.parametrize(
    ("feature", "value"),
    [
        (Fixed("float32", default=0), 0.0),
        (Fixed("float64", default=0.1), 0.1),
        (Fixed("uint64", default=2**64 - 1), 2**64 - 1),
        (Fixed("bool", default=True), True),
        (Fixed("string", default="é"), "é"),
        (Fixed("binary", default=""), b""),
        (Fixed("string", (2, 1), default=["a", "bc"]), [["a"], ["bc"]]),
        (Fixed("int32", (2, 2), default=np.array([[1, 2], [3, -4]])), [1, 2, 3, -4]),
        (Fixed("float64", 3, default=0.1), [0.1] * 3),
        (Fixed("date32", default="2020-02-03"), datetime.date(2020, 2, 3)),
    ],
)
def test_defaults(read, feature, value):
    assert read(feature, b"", b"") == [value, value]


def test_an_empty_list_is_not_absent(read):
    for empty in ints(), field(3, b""):
        assert read(Ragged("int64"), example(x=empty)) == [[]]
        with pytest.raises(ingest.SchemaError, match=r"0 values, not 1.*Ragged"):
            read(Fixed("int64", default=1), example(x=empty))


@pytest.mark.parametrize(
    ("feature", "value", "message"),
    [
        ("int64", floats(1), 'holds float values, not int64; read it as "float32"'),
        ("float32", ints(1), "holds int64 values"),
        (Ragged("int64"), blobs(), "holds bytes values"),
        ("int64", ints(1, 2), "2 values, not 1"),
        (Fixed("float32", (2, 2)), floats(1, 2, 3), "3 values, not 4"),
        ("int32", ints(2**31), "2147483648 does not fit int32"),
        ("uint8", ints(256), "256 does not fit"),
        ("uint64", ints(-1), "-1 does not fit"),
        ("bool", ints(2), "2 does not fit"),
        ("float16", floats(70_000), "70000.0 does not fit"),
        ("string", blobs(b"\xff"), 'not UTF-8 text; read it as "binary"'),
        (Steps("int64"), ints(1), "without Steps"),
    ],
)
def test_nothing_is_padded_cut_or_converted(read, feature, value, message):
    with pytest.raises(ingest.SchemaError, match=message):
        read(feature, example(x=value))


def test_narrow_types_hold_their_whole_range(read):
    assert read("int8", example(x=ints(-128)), example(x=ints(127))) == [-128, 127]
    assert read(Ragged("bool"), example(x=ints(1, 0, 1))) == [[True, False, True]]
    assert read(Ragged("float16"), example(x=floats(65_504, float("-inf")))) == [[65_504, float("-inf")]]


def test_packed_and_unpacked_values(read):
    mixed = b"\x08\x01" + field(1, varint(2) + varint(300)) + field(1, b"\x04") + b"\x08" + varint(-5)
    assert read(Ragged("int64"), example(x=field(3, mixed))) == [[1, 2, 300, 4, -5]]
    mixed = b"\x0d" + struct.pack("<f", 1) + field(1, struct.pack("<2f", 2, 3)) + b"\x0d" + struct.pack("<f", 4)
    assert read(Fixed("float32", 4), example(x=field(2, mixed))) == [[1, 2, 3, 4]]


@pytest.mark.parametrize("feature", ["int64", None])
def test_the_last_wins_and_only_it_is_checked(read, feature):
    twice = field(1, entry("x", blobs(b"a", b"b")) + entry("x", ints(1)))
    joined = example(x=floats(9)) + example(x=ints(2))
    assert read(feature, twice, joined, example(x=floats(9, 9) + ints(3))) == [1, 2, 3]


@pytest.mark.parametrize("feature", ["int64", None])
def test_order_and_unknown_fields_do_not_matter(read, feature):
    extra = b"\x78\x01" + field(9, b"\xff")
    value = extra + field(3, extra + field(1, b"\x05") + extra) + extra
    features = extra + field(1, extra + field(2, value) + extra + field(1, b"x")) + entry("a", ints(1))
    assert read(feature, extra + field(1, features) + field(2, b"\xff"), extra + example(x=ints(6))) == [5, 6]


@pytest.mark.parametrize(
    "record",
    [
        example(x=field(2, field(1, bytes(5)))),
        example(x=ints(1))[:-1],
        example(x=field(3, field(1, b"\x80" * 11 + b"\1"))),
    ],
)
@pytest.mark.parametrize("feature", [Ragged("int64"), Ragged("float32"), None])
def test_malformed_messages(read, record, feature):
    with pytest.raises(ingest.DataError, match="offset 16"):
        read(feature, b"", record)


def test_large_ints_in_a_feature_list(read):
    record = example(lists={"x": [ints(-1), ints(2**63 - 1), ints(2**40 + 5)]})
    assert read(Steps("int64"), record) == read(None, record) == [[-1, 2**63 - 1, 2**40 + 5]]
    with pytest.raises(ingest.SchemaError, match="does not fit int32"):
        read(Steps("int32"), record)
    with pytest.raises(ingest.SchemaError, match=r"feature list; pass Steps\(Ragged\('int64'\)\)"):
        read(Ragged("int64"), record)


def test_steps_that_are_absent_or_empty(read):
    records = example(lists={"x": [ints(1, 2), b""]}), example(lists={"x": []}), b""
    assert read(Steps(Fixed("int64", 2, default=0)), *records) == [[[1, 2], [0, 0]], [], None]
    assert read(None, *records) == [[[1, 2], None], [], None]


def test_trailing_nul_bytes_are_kept(read):
    assert read(None, example(x=blobs(b"a\0", b"b\0"))) == [[b"a\0", b"b\0"]]


@pytest.mark.parametrize("files", [1, 3])
def test_one_schema_for_all_files(tmp_path, files):
    records = [example(x=ints(1), none=b""), example(x=ints(1, 2)), example(x=ints(), late=blobs("é".encode()))]
    for number in range(files):
        write(tmp_path / str(number), records[number::files])
    stream = ingest.stream(tmp_path)
    expected = pa.schema({"late": pa.string(), "none": pa.null(), "x": pa.list_(pa.int64())})
    assert [batch.schema for batch in stream.batch(1)] == [expected] * 3
    assert stream.to_table().to_pydict() == {"late": [None, None, "é"], "none": [None] * 3, "x": [[1], [1, 2], []]}


def test_kinds_that_differ_between_files(tmp_path):
    write(tmp_path / "first", [example(x=ints(1))])
    write(tmp_path / "second", [b"", example(x=floats(1))])
    with pytest.raises(ingest.SchemaError, match=r"first, offset 0, feature 'x'.*int64.*float.*second at offset 16"):
        list(ingest.stream(tmp_path, on_error="skip"))


def test_a_sequence_example_gives_context_and_lists_even_of_one_name(tmp_path):
    record = example(x=ints(1), lists={"x": [floats(2), floats(3)], "y": [blobs(b"a", b"b")]})
    stream = ingest.stream(write(tmp_path / "a", [record]))
    assert stream.to_table().to_pylist() == [{"x": 1, "x_steps": [2, 3], "y": [["a", "b"]]}]
    assert ingest.Schema.from_yaml(stream.schema.to_yaml()) == stream.schema


NESTED = field(1, example(x=ints(1))) * 2 + field(2, example(y=blobs(b"query")))


@pytest.mark.parametrize("record", [NESTED, b"abc", b"hello world", b"\x09" + bytes(8) + b"\x10\x05"])
@pytest.mark.parametrize("schema", [None, {"x": Ragged("int64")}])
def test_other_payloads_are_not_read_as_examples(tmp_path, record, schema):
    path = write(tmp_path / "a", [record] * 3)
    with pytest.raises(ingest.DataError, match=r'format="records".*Proto'):
        list(ingest.stream(path, schema))
    assert column(ingest.stream(path, format="records"), "record") == [record] * 3


def test_examples_with_no_features_are_rows(tmp_path):
    assert [batch.num_rows for batch in ingest.stream(write(tmp_path / "a", [b"", example()] * 2)).batch(3)] == [3, 1]


def test_long_lists_of_varints_of_any_sizes(tmp_path):
    """Runs of short varints are decoded four at a time, up to the first long one and the last few."""
    draw = random.Random(0)
    lists = [
        [draw.getrandbits(draw.choice(bits)) for _ in range(length)]
        for bits in ([7], [21], [1, 7, 8, 14, 15, 21], [7, 14, 21] * 20 + [22, 63])
        for length in range(100)
    ]
    source = write(tmp_path / "lists", [example(tokens=ints(*each)) for each in lists])
    assert ingest.stream(source, {"tokens": ingest.Ragged("int64")}).to_table()["tokens"].to_pylist() == lists
