"""Calling a user's function, and carrying its exception back."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest.errors import SchemaError, UsageError

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Function:
    """A function of one element."""

    call: Callable[..., Any]
    takes_rng: bool
    unpacks: range
    """The lengths of the tuples that it takes as separate arguments, as tf.data passes them."""

    @classmethod
    def of(cls, call: Any, method: str, may_take_rng: bool = True) -> "Function":
        callable_argument(call, method)
        try:
            parameters = dict(inspect.signature(call).parameters)
        except (ValueError, TypeError):
            return cls(call, False, range(0))
        is_bound = isinstance(call, functools.partial) and "rng" in call.keywords
        takes_rng = may_take_rng and not is_bound and parameters.pop("rng", None) is not None
        positional = [each for each in parameters.values() if each.kind in _POSITIONAL]
        has_rest = any(each.kind is each.VAR_POSITIONAL for each in parameters.values())
        least = sum(each.default is each.empty for each in positional)
        return cls(call, takes_rng, range(least, 2**31 if has_rest else len(positional) + 1))

    @property
    def name(self) -> str:
        call = self.call.func if isinstance(self.call, functools.partial) else self.call
        return getattr(call, "__name__", type(call).__name__)

    def __call__(self, element: Any, key: int = 0) -> Any:
        arguments = element if type(element) is tuple and len(element) in self.unpacks else (element,)
        if self.takes_rng:
            return self.call(*arguments, rng=np.random.Generator(np.random.PCG64(key)))
        return self.call(*arguments)

    def holds(self, element: Any, key: int = 0) -> bool:
        verdict = self(element, key)
        if verdict is None or (isinstance(verdict, np.ndarray) and verdict.size != 1):
            found = "None" if verdict is None else f"an array of shape {verdict.shape}"
            raise SchemaError(
                f"{self.name} must return one truth value, not {found}. After batch an element is a whole batch, so "
                "to test rows, do so before it"
            )
        return bool(verdict)


def callable_argument(call: Any, method: str) -> Callable[..., Any]:
    if not callable(call):
        raise UsageError(f"{method} takes a function, not {type(call).__name__}")
    return call


@dataclass(frozen=True)
class Failure:
    """An exception that is returned and not raised, so that the rows before it are still delivered."""

    error: BaseException

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a Ray worker pickles one, and it must keep its traceback.
        from ingest.actors.serialization import PickledError

        return _from_worker, (PickledError.of(self.error),)


def _from_worker(raised: Any) -> Failure:
    return Failure(raised.error())
