"""Features that turn text or whole numbers into ids for an embedding table."""

from __future__ import annotations

import collections
import functools
import hashlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.arguments import whole_number
from ingest.errors import SchemaError, UsageError
from ingest.schema.dtypes import TEXT_OR_INTEGER
from ingest.schema.features import Feature, Fixed, as_default, as_flag, token_bytes

_MAX_SHOWN = 8


class Ids(Feature, abstract=True):
    """What `Hashed` and `Lookup` share. Both treat a whole number as its decimal text, so 7 and "7" get one id."""

    default: Any
    nullable: bool

    @property
    def arrow_type(self) -> pa.DataType:
        return pa.int64()

    def stored(self) -> Fixed:
        return Fixed(TEXT_OR_INTEGER, default=self.default, nullable=self.nullable, key=self.key)

    def decoded_bytes(self, record_bytes: float) -> float:
        return 8

    def _settle(self, **values: Any) -> None:
        default = as_default(self.default, TEXT_OR_INTEGER, ())
        super()._settle(default=default, nullable=as_flag("nullable", self.nullable), **values)


@dataclass(frozen=True, repr=False)
class Hashed(Ids):
    """A column of int64 ids, made by hashing text, bytes or whole numbers as `tf.strings.to_hash_bucket_fast` does.

    A whole number counts as its decimal text, so 7 and "7" get one id. It may also be the type in `Stack` or `Ragged`.

    Args:
        buckets: How many ids there are. Each is below this number.
        default: The value, not the id, that is hashed for a record that lacks the feature.
        nullable: Whether such a record gives null, where there is no default. Otherwise it is an error.
        key: The name in the records, where the column is to have another.

    Example:
        >>> schema = {"site": ingest.Hashed(100_000, default=""), "tags": ingest.Ragged(ingest.Hashed(1000))}
    """

    buckets: int
    _: KW_ONLY
    default: str | bytes | int | None = None
    nullable: bool = False
    key: str | None = None

    def __post_init__(self) -> None:
        self._settle(buckets=_count("buckets", self.buckets, 1, 2**63 - 1))


@dataclass(frozen=True, repr=False)
class Lookup(Ids):
    """A column of int64 ids, which are the values' indices in a vocabulary, as in `tf.lookup.StaticVocabularyTable`.

    A whole number counts as its decimal text, so 7 and "7" get one id. It may also be the type in `Stack` or `Ragged`.

    Args:
        vocabulary: The known values, as text, bytes or whole numbers, in the order of their ids.
        oov_buckets: How many ids follow the vocabulary's. Unknown values are hashed into them, or with 0 are errors.
        default: The value, not the id, that is looked up for a record that lacks the feature.
        nullable: Whether such a record gives null, where there is no default. Otherwise it is an error.
        key: The name in the records, where the column is to have another.

    Example:
        >>> rows = ingest.stream("data/train-*", {"name": ingest.Lookup(["circle", "cross"])})
        >>> rows.take(3).to_table().to_pydict()  # The names are cross, triangle and circle.
        {'name': [1, 2, 0]}
    """

    vocabulary: Sequence[str | bytes | int]
    oov_buckets: int = 1
    _: KW_ONLY
    default: str | bytes | int | None = None
    nullable: bool = False
    key: str | None = None

    def __post_init__(self) -> None:
        oov_buckets = _count("oov_buckets", self.oov_buckets, 0, 2**62)
        self._settle(vocabulary=_as_vocabulary(self.vocabulary), oov_buckets=oov_buckets)
        if not self.vocabulary:
            raise SchemaError("the vocabulary is empty; to hash every value, use Hashed")
        if len(set(tokens := self.tokens())) < len(tokens):
            repeated = collections.Counter(tokens).most_common(1)[0][0]
            raise SchemaError(f"the vocabulary has {self.vocabulary[tokens.index(repeated)]!r:.80} more than once")

    def tokens(self) -> list[bytes]:
        """The vocabulary, as the bytes that values are compared with."""
        return list(map(token_bytes, self.vocabulary))

    @functools.cached_property
    def _digest(self) -> str:
        """Stands for a long vocabulary in `repr`, which must still tell one vocabulary from another."""
        return hashlib.sha256(repr(self.tokens()).encode()).hexdigest()[:32]

    def __repr__(self) -> str:
        size = len(self.vocabulary)
        shown = repr(list(self.vocabulary)) if size <= _MAX_SHOWN else f"<{size:,} values, digest {self._digest}>"
        options = [f", {name}={value!r}" for name, value in self.arguments().items() if name != "vocabulary"]
        return f"Lookup({shown}{''.join(options)})"


def _count(name: str, value: Any, least: int, most: int) -> int:
    try:
        return whole_number(name, value, least, most)
    except UsageError as error:
        raise SchemaError(str(error)) from None


def _as_vocabulary(given: Any) -> tuple[str | bytes | int, ...]:
    if isinstance(given, set | frozenset):
        raise SchemaError("a set has another order in each process, and so would the ids; pass sorted(vocabulary)")
    if isinstance(given, str | bytes) or not np.iterable(given):
        raise SchemaError(f"the vocabulary is a list of values, not {given!r:.80}; to use a file, pass its lines")
    if isinstance(given, dict) and list(given.values()) != list(range(len(given))):
        raise SchemaError("a value's id is its position in the vocabulary; pass a list of the values in that order")
    values = given.to_pylist() if isinstance(given, pa.Array | pa.ChunkedArray) else given
    values = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
    for value in values:
        if type(value) not in (str, bytes, int):
            raise SchemaError(f"a vocabulary holds text, bytes or whole numbers, not {value!r:.80}")
    return values
