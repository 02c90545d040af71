import runpy
import sys
from pathlib import Path

import pytest
from support.command import Result

from ingest.cli import main


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process, 80 columns wide. With `terminal`, standard output claims to be one."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.delenv("INGEST_TRACEBACK", raising=False)

    def run(*arguments, terminal=False, **options):
        capsys.readouterr()
        monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal, raising=False)
        try:
            main([str(each) for each in arguments], **options)
        except SystemExit as ended:
            return Result(ended.code, *capsys.readouterr())
        return Result(0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "make_sample.py"))["main"](folder)
    return folder
