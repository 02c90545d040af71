import pytest
from support.conversions import ids_in, rewrite, write_day


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_day(tmp_path / "data", 1)
    return tmp_path


def test_json_tells_an_orchestrator_what_happened(cli, folder):
    flags = "--append", "--partition-by", "country", "--part-size", "1MiB", "--compression", "none", "--json"
    plan = cli("convert", "data", "out", *flags, "--dry-run").json()
    assert (plan["ok"], plan["dry_run"], len(plan["files"]), plan["schema"]["id"]) == (True, True, 2, "int64")
    assert "Would convert 2 files" in cli("convert", "data", "out", "--dry-run").text
    assert not (folder / "out").exists()

    (folder / "schema.yaml").write_text("id: int64\ncountry: string\n")
    done = cli("convert", "data", "out", *flags, "--schema", "schema.yaml").json()
    assert (done["ok"], done["new_files"], done["rows_written"], done["left_out"]) == (True, 2, 60, ["score"])
    assert "--schema leaves out" in done["warnings"][0]
    assert cli("convert", "data", "out", *flags).json()["new_files"] == 0

    assert cli("verify", "out", "--against", "data", "--json").json()["rows"] == 60
    rewrite(part := folder / "out" / done["parts"][0], lambda table: table[1:])
    found = cli("verify", "out", "--against", "data", "--json").json(status=1)
    assert (found["ok"], found["can_be_mended"], found["faults"][0]["file"]) == (False, True, str(part))
    assert "Run the conversion again" in cli("verify", "out", "--against", "data").out


def test_a_failure_is_one_object_too(cli, folder):
    (folder / "schema.yaml").write_text("id: string\n")
    error = cli("convert", "data", "out", "--schema=schema.yaml", "--on-error=skip", "--json").json(status=1)["error"]
    assert (error["type"], error["feature"], error["exit_status"]) == ("DataError", "id", 1)
    for words in (["convert", "data", "data"], ["run", "schema.yaml"], ["verify", "data", "--against", "data"]):
        assert cli(*words, "--json").json(status=2)["error"]["type"] == "UsageError"
    for flag in ("--part-size=5", "--to=csv", "--no-such-flag"):
        assert cli("convert", "data", "out", flag, "--json").json(status=2)["ok"] is False


JOB = """
version: 2
source: ${ROOT}/
destination: "${OUT:-out}-$${x}-$y"
workers: ${WORKERS:-2}
append: ${APPEND}
partition_by: [country]
"""


def test_variables_in_a_job_file(cli, folder, monkeypatch):
    (folder / "job.yaml").write_text(JOB)
    monkeypatch.setenv("APPEND", "true")
    monkeypatch.setenv("ROOT", "")
    assert "ROOT is not set, or is empty" in cli("run", "job.yaml").error
    monkeypatch.setenv("ROOT", "data")
    assert cli("run", "job.yaml", "--json").json()["dest"] == str(folder / "out-${x}-$y")
    monkeypatch.setenv("OUT", "a: [${ROOT}\noverwrite: #")
    cli("run", "job.yaml", "--overwrite")
    assert ids_in(folder / "a: [${ROOT}\noverwrite: #-${x}-$y") == list(range(1000, 1060))
    (folder / "job.yaml").write_text(JOB.replace("${ROOT}", "${ROOT"))
    assert "${NAME}" in cli("run", "job.yaml").error


@pytest.mark.parametrize("version", ["version: 1\n", ""])
def test_version_1_has_no_variables(cli, folder, monkeypatch, version):
    monkeypatch.setenv("OUT", "other")
    (folder / "job.yaml").write_text(version + "source: data\ndestination: ${OUT}\n")
    assert cli("run", "job.yaml", "--json").json()["dest"] == str(folder / "${OUT}")


def test_forgotten_flags_are_named_so_that_they_can_be_pasted(cli):
    flags = "--partition-by country,id --compression none --part-size 1500kB"
    words = "convert", "data/*/events-0", "out", "--append"
    done = cli(*words, "--partition-by=country", "--partition-by=id", *flags.split()[2:], "--json").json()
    assert done["parts"][0].startswith("country=de/id=")
    assert f"which is {flags.replace(' --', ', --')}, no --compat. " in cli(*words, "--compat=spark").err
    assert cli(*words, *flags.split(), "--json").json()["new_files"] == 0


def test_likely_slips_are_named(cli):
    assert "'SRC' or 'DEST'" in cli("convert", "data").err
    assert "--format, it says what to read" in cli("convert", "data", "out", "--format=parquet").err


def test_verify_names_the_values_that_only_the_source_s_folders_hold(cli, folder):
    (folder / "data/2024-01-01").rename(folder / "data/day=1")
    for flag, left_out in ("--no-partitions", ["day"]), ("--partitions", []):
        cli("convert", "data", "out", flag, "--overwrite")
        assert cli("verify", "out", "--against", "data", "--json").json()["left_out"] == left_out
