"""Messages name arguments in Python, and flags and schema entries on the command line."""

import pickle

import pytest
from support.records import example, ints, write

import ingest
from ingest import advice
from ingest.cli.wording import for_the_command_line


@pytest.mark.parametrize(
    ("message", "python", "shell"),
    [
        (
            advice.csv(delimiter=";", header=False),
            'ingest.Csv(delimiter=";", header=False)',
            "--delimiter ';' --no-header",
        ),
        (advice.csv(quote=None), "ingest.Csv(quote=None)", "--quote ''"),
        (advice.csv(header=...), "ingest.Csv(header=...)", "--header or --no-header"),
        (advice.argument(escape="\\"), 'escape="\\\\"', "--escape '\\'"),
        (advice.argument(names=[...]), "names=[...]", "--names"),
        (advice.argument("skip_rows"), "skip_rows=", "--skip-rows"),
        (
            advice.argument(schema={"a": "binary"}),
            'schema={"a": "binary"}',
            "--schema and a file that holds {a: binary}",
        ),
        (advice.feature("Fixed", "int64", default=...), 'Fixed("int64", default=...)', "{dtype: int64, default: ...}"),
        (advice.feature_option(nullable=True), "nullable=True", "`nullable: true`"),
        (
            advice.feature("Ragged", advice.feature("Raw", ...)),
            "Ragged(Raw(...))",
            "{type: ragged, dtype: {type: raw, ...}}",
        ),
        (
            advice.feature("Steps", ingest.Tensor("int8", (2, None))),
            "Steps(Tensor('int8', shape=(2, None)))",
            "{type: steps, feature: {type: tensor, dtype: int8, shape: [2, null]}}",
        ),
        (advice.limit("features"), "Limits.features", "--limit features=N"),
    ],
)
def test_advice_survives_more_text_and_pickling(message, python, shell):
    error = pickle.loads(pickle.dumps(ingest.SchemaError("header=True, " + message + ".", file="a split=b")))
    assert (str(error), error.reason) == (f"a split=b: header=True, {python}.", f"header=True, {python}.")
    assert type(str(error)) is type(error.reason) is str
    assert for_the_command_line(error) == f"a split=b: header=True, {shell}."


@pytest.mark.parametrize(
    ("text", "flags", "wanted"),
    [
        (b"a,b\n1,2\n3,4,5\n", [], "or pass --on-error skip to leave such rows out"),
        (b"a,b\n1,2\n3,4,5\n", ["--on-error", "skip"], "too few names, pass --names"),
        (b'a,b\n1,2\n3,"4"x\n', [], "--dialect mysql; for other escapes, --escape '\\'"),
        (b"a,b\n1,2\n", ["--limit", "features=1"], "(--limit features=N)"),
        (b"a,b\nx,1\ny,2\nTotal,3\n", [], "to leave it out, pass --comment Total"),
        (b"a,\xe9\n1,2\n", [], "--encoding cp1252 for Windows or --encoding latin-1"),
        (b'{"a": 1}\n', [], "pass --format text"),
    ],
)
def test_errors_warnings_and_the_log_name_flags(cli, tmp_path, text, flags, wanted):
    (tmp_path / "a.csv").write_bytes(text)
    assert wanted in cli("convert", tmp_path / "a.csv", tmp_path / "out", "--engine", "local", *flags).err


def test_a_warning_that_the_index_kept_is_worded_for_whoever_reads_it(cli, tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b\n1,2\n3,?\n5,6\n")
    for _ in range(2):
        assert "missing one, pass --null-values\n" in cli("schema", path, "--index", tmp_path / "index").err
    assert list((tmp_path / "index" / "_schemas").iterdir())
    with pytest.warns(ingest.IngestWarning, match=r"pass ingest.Csv\(null_values=\[\.\.\.]\)$"):
        assert list(ingest.stream(path, index=tmp_path / "index").schema) == ["a", "b"]


def test_the_reason_of_a_skipped_record_is_plain_text(tmp_path):
    stream = ingest.stream(write(tmp_path / "a", [example(x=ints(1, 2))]), schema={"x": "int64"}, on_error="skip")
    assert list(stream.numpy()) == []
    (skipped,) = stream.stats.skipped
    assert type(skipped.reason) is str and skipped.reason.endswith('pass Ragged("int64")')
