"""Running the command, and what a run gave."""

import io
import json
import sys
from dataclasses import dataclass

import PIL.Image
import pytest


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    @property
    def text(self):
        assert self.status == 0, self.err
        return self.out

    def json(self, status=0):
        assert self.status == status, self.err
        return json.loads(self.out, parse_constant=_refuse)

    @property
    def rows(self):
        return [json.loads(line, parse_constant=_refuse) for line in self.text.splitlines()]

    @property
    def error(self):
        """The one message of a failure."""
        assert self.status in (1, 2)
        assert self.err.count("Error: ") == 1, self.err
        assert "Traceback" not in self.err and "bug in ingest" not in self.err, self.err
        return self.err


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process, 80 columns wide. With `terminal`, standard output claims to be one."""
    from ingest.cli import main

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


def flat_image(colour, size=(8, 8), kind="PNG", mode="RGB"):
    """An encoded image of one colour. `size` is its width and height."""
    PIL.Image.new(mode, size, colour).save(encoded := io.BytesIO(), kind)
    return encoded.getvalue()
