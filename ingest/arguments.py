"""Checks of the numbers and switches that users pass."""

import operator
import re
from typing import Any

from ingest.errors import UsageError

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
