import struct
import zlib

import numpy as np
import pyarrow as pa
import pytest
from support.decoding import table, tensor_proto, tensors
from support.records import blobs, example, field, floats, varint, write

import ingest
from ingest import Ragged, Raw, Steps, Tensor
from ingest.decode.columns import column_decoder

# TensorFlow's number, and the field that lists the values.
DTYPES = {
    "float16": (19, 13),
    "float32": (1, 5),
    "float64": (2, 6),
    "int8": (6, 7),
    "int16": (5, 7),
    "int32": (3, 7),
    "int64": (9, 10),
    "uint8": (4, 7),
    "uint16": (17, 7),
    "uint32": (22, 16),
    "uint64": (23, 17),
    "bool": (10, 11),
}


def extremes(dtype):
    if dtype == "bool":
        return np.array([[True, False, True], [False, False, True]])
    info = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    return np.array([[info.min, info.max, 0], [1, 2, 3]], dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_raw_of_each_type_and_byte_order(read, dtype):
    array, big = extremes(dtype), np.dtype(dtype).newbyteorder(">")
    column = read([array.tobytes()] * 3, Raw(dtype, (2, 3)))
    assert column.type == pa.fixed_shape_tensor(pa.from_numpy_dtype(array.dtype), (2, 3))
    assert column.to_pylist() == [array.ravel().tolist()] * 3
    for feature in Raw(dtype, (2, 3), byte_order="big"), Raw(big, (2, 3)):
        assert read([array.astype(big).tobytes()] * 3, feature) == column


def test_raw_shapes(read):
    assert read([b"\1\0", None, b"\2\0"], Raw("int16", (), nullable=True)).to_pylist() == [1, None, 2]
    assert read([None, b"\1\2"], Raw("uint8", 2, nullable=True)).to_pylist() == [None, [1, 2]]
    assert read([b"\1\2", b"", None], Raw("uint8", -1, nullable=True)).to_pylist() == [[1, 2], [], None]
    found = tensors(read([b"\1\2", b"\1\2\3\4"], Raw("uint8", (2, None))))
    assert [each.tolist() for each in found] == [[[1], [2]], [[1, 2], [3, 4]]]
    assert read([b"\0\2"], Raw("bool", 2)).to_pylist() == [[False, True]]


def test_raw_shares_the_parsed_bytes():
    stored = pa.array([b"abcd", b"efgh"], pa.large_binary())
    column, _ = column_decoder(Raw("int16", (2,)), ingest.Limits())(stored, None)
    assert column.storage.values.buffers()[1].address == stored.buffers()[2].address


def test_raw_of_the_wrong_size(refusal):
    assert refusal(b"abcd", b"abc", Raw("int16", 2)) == "it holds 3 bytes, but int16 of shape (2,) takes 4"
    assert "holds 0 bytes" in refusal(b"abcd", b"", Raw("int16", 2))
    assert "a multiple of 4" in refusal(b"abcd", b"abcdef", Raw("int16", (-1, 2)))
    assert "Image()" in refusal(b"abcd", b"\x89PNG\r\n", Raw("uint8", 4))
    assert "item 1" in refusal([b"ab"], [b"ab", b"c"], Ragged(Raw("uint8", 2)))


def test_raw_behind_zlib(read, refusal):
    good, feature = zlib.compress(b"\1\2\3"), Raw("uint8", 3, compression="zlib")
    assert read([good], feature).to_pylist() == [[1, 2, 3]]
    assert "not valid zlib" in refusal(good, b"\1\2\3", feature)
    assert "cut short" in refusal(good, good[:-3], feature)
    assert "holds 2 bytes" in refusal(good, zlib.compress(b"ab"), feature)
    assert "inflates to more" in refusal(good, zlib.compress(bytes(10**6)), feature)
    any_length, limits = Raw("uint8", -1, compression="zlib"), ingest.Limits(record_bytes=5000)
    assert "inflates to more" in refusal(good, zlib.compress(bytes(10**6)), any_length, limits=limits)


@pytest.mark.parametrize("dtype", DTYPES)
def test_tensors_in_each_wire_form(read, dtype):
    array, (number, listed) = extremes(dtype), DTYPES[dtype]
    if dtype in ("float32", "float64"):
        items, wire_type = [value.tobytes() for value in array.ravel()], 5 if dtype == "float32" else 1
    else:
        items, wire_type = [varint(int(v)) for v in (array.view("uint16") if "float" in dtype else array).ravel()], 0
    unpacked = [varint(listed << 3 | wire_type) + item for item in items]
    forms = [
        field(4, array.tobytes()),
        field(listed, b"".join(items)),
        b"".join(unpacked),
        field(listed, b"".join(items[:2])) + field(99, b"unknown") + b"".join(unpacked[2:]),
        field(listed, b"".join(items[:2])),
        b"",
    ]
    values = array.ravel().tolist()
    found = read([tensor_proto(number, (2, 3), form) for form in forms], Tensor(dtype, (2, 3)))
    assert found.to_pylist() == [values] * 4 + [values[:1] + values[1:2] * 5, [0] * 6]


def test_string_tensors(read, refusal):
    listed = tensor_proto(7, (2,), field(8, b"a\0") + field(8, b"\xff"))
    content, repeated = tensor_proto(7, (2,), field(4, b"\1\2abc")), tensor_proto(7, (2,), field(8, "é".encode()))
    expected = [[b"a\0", b"\xff"], [b"a", b"bc"], None, ["é".encode()] * 2]
    for shape in (2,), (None,):
        assert read([listed, content, None, repeated], Tensor("binary", shape, nullable=True)).to_pylist() == expected
        assert "not UTF-8" in refusal(repeated, listed, Tensor("string", shape))
        assert "do not match" in refusal(listed, tensor_proto(7, (2,), field(4, b"\1\1abc")), Tensor("binary", shape))
    assert read([tensor_proto(7, (), field(8, b"hi"))], Tensor("string", ())).to_pylist() == ["hi"]
    assert read([tensor_proto(7, (1, 2), field(8, b"x"))], Tensor("string", (1, 2))).to_pylist() == [[["x", "x"]]]


def test_tensors_whose_shapes_vary(read):
    arrays = [np.arange(rows * 2, dtype=np.int32).reshape(rows, 2) for rows in (3, 0, 1)]
    values = [tensor_proto(3, each.shape, field(4, each.tobytes())) for each in arrays]
    for shape in (None, 2), (-1, -1):
        found = tensors(read([*values, None], Tensor("int32", shape, nullable=True)))
        assert all(map(np.array_equal, found, [*arrays, None]))


GOOD = tensor_proto(1, (2,), field(4, struct.pack("<2f", 1, 2)))


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (tensor_proto(9, (2,)), 'a tensor of int64, not float32; read it as Tensor("int64", (2,))'),
        (tensor_proto(14, (2,)), "bfloat16"),
        (tensor_proto(1, (1, 2)), "shape (1, 2), not"),
        (tensor_proto(1, (-1,)), "shape (-1,), not"),
        (tensor_proto(1, (2,), field(4, bytes(7))), "do not match"),
        (tensor_proto(1, (2,), field(5, bytes(12))), "do not match"),
        (tensor_proto(1, (2,), field(5, bytes(5))), "serialize_tensor"),
        (GOOD[:-1], "serialize_tensor"),
        (struct.pack("<2f", 1, 2), "use Raw"),
        (b"", "use Raw"),
    ],
)
@pytest.mark.parametrize("shape", [(2,), (None,)])
def test_a_bad_tensor_is_located_and_can_be_skipped(refusal, bad, words, shape):
    assert words in refusal(GOOD, bad, Tensor("float32", shape))


