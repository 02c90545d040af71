import io
import json
import math

import numpy as np
import PIL.Image
import pytest
from support.command import flat_image
from support.records import blobs, example, field, flipped, floats, framed, ints, numbered, varint, write

import ingest


def tensor(array):
    shape = b"".join(field(2, b"\x08" + varint(size)) for size in array.shape)
    return b"\x08\x01" + field(2, shape) + field(4, array.astype("<f4").tobytes())


@pytest.fixture
def varied(tmp_path):
    records = [
        example(
            {"rare": floats(math.nan if n else 0.5)} if n < 2 else {},
            lists={"steps": [ints(*range(n + 1))] * 2},
            id=ints(n - 3),
            pair=floats(n, 2 * n),
            tokens=ints(*range(n)),
            text=blobs("é".encode() * (n + 1)),
            png=blobs(flat_image("red", (6, 4))),
            grey=blobs(flat_image(9, (5 + n, 4), "JPEG", "L")),
            tensor=blobs(tensor(np.ones((n + 1, 3)))),
            raw=blobs(bytes([0, 255, n] * 4)),
        )
        for n in range(8)
    ]
    write(tmp_path / "data" / "a", records[:5], "gzip")
    write(tmp_path / "data" / "b", records[5:])
    return tmp_path / "data"


def pasted(text):
    names = {"ingest": ingest}
    exec(text[text.index("schema = {") :], names)
    return names["schema"]


def test_it_describes_each_feature(cli, varied):
    found = cli("inspect", varied, "--json").json()
    features = found.pop("features")
    assert {key: found[key] for key in ("format", "compression", "files", "bytes", "rows", "rows_estimated")} == {
        "format": "tfrecord",
        "compression": ["gzip", "none"],
        "files": 2,
        "bytes": sum(file.stat().st_size for file in varied.iterdir()),
        "rows": 8,
        "rows_estimated": False,
    }
    assert {name: (f["type"], f["lengths"], f["absent"], f["range"]) for name, f in features.items()} == {
        "id": ("int64", [], 0, [-3, 4]),
        "rare": ("float32", [], 6, [0.5, 0.5]),
        "pair": ("float32", [[2, 2]], 0, [0, 14]),
        "tokens": ("int64", [[0, 7]], 0, [0, 6]),
        "steps": ("int64", [[2, 2], [1, 8]], 0, [0, 7]),
        "text": ("string", [], 0, None),
        **dict.fromkeys(["png", "grey", "tensor", "raw"], ("binary", [], 0, None)),
    }
    assert {name: [tuple(h.values()) for h in each["holds"]] for name, each in features.items() if each["holds"]} == {
        "text": [("text", None, None)],
        "png": [("png", [4, 6], "RGB")],
        "grey": [("jpeg", None, "L")],
        "tensor": [("tensor", None, "float32")],
        "raw": [("raw", None, None)],
    }
    assert (features["rare"]["nans"], features["text"]["bytes"], features["tokens"]["example"]) == (1, [2, 16], [0])


def test_the_schema_to_paste_is_exact_and_reads_the_data(cli, varied, tmp_path):
    schema = ingest.Schema(pasted(cli("inspect", varied).text))
    assert schema["id"] == ingest.Fixed("int64")
    assert schema["rare"] == ingest.Fixed("float32", nullable=True)
    assert schema["pair"] == ingest.Fixed("float32", (2,))
    assert schema["png"] == ingest.Image((4, 6))
    assert schema["grey"] == ingest.Image(mode="L")
    assert schema["tensor"] == ingest.Tensor("float32", (None, 3))
    assert ingest.stream(varied, schema).to_table().num_rows == 8
    (tmp_path / "s.json").write_text(json.dumps(cli("inspect", varied, "--json").json()["schema"]))
    assert ingest.Schema.load(tmp_path / "s.json") == schema


def test_a_mask_is_offered_as_indices(cli, tmp_path):
    png = io.BytesIO()
    PIL.Image.new("P", (2, 2)).save(png, "PNG")
    ingest.from_generator(lambda: [{"icon": png.getvalue(), "mask": png.getvalue()}]).to_tfrecord(tmp_path / "rows")
    schema = pasted(cli("inspect", tmp_path / "rows").text)
    assert (schema["icon"].mode, schema["mask"].mode) == ("RGB", "P")


