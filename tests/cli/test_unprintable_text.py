"""Names and values in the data never reach a terminal as characters that it obeys."""

import pytest
import yaml
from support.command import flat_image
from support.records import blobs, example, ints, write

import ingest

NAMES = [
    "a\u202eb",
    "c\x1b[2J",
    "d\x9b\x85\x7f",
    "e\u2028\u2066\ufeff\xa0",
    "f\U000e0041'\"\\",
    "g\r\nh" * 30,
    "größe 名前",
]


@pytest.fixture(params=["tfrecord", "csv"])
def data(request, tmp_path):
    """Two good rows and a bad one."""
    path = tmp_path / "in\u202e\x1b[2J" / "file\u202e"
    if request.param == "tfrecord":
        values = {name: blobs(name.encode()) for name in NAMES}
        write(path, [example(**values, image=blobs(flat_image("red")), n=ints(n)) for n in range(3)])
        path.write_bytes(path.read_bytes()[:-1])
        return path
    path.parent.mkdir()
    row = ",".join('"' + name.replace('"', '""') + '"' for name in NAMES)
    path.write_bytes(f"{row},n\n{row},1\n{row},2\n{row},3,too many\n".encode())
    return path


def test_every_command_escapes_them(cli, data, tmp_path):
    out = tmp_path / "out\u202e"
    for command, *flags in (
        ["schema"],
        ["inspect"],
        ["inspect", "--json"],
        ["head", "-n", 2, "--table"],
        ["head", "-n", 2, "--json"],
        ["head", "--columns", "none\u202e"],
        ["show", "-n", 2, "-o", f"{out}.png", "--label", NAMES[0]],
        ["verify"],
        ["verify", "--json"],
        ["index", "--index", f"{out}-index"],
        ["convert", out, "--on-error", "skip"],
    ):
        result = cli(command, data, *flags, default_engine="local")
        text = result.out + result.err
        assert ("202e" in text or "no feature holds images" in text) and "bug in ingest" not in text, (command, text)
        assert text.replace("\n", "").isprintable(), (command, text)


def test_a_printed_schema_still_names_them_exactly(cli, data):
    text = cli("schema", data).text
    assert "größe 名前" in text
    assert ingest.Schema.from_yaml(text) == ingest.stream(data).schema
    assert set(yaml.safe_load(text)["features"]) == set(ingest.stream(data).schema) >= set(NAMES[:2])


def test_a_schema_file_escapes_keys_and_defaults():
    schema = ingest.Schema({name: ingest.Fixed("string", default=name, key=name[::-1]) for name in NAMES})
    assert schema.to_yaml().replace("\n", "").isprintable()
    assert ingest.Schema.from_yaml(schema.to_yaml()) == schema
