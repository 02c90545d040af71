"""`help()`, an editor's hints and `--help` are enough to use every public call."""

import dataclasses
import doctest
import inspect
import re
import shutil
import typing

import numpy as np
import pytest

import ingest
from ingest.conversion import job
from ingest.conversion.summary import DryRun
from ingest.conversion.verification import Verdict
from ingest.stats import Skipped, Stats

RESULTS = (ingest.ConversionSummary, DryRun, Verdict, Stats, Skipped)
"""Users read these classes' attributes, and never build them."""

WITH_METHODS = (ingest.Stream, ingest.Schema, *RESULTS)

ANY_VALUE = {"default", "record_defaults", "feature", "nested", "state"}
"""The parameters that take values of many unrelated types."""


def public_objects():
    yield "ingest", ingest
    yield from ((name, getattr(ingest, name)) for name in ingest.__all__)
    yield from ((kind.__name__, kind) for kind in RESULTS)
    for kind in WITH_METHODS:
        for base in (base for base in kind.__mro__ if base.__module__.startswith("ingest.")):
            for name, member in vars(base).items():
                if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
                    yield f"{kind.__name__}.{name}", getattr(kind, name)


PUBLIC = dict(public_objects())


def parameters(value):
    is_exception = isinstance(value, type) and issubclass(value, Exception)
    if not callable(value) or value in (ingest.Stream, *RESULTS) or (is_exception and value is not ingest.DataError):
        return {}
    return {name: each for name, each in inspect.signature(value).parameters.items() if name != "self"}


def described(value, heading):
    section = re.search(rf"^{heading}:\n((?:    .*\n?)+)", inspect.getdoc(value), re.MULTILINE)
    return re.findall(r"^    \**(\w+): ", section[1], re.MULTILINE) if section else []


@pytest.mark.parametrize("name", PUBLIC)
def test_it_is_described_with_every_parameter(name):
    value = PUBLIC[name]
    assert value.__doc__.splitlines()[0].endswith(".")
    assert described(value, "Args") == list(parameters(value))
    if value in RESULTS:
        assert described(value, "Attributes") == [field.name for field in dataclasses.fields(value)]


def test_parameters_have_precise_types():
    vague = [
        f"{name}({each})"
        for name, value in PUBLIC.items()
        for each in parameters(value).values()
        if each.kind is each.VAR_KEYWORD
        or (each.annotation in (each.empty, typing.Any, "Any") and each.name not in ANY_VALUE)
    ]
    assert vague == []


def test_the_overloads_of_convert_offer_its_keywords():
    hints = typing.get_type_hints(ingest.convert)
    keywords = {
        name: hint for name, hint in hints.items() if name not in ("src", "dest", "schema", "dry_run", "return")
    }
    assert typing.get_type_hints(job._Keywords) == keywords


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if ">>>" in (value.__doc__ or "")])
def test_its_example_gives_what_it_shows(name, manual_sample, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(manual_sample, tmp_path / "sample"))
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {"ingest": ingest, "np": np}, name, None, 0)
    report = []
    assert not doctest.DocTestRunner(verbose=False).run(example, out=report.append).failed, "".join(report)
