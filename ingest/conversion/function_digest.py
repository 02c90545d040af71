"""A digest of a user's function, which tells whether a later run has another version of it.

It is the same in every process, and does not depend on file names, line numbers or comments.
"""

import datetime
import decimal
import dis
import enum
import functools
import hashlib
import inspect
import itertools
import pathlib
import re
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_PLAIN = (
    *(type(None), type(...), bool, int, float, complex, str, bytes, range, slice, np.generic, np.dtype),
    *(enum.Enum, pathlib.PurePath, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta),
)
_CHANGING_METHODS = {"append", "appendleft", "extend", "add", "update", "setdefault", "pop", "insert", "clear"}
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_MAX_DEPTH = 50


def function_digest(function: Any) -> str:
    """It covers the function's code, the plain values that it uses, and likewise the user's functions that it calls."""
    digest = hashlib.sha256()
    for token in _tokens(function, {}, 0, is_root=True):
        data = token if isinstance(token, bytes) else token.encode(errors="backslashreplace")
        digest.update(b"%d:%b" % (len(data), data))
    return digest.hexdigest()[:32]


def _tokens(value: Any, seen: dict[int, Any], depth: int, is_root: bool = False) -> Iterator[str | bytes]:
    yield type(value).__name__
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (str(value.dtype), str(value.shape), value.tobytes())
    elif isinstance(value, set | frozenset):
        # A set's own order differs between processes.
        yield from sorted(repr(list(_tokens(each, dict(seen), depth + 1))) for each in value)
    elif id(value) not in seen and depth < _MAX_DEPTH:
        # `seen` ends cycles. A container is forgotten again below, since two equal ones may be one object in one
        # process and two in another.
        seen[id(value)] = value
        for part in _parts(value, is_root):
            yield from _tokens(
                part, seen, depth + 1, is_root and isinstance(value, functools.partial | types.MethodType)
            )
        if isinstance(value, tuple | list | Mapping | types.CodeType):
            del seen[id(value)]
        yield "end"


def _parts(value: Any, is_root: bool) -> list[Any]:
    """What a value's behaviour depends on. Of code and objects from installed packages, that is only their name.

    The function that the user passed is always looked into, since the user's own package may be installed too.
    """
    if isinstance(value, tuple | list | np.ndarray):
        return list(value)
    if isinstance(value, Mapping):
        return [*value.items()]
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, types.FunctionType):
        is_library = value.__code__.co_filename.startswith(_LIBRARY_FOLDERS) and not hasattr(value, "__wrapped__")
        return [value.__qualname__] if is_library and not is_root else _function_parts(value)
    if isinstance(value, type):
        methods = [vars(each) for each in value.__mro__ if _is_users(each)]
        return [value.__qualname__, *(each[name] for each in methods for name in each if _is_behaviour(name))]
    if isinstance(value, types.ModuleType | types.BuiltinFunctionType | np.ufunc):
        return [value.__name__]
    if is_root or isinstance(value, types.SimpleNamespace) or _is_users(type(value)):
        return [type(value), getattr(value, "__dict__", None)]
    return [inspect.getattr_static(value, "__wrapped__", None)]


def _function_parts(function: types.FunctionType) -> list[Any]:
    instructions = list(_instructions(function.__code__))
    # What the function itself changes, such as a counter or a cache, says nothing about its version.
    changed = {each.argval for each in instructions if each.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    values = {each.argval: function.__globals__.get(each.argval) for each in instructions if "GLOBAL" in each.opname}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        values[name] = None if cell == types.CellType() else cell.cell_contents
    in_modules = []
    for load, use in itertools.pairwise(instructions):
        if load.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and use.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            owner = values.get(load.argval)
            if isinstance(owner, types.ModuleType):
                in_modules += [getattr(owner, use.argval, None)] if _is_users(owner) else []
            elif use.argval in _CHANGING_METHODS:
                changed.add(load.argval)
    used = [value for name, value in values.items() if name not in changed]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *used, *in_modules]


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _is_behaviour(name: str) -> bool:
    return name == "__call__" or not name.startswith("__")


def _is_users(thing: type | types.ModuleType) -> bool:
    """Whether a class or module is the user's own, rather than Python's or an installed package's."""
    module = inspect.getmodule(thing)
    if module is None or module.__name__ == "__main__":
        return True
    return not (getattr(module, "__file__", None) or _LIBRARY_FOLDERS[0]).startswith(_LIBRARY_FOLDERS)
