"""Checks of the names, numbers and switches that users pass."""

import difflib
import functools
import inspect
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from ingest.errors import UsageError, UsageTypeError

F = TypeVar("F", bound=Callable[..., Any])

_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def whole_number(name: str, value: Any, least: int = 0, most: int = 2**62) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= operator.index(value) <= most:
        bound = f"of {least} or more" if most == 2**62 else f"from {least} to {most}"
        raise UsageError(name + f" must be a whole number {bound}, not {value!r}")
    return operator.index(value)


def byte_size(name: str, value: Any) -> int:
    """The bytes in a size with a unit, such as "256MiB" or "1.5 GB"."""
    match = isinstance(value, str) and re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b\s*", value.lower())
    if not match:
        raise UsageError(f'{name} is a size in bytes, not in rows, and needs a unit, as in "256MiB"; got {value!r}')
    number, unit, binary = match.groups("")
    return whole_number(f"{name} in bytes", int(float(number) * (1024 if binary else 1000) ** _POWERS[unit]), 1)


def true_or_false(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{name} must be True or False, not {value!r}")
    return value


def explaining(habits: Mapping[str, str]) -> Callable[[F], F]:
    """Make a function answer an unknown keyword with what to write instead. `habits` has that for other libraries'."""

    def decorate(function: F) -> F:
        parameters = inspect.signature(function).parameters.values()
        known = [each.name for each in parameters if each.name != "self" and each.kind is not each.VAR_POSITIONAL]
        title = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]

        @functools.wraps(function)
        def checked(*positional: Any, **named: Any) -> Any:
            for name in named:
                if name not in known:
                    close = difflib.get_close_matches(name, known, 1)
                    other = f"did you mean {close[0]}=?" if close else f"it takes {', '.join(known)}"
                    raise UsageTypeError(f"{title} has no argument {name!r}; {habits.get(name, other)}")
            return function(*positional, **named)

        return cast(F, checked)

    return decorate
