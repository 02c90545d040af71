import dataclasses
import datetime

import pyarrow.parquet as pq
import pytest
from support.records import flipped, framed, numbered, write_numbered

import ingest

JOB = "version: 1\nsource: data\ndestination: out\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_numbered(tmp_path / "data", [3, 4], padding=1)
    return tmp_path


@pytest.fixture
def job(cli, folder):
    def run(text, *flags):
        (folder / "job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return cli("run", "job.yaml", *flags)

    return run


def ids(folder="out"):
    return pq.read_table(folder)["id"].to_pylist()


def test_convert_keeps_the_order_of_its_sources(cli):
    assert "7 rows" in cli("convert", "data/part-001", "data/part-000", "out").text
    assert ids() == [3, 4, 5, 6, 0, 1, 2]
    message = cli("convert", "data/part-000", "out").error
    assert "--overwrite" in message and "overwrite=" not in message
    assert cli("convert", "data/part-000", "out", "--overwrite").status == 0
    assert ids() == [0, 1, 2]


@pytest.mark.parametrize("schema", ["s.yaml", "{id: int32}", "{version: 1, features: {id: {dtype: int32}}}"])
def test_a_schema_is_a_path_or_inline(job, folder, schema):
    (folder / "s.yaml").write_text("id: int32")
    assert job(f"{JOB}schema: {schema}").status == 0
    assert [(field.name, str(field.type)) for field in pq.read_table("out").schema] == [("id", "int32")]


def test_flags_override_the_file(job, folder):
    (folder / "bad").write_bytes(flipped(framed(numbered(range(3))), 14))
    text = f"{JOB}on_error: skip\nmax_errors: 5\nengine: nonsense\n"
    flags = "--source", "bad", "--source", "data/part-001", "--engine", "local", "--destination"
    assert job(text, *flags, "other").status == 0
    assert ids("other") == [1, 2, 3, 4, 5, 6] and not (folder / "out").exists()
    assert "checksum" in job(text, *flags, "third", "--on-error", "raise").error


@pytest.mark.parametrize(
    "text",
    [
        ("\ufeff" + JOB.replace("\n", "\r\n")).encode(),
        JOB.encode("utf-16"),
        'Version: "1"\nSource: [data]\nDESTINATION: out\nOn-Error: Skip\nworkers: "2"\noverwrite: "No"\nschema:\n',
        '{"source": "data", "destination": "out", "limits": {"features": 2}}',
    ],
)
def test_a_file_as_people_save_it(job, text):
    assert job(text).status == 0
    assert ids() == list(range(7))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOB + "worker: 2", "job.yaml: unknown key 'worker'; did you mean 'workers'?"),
        (JOB + "csv: {delimeter: x}", "did you mean 'delimiter'?"),
        (JOB + "delimiter: x", "belongs under `csv:`"),
        (JOB + "limits: {feature: 2}", "did you mean 'features'?"),
        (JOB + "limits: {features: 1}", "(--limit features=N)"),
        (JOB + "proto: json:loads", "unknown key 'proto'"),
        (JOB + "Source: other", "'source' is given twice"),
        (JOB + "workers: many", "workers must be a whole number"),
        (JOB + "overwrite: maybe", "true or false"),
        (JOB + "split: 007", "put it in quotes"),
        (JOB + "csv:\n  comment: #", "put it in quotes"),
        (JOB + "csv:\n  delimiter: |", "in quotes"),
        (JOB + "csv: {record_defaults: &a [*a]}", "takes one value, a list"),
        (JOB + "format: records\ncsv: {header: true}", "an option of CSV"),
        (JOB + "format: avro", "one of tfrecord, parquet, csv"),
        (JOB + "schema: {id: whole}", "feature 'id'"),
        (JOB + "index: !!python/object/apply:os.mkdir [out]", "line 4: not valid YAML"),
        (JOB + "csv:\n\theader: true", "line 5 holds a tab"),
        (JOB + "csv:\xa0{}\nworkers: 1", "line 4 holds a no-break space"),
        (f"```yaml\n{JOB}```", "Markdown fence"),
        pytest.param("source: " + "[" * 100_000, "not valid YAML", id="deep nesting"),
        (b"source: caf\xe9\n", "save it as UTF-8"),
        ("version: 3\nnew_key: 1", "job file version 3"),
        ("source: data", "no destination"),
        ("", "a job file has lines such as"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(job, folder, text, message):
    assert message in job(text).error
    assert not (folder / "out" / "_SUCCESS").exists()


def test_credentials_are_not_repeated(cli, job):
    assert "hunter2" not in job(JOB + "storage_options: hunter2").error
    assert "hunter2" not in cli("head", "data", "--storage-option", "hunter2").error


CSV_OPTIONS = [
    ("a\\nb\n\\N\n", ["--dialect", "Postgres"], "dialect: postgres", {"column_0": ["a\nb", None]}),
    ("a::b\nx::y\n", ["--delimiter", "::"], "delimiter: '::'", {"a": ["x"], "b": ["y"]}),
    ("a b\nx\ty\n", ["--delimiter", "whitespace"], "delimiter: whitespace", {"a": ["x"], "b": ["y"]}),
    ("a:b\n1:2\n", ["--delimiter", ":"], "delimiter: ':'", {"a": [1], "b": [2]}),
    ("a,b\tc\nx,y\tz\n", ["--delimiter", ","], "delimiter: ','", {"a": ["x"], "b\tc": ["y\tz"]}),
    ("1\n2\n", ["--header"], "header: yes", {"1": [2]}),
    ("a\nb\n", ["--no-header"], "header: false", {"column_0": ["a", "b"]}),
    ("1,2\n", ["--names", 'x, "y,z"'], "names: [x, 'y,z']", {"x": [1], "y,z": [2]}),
    ("a\nb\nc\n", ["--skip-rows", "1"], "skip_rows: 1", {"b": ["c"]}),
    ("a,b\n,\n1,2\n", ["--no-skip-blank-rows"], "skip_blank_rows: no", {"a": [None, 1], "b": [None, 2]}),
    ("a\n1\n% x\n", ["--comment", "%"], "comment: '%'", {"a": [1]}),
    ('a\n"x"\n', ["--quote", ""], "quote: null", {"a": ['"x"']}),
    ("a,b\nx\\,y,1\n", ["--escape", "\\"], "escape: \\", {"a": ["x,y"], "b": [1]}),
    ("a,b\n x ,1\n", ["--trim"], "trim: true", {"a": ["x"], "b": [1]}),
    ("a;b\n1.234;1\n", ["--decimal", ","], "decimal: ','", {"a": [1234], "b": [1]}),
    ("a;b\n1,234;1\n", ["--thousands", ","], "thousands: ','", {"a": [1234], "b": [1]}),
    ("a\n01/02/2024\n", ["--day-first"], "day_first: true", {"a": [datetime.date(2024, 2, 1)]}),
    ("a\n-9\n?\n1\n", ["--null-values", "-9,?"], "null_values: [-9, '?']", {"a": [None, None, 1]}),
    ("a\né\n", ["--encoding", "Latin-1"], "encoding: latin1", {"a": ["é"]}),
    ("1,\n", ["--record-defaults", "0"], "record_defaults: 0", {"column_0": [1], "column_1": [0]}),
    ("a,b\n,\n", ["--record-defaults", "7,x"], "record_defaults: [[7], [x]]", {"a": [7], "b": ["x"]}),
]


def test_each_csv_option_is_tried():
    tried = {key.partition(":")[0] for _, _, key, _ in CSV_OPTIONS}
    assert tried == {option.name for option in dataclasses.fields(ingest.Csv)}


@pytest.mark.parametrize(("text", "flags", "key", "expected"), CSV_OPTIONS, ids=[each[2] for each in CSV_OPTIONS])
def test_a_csv_option_works_as_a_flag_and_as_a_key(cli, job, folder, text, flags, key, expected):
    (folder / "t.csv").write_bytes(text.encode("latin-1"))
    assert cli("convert", "t.csv", "flag", *flags).text
    assert job(f"source: t.csv\ndestination: key\ncsv:\n  {key}\n").text
    assert pq.read_table("flag").to_pydict() == pq.read_table("key").to_pydict() == expected


def test_lines_of_text_take_an_encoding(cli, job, folder):
    (folder / "t.txt").write_bytes("é\n".encode("cp1252"))
    assert "--encoding cp1252" in cli("convert", "t.txt", "no", "--format", "text").error
    assert cli("convert", "t.txt", "flag", "--format", "text", "--encoding", "cp1252").text
    assert job("source: t.txt\ndestination: key\nformat: text\nencoding: cp1252\n").text
    assert pq.read_table("flag").to_pydict() == pq.read_table("key").to_pydict() == {"line": ["é"]}


def test_csv_options_from_the_file_and_from_flags_join(job, folder):
    (folder / "t.csv").write_bytes('title\n1;"é;\n?;b;2,5\n'.encode("latin-1"))
    options = "{delimiter: ':', header: no, names: [id, text, x], skip_rows: 1, quote: null, null_values: '?'}"
    flags = "--delimiter", ";", "--encoding", "latin-1", "--decimal", ",", "--record-defaults", "{x: -1.0}"
    assert job(f"source: t.csv\ndestination: out\ncsv: {options}", *flags).text
    assert pq.read_table("out").to_pydict() == {"id": [1, None], "text": ['"é', "b"], "x": [-1, 2.5]}
