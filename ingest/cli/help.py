"""The layout of `--help`.

Typer's own shows Python types and ranges, such as `<bool>` and `[x>=0]`, and its boxes leave little of 80 columns for
the explanations. It has no setting for either.
"""

from typing import Any

from typer import TyperException
from typer.core import TyperArgument, TyperCommand, TyperGroup


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except TyperException as error:
            # A lone path is taken for the last argument, so Typer would say that the first one is missing.
            if isinstance(getattr(error, "param", None), TyperArgument):
                names = [each.metavar for each in self.params if isinstance(each, TyperArgument)]
                error.param_hint = " or ".join(map(repr, names))  # type: ignore[attr-defined]
            raise

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(_spelling(each) for each in self.params if isinstance(each, TyperArgument)), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self.get_params(ctx), formatter)


class Group(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        # Typer would cut each summary off at the end of its line.
        with formatter.section("Commands"):
            formatter.write_dl([(name, (each.help or "").split("\n")[0]) for name, each in self.commands.items()])
        _write_parameters(self.get_params(ctx), formatter)


def _write_parameters(parameters: list[Any], formatter: Any) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for each in parameters:
        title = "Arguments" if isinstance(each, TyperArgument) else each.rich_help_panel or "Options"
        has_default = each.default is not None and not isinstance(each.default, bool)
        text = f"{each.help} The default is {each.default}." if has_default else each.help
        sections.setdefault(title, []).append((_spelling(each), text))
    for title, rows in sections.items():
        with formatter.section(title):
            formatter.write_dl(rows)


def _spelling(parameter: Any) -> str:
    if isinstance(parameter, TyperArgument):
        return f"{parameter.metavar}{'...' * (parameter.nargs != 1)}"
    if parameter.secondary_opts == [f"--no-{parameter.opts[0][2:]}"]:
        return f"--[no-]{parameter.opts[0][2:]}"
    flags = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {parameter.metavar}"
