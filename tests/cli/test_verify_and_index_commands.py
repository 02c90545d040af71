import pytest
from support.command import flat_image
from support.ray_cluster import embedded_ray  # noqa: F401
from support.records import blobs, example, flipped, floats, framed, ints, numbered, write, write_numbered

import ingest


def test_clean_files_pass(cli, tmp_path):
    folder = write_numbered(tmp_path / "data", [5, 0, 7], [None, "gzip", "zstd"])
    assert cli("verify", folder).text.startswith("No faults and 12 good rows in 3 files")


@pytest.mark.parametrize(
    ("engine", "workers"), [("local", 1), ("local", 3), pytest.param("ray", 2, marks=pytest.mark.slow)]
)
def test_each_fault_is_listed_in_order(cli, tmp_path, block_bytes, request, engine, workers):
    if engine == "ray":
        request.getfixturevalue("embedded_ray")
    block_bytes(64)
    records = numbered(range(200, 400))
    size, data = len(framed(records[:1])), framed(records)
    (tmp_path / "a").write_bytes(flipped(flipped(data, 3 * size + 14), 150 * size + 2))
    (tmp_path / "b").write_bytes(data[:-1])
    expected = [(str(tmp_path / name), row * size) for name, row in [("a", 3), ("a", 150), ("b", 199)]]
    found = cli("verify", tmp_path, "--json", "--engine", engine, "--workers", workers).json(status=1)
    assert [(fault["file"], fault["offset"]) for fault in found["faults"]] == expected
    assert (found["ok"], found["complete"], found["rows"]) == (False, True, 397)
    result = cli("verify", tmp_path, "--max-faults", 2, "--engine", "local")
    lines = [f"{file}, offset {offset}" for file, offset in expected[:2]] + ["Stopped after 2 faults."]
    assert (result.status, [line.split(": ")[0] for line in result.out.splitlines()]) == (1, lines)


@pytest.mark.parametrize(("command", "status"), [("verify", 1), ("inspect", 0)])
def test_bad_csv_rows_have_their_lines_wherever_the_file_is_cut(cli, tmp_path, block_bytes, command, status):
    block_bytes(64)
    rows = ["7\n" if n in (5, 400, 999) else f'{n},"two\nlines"\n' for n in range(1000)]
    (tmp_path / "t.csv").write_text("id,text\n" + "".join(rows))
    found = cli(command, tmp_path / "t.csv", "--json").json(status)
    assert (found["rows"], [fault["line"] for fault in found["faults"]]) == (997, [12, 801, 1998])


def test_records_are_held_to_the_schema_and_images_are_decoded(cli, tmp_path):
    image = flat_image("red")
    records = [example(x=ints(1), i=blobs(image)), example(i=blobs(image)), example(x=ints(1), i=blobs(image[:-20]))]
    path = write(tmp_path / "a", records)
    (tmp_path / "s.yaml").write_text("x: int64\ni: image\n")
    assert cli("verify", path).status == 0
    found = cli("verify", path, "--schema", tmp_path / "s.yaml", "--json").json(status=1)
    assert (found["rows"], [fault["feature"] for fault in found["faults"]]) == (1, ["x", "i"])


def test_checksums_are_still_checked_where_no_schema_fits(cli, tmp_path):
    write(tmp_path / "a", [example(x=ints(1))])
    (tmp_path / "b").write_bytes(framed([example(x=floats(1))] * 2)[:-1])
    clash, cut = cli("verify", tmp_path, "--json").json(status=1)["faults"]
    assert clash["feature"] == "x" and "cut short" in cut["reason"]


def test_index_saves_a_stream_the_survey_and_the_inference(cli, tmp_path, monkeypatch):
    folder = write_numbered(tmp_path / "data", [5, 6], [None, "gzip"])
    assert "Indexed 11 rows of 2 files" in cli("index", folder, "--index", tmp_path / "index").text
    stream = ingest.stream(folder, index=tmp_path / "index")
    monkeypatch.setattr("os.preadv", lambda *_: pytest.fail("the data was read"))
    assert (stream.count(), list(stream.schema)) == (11, ["id"])


def test_an_index_that_cannot_be_written_is_a_failure(cli, tmp_path):
    path = write(tmp_path / "a", numbered(range(3)))
    assert "the index was not written" in cli("index", path, "--index", path / "index").error


def test_other_payloads_can_be_indexed(cli, tmp_path):
    assert "Indexed 3 rows" in cli("index", write(tmp_path / "a", [b"one", b"two", b"three"])).text