def test_csv(cli, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(
        "day;at;price;code;ok;none\n2024-02-29;2024-01-02T03:04:05.123456789Z;1,5;007;true;\n2023-01-31;;2,25;;false;\n"
    )
    found = cli("inspect", path, "--json").json()
    assert found["csv"] == {"delimiter": ";", "header": True, "decimal": ",", "encoding": "utf-8"}
    ranges = [found["features"][name]["range"] for name in ("day", "price", "ok")]
    assert ranges == [["2023-01-31", "2024-02-29"], [1.5, 2.25], [False, True]]
    first = cli("head", path).rows[0]
    assert (first["at"], first["code"]) == ("2024-01-02 03:04:05.123456789Z", "007")
    text = cli("inspect", path).text
    assert "csv (delimiter ';', header, utf-8, decimal commas)" in text
    assert ingest.stream(path, pasted(text)).to_table() == ingest.stream(path).to_table()


def test_the_schema_command_prints_what_a_stream_infers_and_accepts(cli, varied, tmp_path):
    (tmp_path / "schema.yaml").write_text(cli("schema", varied).text)
    assert ingest.Schema.load(tmp_path / "schema.yaml") == ingest.stream(varied).schema
    assert cli("head", varied, "--schema", tmp_path / "schema.yaml").rows == cli("head", varied).rows


def test_a_schema_file_keeps_any_name(cli, tmp_path):
    names = ["größe 😀", "no", "007", "1e3", "a: #b", "x" * 300, "two\nlines"]
    (tmp_path / "s.yaml").write_text(
        cli("schema", write(tmp_path / "a", [example(dict.fromkeys(names, ints(1)))])).text
    )
    assert list(ingest.Schema.load(tmp_path / "s.yaml")) == sorted(names)


def test_a_damaged_file_gives_what_can_be_read_and_where_it_is_damaged(cli, tmp_path):
    records = numbered(range(10))
    size = len(framed(records[:1]))
    (tmp_path / "a").write_bytes(flipped(framed(records), 3 * size + 14)[:-2])
    found = cli("inspect", tmp_path / "a", "--json").json()
    assert (found["rows"], found["features"]["id"]["range"]) == (8, [0, 8])
    assert [fault["offset"] for fault in found["faults"]] == [3 * size, 9 * size]
    text = cli("inspect", tmp_path / "a").text
    assert "8 that can be read" in text and f"{tmp_path / 'a'}, offset {3 * size}: " in text


def test_other_payloads_are_shown_as_records(cli, tmp_path):
    path = write(tmp_path / "a", [b"one", b"two", b"three"])
    result = cli("inspect", path, "--json")
    assert (result.json()["format"], result.json()["rows"]) == ("records", 3)
    assert result.json()["features"]["record"]["holds"][0]["kind"] == "text"
    assert "not Examples" in result.err
    assert cli("head", "-n", 1, path).rows == [{"record": {"base64": "b25l"}}]


def test_no_rows(cli, tmp_path):
    path = write(tmp_path / "a", [], "gzip")
    assert cli("inspect", path, "--json").json()["rows"] == 0
    assert "Rows      0" in cli("inspect", path).text
    assert cli("head", path).rows == []
    assert cli("head", path, terminal=True).text == ""
    assert cli("verify", path, "--json").json()["ok"]


def test_800_features_fit_a_terminal_and_none_is_out_of_reach(cli, tmp_path):
    path = write(tmp_path / "a", [example({f"f{n}": floats(n, row) for n in range(800)}) for row in range(2)])
    lines = cli("inspect", path, terminal=True).text.splitlines()
    assert len(lines) < 60 and max(map(len, lines)) <= 80
    assert [line.split()[0] for line in lines[7:19]] == [f"f{n}" for n in range(12)]
    assert "and 760 more (760 float32), up to f799" in "".join(lines)
    chosen = pasted(cli("inspect", path, "-c", "f79?,f3", terminal=True).text)
    assert list(chosen) == [*(f"f{n}" for n in range(790, 800)), "f3"]
    assert len(pasted(cli("inspect", path).text)) == 800
    result = cli("head", path, terminal=True)
    assert max(map(len, result.text.splitlines())) <= 80 and "20 of 800 columns" in result.err
    assert "no column 'g'" in cli("inspect", path, "-c", "g").error


@pytest.mark.parametrize("command", ["inspect", "head", "schema", "verify", "index"])
def test_control_characters_and_markup_stay_text(cli, tmp_path, command):
    nasty = "[/b]\x1b[2J\x9b:cat:\"'\n"
    path = write(tmp_path / "[red]\x1b[1m\n", [example({nasty: blobs(nasty.encode())})] * 2)
    path.write_bytes(path.read_bytes()[:-1])
    result = cli(command, path, terminal=True)
    assert result.out and (result.out + result.err).replace("\n", "").isprintable()
    if command in ("inspect", "head"):
        assert "[/b]\\x1b[2J\\x9b:cat:" in result.out
    if command == "inspect":
        assert list(pasted(result.text)) == [nasty]


@pytest.mark.thorough
def test_every_file_of_the_corpus(cli, corpus):
    for name, expected in json.loads((corpus / "expected.json").read_text()).items():
        found = cli("inspect", corpus / name, "--json").json()
        assert (found["rows"], found["fault_count"]) == (expected["rows"], 0), name
        assert set(expected.get("features") or expected.get("header") or ()) <= set(found["features"]), name
        rows = cli("head", "-n", 1, corpus / name).rows
        assert [list(row) for row in rows] == [list(found["features"])] * min(expected["rows"], 1), name
        if "payload_crc32" not in expected:
            schema = pasted(cli("inspect", corpus / name).text)
            assert ingest.stream(corpus / name, schema).to_table().num_rows == expected["rows"], name
