"""How the command starts, fails and ends."""

import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.records import example, ints, write, write_numbered

import ingest
import ingest.progress

COMMANDS = ("inspect", "head", "show", "schema", "verify", "index", "convert", "run")


def start(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": Path(__file__).parents[2], **options}
    return subprocess.Popen([sys.executable, *map(str, arguments)], **options)


def test_version_and_help(cli):
    assert cli("--version").text == f"ingest {ingest.__version__}\n"
    assert set(COMMANDS) <= set(cli().text.split())
    for command in COMMANDS:
        assert f"  ingest {command} " in (text := cli(command, "-h").text).partition("Examples:")[2]
        assert not re.search(r"<(bool|str|int|list)|\[x[<>]|[{]SRC", text + cli().text)
        assert max(map(len, (text + cli().text).splitlines())) <= 80


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["inspect", "missing"], 1, "missing: no such file or folder"),
        (["inspct"], 2, "Did you mean 'inspect'"),
        (["convert", "only"], 2, "See `ingest convert --help`"),
        (["head", "x", "--\x1b[2J"], 2, "--\\x1b[2J"),
        (["verify", "x", "--workers", "0"], 2, "workers must be a whole number of 1 or more"),
    ],
)
def test_a_failure_is_one_message(cli, arguments, status, message):
    result = cli(*arguments)
    assert (result.status, result.out) == (status, "") and message in result.error


@pytest.mark.parametrize(
    ("start_of_file", "kind"),
    [(b"PAR1\x15\x04", "Parquet"), (b"PK\x03\x04", "zip"), (b"\x89PNG\r\n\x1a\n", "PNG"), (b"", "binary")],
)
def test_a_file_of_another_kind_is_named(cli, tmp_path, start_of_file, kind):
    (tmp_path / "a").write_bytes(start_of_file + bytes(range(250, -1, -1)))
    assert kind.lower() in cli("head", tmp_path / "a").error.rpartition("/a: ")[2].lower()


def test_advice_can_be_followed_on_the_command_line(cli, tmp_path):
    path = write(tmp_path / "split=a format=b" / "a", [example(x=ints(1, 2))])
    (tmp_path / "s.yaml").write_text("x: int64")
    message = cli("head", path, "--schema", tmp_path / "s.yaml").error
    assert f"{path}, offset 0" in message
    (tmp_path / "s.yaml").write_text(f"x: {message.rpartition('pass ')[2]}")
    assert cli("head", path, "--schema", tmp_path / "s.yaml").rows == [{"x": [1, 2]}]
    assert "pass --format records or --proto MODULE:CLASS" in cli("schema", write(path, [b"one", b"two"])).error


def test_the_default_engine_is_only_for_whole_passes(cli, sample, tmp_path):
    for command in (["inspect"], ["head"], ["schema"], ["show", "-o", tmp_path / "a.png"]):
        assert cli(*command, sample, default_engine="unknown").status == 0
    (tmp_path / "job.yaml").write_text(f"source: {sample}\ndestination: {tmp_path / 'a'}")
    whole = ["verify", sample], ["index", sample], ["convert", sample, tmp_path / "b"], ["run", tmp_path / "job.yaml"]
    for command in whole:
        assert "not 'unknown'" in cli(*command, default_engine="unknown").error
        assert cli(*command, "--engine", "local", default_engine="unknown").status == 0


def test_a_look_does_not_import_ray(sample):
    code = f"import sys, ingest.cli; ingest.cli.main(['inspect', {str(sample)!r}]); print('ray' in sys.modules)"
    out, _ = start("-c", code, env=os.environ | {"RAY_ADDRESS": "local"}).communicate()
    assert out.endswith(b"}\nFalse\n")


@pytest.mark.parametrize(("command", "status"), [(["head", "-n", 9999], 0), (["inspect"], 0), (["verify"], 1)])
def test_a_closed_pipe_ends_quietly(tmp_path, command, status):
    path = write_numbered(tmp_path, [10_000], padding=50) / "part-000"
    path.write_bytes(path.read_bytes()[:-1])
    with start("-m", "ingest", *command, path) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)


def test_ctrl_c_ends_it_even_while_its_reader_stalls(sample):
    # A shell ignores Ctrl-C in what it runs in the background, as these tests may be.
    code = "import signal, ingest.cli; signal.signal(signal.SIGINT, signal.default_int_handler); ingest.cli.main()"
    with start("-c", code, "head", "-n", 1000, sample) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, b"Interrupted.\n")


def test_progress_with_no_terminal_is_plain_lines(capsys, monkeypatch):
    with ingest.progress.Progress("Short", 10) as progress:
        progress.advance(5)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(ingest.progress, "_LINE_EVERY_SECONDS", 0.01)
    seen = ""
    with ingest.progress.Progress("Long", 4_000_000) as progress:
        while "Long: 0 bytes of 4.0 MB after 0:00:" not in (seen := seen + capsys.readouterr().err):
            time.sleep(0.01)
        progress.advance(1_000_000)
        while "left\n" not in (seen := seen + capsys.readouterr().err):
            time.sleep(0.01)
    assert "Long: 1.0 MB of 4.0 MB, " in seen and "B/s, 0:00:" in seen and "\x1b" not in seen


def test_progress_on_a_terminal_is_a_bar_that_gives_the_cursor_back():
    ours, theirs = pty.openpty()
    code = "from ingest.progress import Progress\nwith Progress('[b]Work', 2000) as p: p.advance(1000); input()"
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "PYTHONUTF8": "1"}
    with start("-c", code, stdin=subprocess.PIPE, stderr=theirs, env=environment) as process:
        seen = b""
        while b"left" not in seen:
            seen += os.read(ours, 4096)
        process.communicate(b"\n")
        while b"\x1b[?25h" not in seen:
            seen += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"[b]Work" in seen and "━".encode() in seen and b"1.0 kB of 2.0 kB" in seen