def test_a_few_bytes_cannot_claim_all_memory(refusal):
    good, feature = tensor_proto(1, (1, 1, 1)), Tensor("float32", (None, None, None))
    for shape in (2**31 - 1,) * 3, (2**20, 2**10, 1), (0, 2**31 - 1, 2**31 - 1):
        assert "Limits.record_bytes" in refusal(good, tensor_proto(1, shape, field(5, bytes(4))), feature)
    many = tensor_proto(7, (10**7,), field(8, bytes(1000)))
    assert "Limits.record_bytes" in refusal(tensor_proto(7, (1,)), many, Tensor("binary", -1))


def test_inside_steps_and_under_another_name(tmp_path):
    path = write(tmp_path / "a", [example(x=blobs(b"\1\2"), lists={"t": [blobs(GOOD), blobs(GOOD)]})])
    schema = {"t": Steps(Tensor("float32", 2)), "bytes": Raw("uint8", 2, key="x"), "word": Raw("uint16", (), key="x")}
    assert table(ingest.stream(path, schema)).to_pylist() == [{"t": [[1, 2], [1, 2]], "bytes": [1, 2], "word": 513}]


def test_ragged_items_with_a_shape(tmp_path):
    rows = [
        example(x=floats(1, 2, 3, 4)),
        example(x=floats(1, 2, 3)),
        example(),
        example(x=floats()),
        example(x=floats(5, 6)),
    ]
    stream = ingest.stream(write(tmp_path / "a", rows), {"x": Ragged("float32", (2,))}, on_error="skip")
    assert table(stream)["x"].to_pylist() == [[[1, 2], [3, 4]], None, [], [[5, 6]]]
    assert [each.reason for each in stream.stats.skipped] == [
        "it has 3 values, which do not make whole items of shape (2,)"
    ]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Raw("string", 2),
        lambda: Raw("uint8", (None, None)),
        lambda: Raw("uint8", (0, None)),
        lambda: Raw("uint8", (-2,)),
        lambda: Raw("uint8", 2, byte_order="network"),
        lambda: Raw("uint8", 2, nullable="no"),
        lambda: Tensor("float32", None),
        lambda: Tensor("date32", ()),
        lambda: Tensor("string", (None, 2)),
        lambda: Ragged(Raw("uint8", 2), (2,)),
        lambda: Ragged(Ragged(Raw("uint8", 2))),
    ],
)
def test_bad_arguments(build):
    with pytest.raises(ingest.SchemaError):
        build()
