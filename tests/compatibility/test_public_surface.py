"""The names, signatures and flags that are promised. Lines of public_surface.txt may be added, never changed."""

import ast
import dataclasses
import inspect
from pathlib import Path

import typer

import ingest
from ingest.cli.app import build_app
from ingest.conversion.summary import DryRun
from ingest.conversion.verification import Verdict

FEATURES = (ingest.Fixed, ingest.Ragged, ingest.Steps, ingest.Raw, ingest.Tensor, ingest.Image)
RECIPES = (ingest.RandomCrop, ingest.CenterCrop, ingest.Stack, ingest.Hashed, ingest.Lookup)
ONLY_BUILT = (*FEATURES, *RECIPES, ingest.Columns, ingest.Rest, ingest.Csv, ingest.Text, ingest.Proto, ingest.Limits)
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
    yield from members(DryRun, "convert(dry_run=True)")
    yield from members(Verdict, "verify()")
    yield from integrations_surface()


def integrations_surface():
    """It is read from the source, since importing these modules needs their frameworks."""
    for path in sorted(Path(ingest.__file__).with_name("integrations").glob("[!_]*.py")):
        body = ast.parse(path.read_text()).body
        (names,) = [each.value for each in body if ast.unparse(each).startswith("__all__")]
        classes = {each.name: each for each in body if isinstance(each, ast.ClassDef)}
        for name in ast.literal_eval(names):
            title = f"integrations.{path.stem}.{name}"
            yield f"class {title}({', '.join(ast.unparse(base).rpartition('.')[2] for base in classes[name].bases)})"
            for method in classes[name].body:
                if getattr(method, "name", None) == "__init__":
                    for argument in ast.walk(method.args):
                        argument.annotation = None
                    yield f"{title}({ast.unparse(method.args).removeprefix('self').removeprefix(', ')})"


def command_surface():
    group = typer.main.get_command(build_app())
    for name, command in {"": group, **group.commands}.items():
        for each in command.params:
            spellings = [each.metavar] if each.param_type_name == "argument" else each.opts + each.secondary_opts
            yield " ".join(filter(None, ["ingest", name, *spellings]))


def test_the_surface_is_the_one_that_is_promised():
    promised = Path(__file__).with_name("public_surface.txt").read_text().splitlines()
    assert [*python_surface(), *command_surface()] == promised
