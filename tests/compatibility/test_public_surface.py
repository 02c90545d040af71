"""The names, signatures and flags that are promised. Lines of public_surface.txt may be added, never changed."""

import dataclasses
import inspect
from pathlib import Path

import typer

import ingest
from ingest.cli.app import build_app

FEATURES = (ingest.Fixed, ingest.Ragged, ingest.Steps, ingest.Raw, ingest.Tensor, ingest.Image)
RECIPES = (ingest.RandomCrop, ingest.CenterCrop, ingest.Stack, ingest.Hashed, ingest.Lookup)
ONLY_BUILT = (*FEATURES, *RECIPES, ingest.Columns, ingest.Rest, ingest.Csv, ingest.Proto, ingest.Limits)
PROTOCOLS = ("__arrow_c_stream__", "__bool__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__")


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in listed if each.name != "self"]
    return str(inspect.Signature(bare))


def members(kind, name):
    fields = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    own = {key for base in kind.__mro__ if base.__module__.startswith("ingest.") for key in vars(base)}
    for key in sorted(fields | own):
        if not key.startswith("_") or key in PROTOCOLS:
            value = getattr(kind, key, None)
            yield f"{name}.{key}{parameters(value) if callable(value) else ''}"


def python_surface():
    for name in ingest.__all__:
        value = getattr(ingest, name)
        if inspect.isfunction(value) or value in ONLY_BUILT:
            yield name + parameters(value)
        elif issubclass(value, Exception):
            yield f"class {name}({', '.join(base.__name__ for base in value.__bases__)})"
        else:
            yield name + (parameters(value) if value is ingest.Schema else "")
            yield from members(value, name)
    yield from (f"DataError.{key}" for key in sorted(vars(ingest.DataError("why"))))
    yield from members(ingest.stats.Stats, "Stream.stats")
    yield from members(ingest.stats.Skipped, "Stream.stats.skipped[n]")


def command_surface():
    group = typer.main.get_command(build_app())
    for name, command in {"": group, **group.commands}.items():
        for each in command.params:
            spellings = [each.metavar] if each.param_type_name == "argument" else each.opts + each.secondary_opts
            yield " ".join(filter(None, ["ingest", name, *spellings]))


def test_the_surface_is_the_one_that_is_promised():
    promised = Path(__file__).with_name("public_surface.txt").read_text().splitlines()
    assert [*python_surface(), *command_surface()] == promised
