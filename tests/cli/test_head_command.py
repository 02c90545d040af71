import base64
import math

import numpy as np
import pytest
from google.protobuf import struct_pb2, type_pb2
from support.command import flat_image
from support.records import blobs, example, flipped, floats, framed, ints, numbered, write, write_numbered


@pytest.mark.parametrize("count", [0, 1, 4, 150, 10**12])
def test_it_gives_the_first_rows_across_files_and_blocks(cli, tmp_path, count):
    folder = write_numbered(tmp_path / "data", [3, 0, 200, 5], [None, "gzip", "zstd"], padding=2000)
    assert cli("head", "-n", count, folder, "-c", "id").rows == [{"id": n} for n in range(min(count, 208))]


def test_json_lines_lose_nothing(cli, tmp_path):
    data, text = bytes(range(256)) * 9, 'a\n"\u2028😀' * 500
    numbers = floats(0.1, -0.0, math.inf, -math.inf, math.nan)
    first = example(lists={"s": [ints(1), ints()]}, b=blobs(data), t=blobs(text.encode()), i=ints(2**63 - 1), f=numbers)
    one, two = cli("head", write(tmp_path / "a", [first, example(f=floats())])).rows
    assert base64.b64decode(one.pop("b")["base64"]) == data
    assert math.copysign(1, one["f"][1]) == -1
    floats_read = [float(np.float32(0.1)), 0, "Infinity", "-Infinity", "NaN"]
    assert one == {"t": text, "i": 2**63 - 1, "f": floats_read, "s": [[1], []]}
    assert two == {"b": None, "t": None, "i": None, "f": [], "s": None}


def test_the_first_row_has_the_columns_of_all(cli, tmp_path):
    write(tmp_path / "data" / "a", [example(x=ints(1))])
    write(tmp_path / "data" / "b", [example(x=ints(1, 2), late=ints(5))])
    assert cli("head", "-n", 1, tmp_path / "data").rows == [{"late": None, "x": [1]}]
    write(tmp_path / "data" / "c", [example(x=floats(1))])
    assert cli("head", "-n", 1, tmp_path / "data").rows == [{"x": 1}]
    assert "holds int64 values here, but float" in cli("head", tmp_path / "data").error


def test_decoded_features_keep_their_shapes(cli, tmp_path):
    path = write(tmp_path / "a", [example(m=ints(1, 2, 3, 4), i=blobs(flat_image((1, 2, 3), (2, 1)))), example()])
    schema = "m: {dtype: int8, shape: [2, 2], nullable: true}\ni: {type: image, nullable: true}"
    (tmp_path / "s.yaml").write_text(schema)
    rows = cli("head", path, "--schema", tmp_path / "s.yaml").rows
    assert rows == [{"m": [[1, 2], [3, 4]], "i": [[[1, 2, 3], [1, 2, 3]]]}, {"m": None, "i": None}]
    assert "<2x2 values>  <1x2x3 values>" in cli("head", path, "--schema", tmp_path / "s.yaml", terminal=True).text


def test_a_message_class_parses_other_payloads(cli, tmp_path):
    message = type_pb2.Type(name="t", fields=[{"name": "f", "number": 3}], source_context={"file_name": "x"})
    flags = write(tmp_path / "a", [message.SerializeToString()]), "--proto", "google.protobuf.type_pb2:Type"
    (row,) = cli("head", *flags).rows
    assert (row["name"], row["fields"][0]["number"], row["source_context"]) == ("t", 3, {"file_name": "x"})
    assert '{file_name: "x"}' in cli("head", *flags, terminal=True).text
    assert cli("inspect", *flags, "--json").json()["features"]["fields"]["type"] == "struct"
    assert "as in events_pb2:Event" in cli("head", flags[0], "--proto", "no_such_module:A").error


def test_maps_are_lists_of_pairs(cli, tmp_path):
    message = struct_pb2.Struct(fields={"k": struct_pb2.Value(number_value=2)})
    flags = write(tmp_path / "a", [message.SerializeToString()]), "--proto", "google.protobuf.struct_pb2:Struct"
    ((pair,),) = (row["fields"] for row in cli("head", *flags).rows)
    assert (pair["key"], pair["value"]["number_value"]) == ("k", 2)
    assert "number_value: 2.0" in cli("head", *flags, terminal=True).text
    assert "map" in cli("inspect", *flags).text


def test_a_terminal_gets_summaries(cli, tmp_path):
    record = example(i=blobs(flat_image("red", (6, 4))), n=ints(*range(1000)), t=blobs(b"word " * 999))
    text = cli("head", write(tmp_path / "a", [record]), terminal=True).text
    assert "<PNG 4x6 RGB, " in text and "[1,000 items: 0" in text and '"word word' in text
    assert max(map(len, text.splitlines())) <= 80


def test_a_terminal_gets_amounts_whole_and_times_short(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,at\n15300.25,2024-01-05 08:30:00\n0.12345678912345,2024-01-05 08:30:00.05\n")
    lines = cli("head", tmp_path / "t.csv", terminal=True).text.splitlines()
    assert lines[2:] == ["15300.25  2024-01-05 08:30:00", "0.123457  2024-01-05 08:30:00.050000"]


@pytest.mark.parametrize("terminal", [False, True])
def test_the_rows_before_damage_come_before_its_error(cli, tmp_path, terminal):
    records = numbered(range(100, 106))
    (tmp_path / "a").write_bytes(flipped(framed(records), len(framed(records[:2])) + 14))
    result = cli("head", tmp_path / "a", terminal=terminal)
    assert "101" in result.out and "103" not in result.out and "checksum" in result.error
    assert len(cli("head", tmp_path / "a", "-n", 2).rows) == 2
    result = cli("head", tmp_path / "a", "-n", 4, "--on-error", "skip")
    assert [row["id"] for row in result.rows] == [100, 101, 103, 104] and result.err.count("Skipped") == 1
