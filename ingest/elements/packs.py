"""The arguments of `pack`, and the packs that they make of some tokens. See docs/order.md for the rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.arguments import whole_number
from ingest.elements.arrays import dense_column, is_number
from ingest.elements.promotion import naming, type_name
from ingest.elements.tokens import Numbers, Tokens, gathered, list_form
from ingest.errors import DataError, SchemaError, UsageError
from ingest.native import packing as kernel
from ingest.schema.dtypes import is_bytes_or_text, shaped
from ingest.schema.schema import some_names

LONGEST = 1 << 28


@dataclass(frozen=True, eq=False)
class Packing:
    length: int | dict[str, int]
    method: str
    separator: Any
    padding: Any
    overlong: str
    drop_remainder: bool

    @classmethod
    def of(cls, length: Any, method: str, separator: Any, padding: Any, overlong: str, drop: bool) -> "Packing":
        if method not in ("concatenate", "best_fit"):
            raise UsageError(f'method must be "concatenate" or "best_fit", not {method!r}')
        if overlong not in ("raise", "split", "truncate"):
            raise UsageError(f'overlong must be "raise", "split" or "truncate", not {overlong!r}')
        if isinstance(length, Mapping):
            length = {name: whole_number(f"the length of {name!r}", each, 1, LONGEST) for name, each in length.items()}
            if method != "best_fit" or overlong == "split":
                raise UsageError(
                    'with a length for each column, rows must stay whole to stay paired; pass method="best_fit", and '
                    'for long rows overlong="truncate"'
                )
        else:
            length = whole_number("length", length, 1, LONGEST)
        if method == "concatenate" and overlong == "truncate":
            raise UsageError(
                '"concatenate" carries a long row on into the next pack; truncating needs method="best_fit"'
            )
        if method == "best_fit" and drop:
            raise UsageError('"best_fit" pads nearly every pack, so it has no remainder; leave drop_remainder out')
        return cls(length, method, separator, padding, overlong, bool(drop))

    def describe(self) -> str:
        """The arguments that decide which tokens a pack holds."""
        lengths = dict(sorted(self.length.items())) if isinstance(self.length, dict) else self.length
        words = [str(lengths), *[f"method={self.method!r}"] * (self.method != "concatenate")]
        words += ["separator=..."] * self.has_separator + [f"overlong={self.overlong!r}"] * self.keeps_rows_whole
        return ", ".join(words + ["drop_remainder=True"] * self.drop_remainder)

    @property
    def keeps_rows_whole(self) -> bool:
        return self.method == "best_fit"

    @property
    def has_separator(self) -> bool:
        own = self.separator.values() if isinstance(self.separator, Mapping) else [self.separator]
        return any(each is not None for each in own)

    @property
    def longest(self) -> int:
        return max(self.length.values(), default=1) if isinstance(self.length, dict) else self.length

    def schema(self, rows: pa.Schema) -> pa.Schema:
        """The columns of the packs. It raises if `rows` cannot be packed."""
        lengths, fields = self._lengths(rows.names), []
        for number, field in enumerate(rows):
            with naming(field.name):
                kind = list_form(field.type).values
                _one_value(self._separators(rows.names)[number], kind, "separator")
                _one_value(_own(self.padding, rows.names, "padding")[number], kind, "padding")
            fields.append((field.name, shaped(kind, (int(lengths[number]),))))
        added = [(name, shaped(pa.int32(), (int(lengths[n]),))) for n, name in self._added_names(rows.names)]
        return pa.schema(fields + added)

    def tokens(self, rows: pa.RecordBatch) -> tuple[Tokens, Numbers, int]:
        """The rows that are not empty, with their separators. Also their numbers, and how many tokens were cut off."""
        tokens = Tokens.of(rows, must_agree=not isinstance(self.length, dict))
        names, filled = tokens.names, np.flatnonzero(tokens.sizes.any(axis=1))
        lengths, separators, sizes = self._lengths(names), self._separators(names), tokens.sizes[filled]
        ends = (sizes > 0) & np.array([each is not None for each in separators])
        kept = np.minimum(sizes, lengths - ends) if self.overlong == "truncate" else sizes
        values = list(tokens.values)
        for n, name in enumerate(names):
            if ends[:, n].any() or (kept[:, n] < sizes[:, n]).any():
                with naming(name):
                    extended = pa.concat_arrays([values[n], _one_value(separators[n], values[n].type, "separator")])
                starts = np.stack([np.cumsum(sizes[:, n]) - sizes[:, n], np.full(len(sizes), len(values[n]))], axis=1)
                values[n] = gathered(extended, starts.ravel(), np.stack([kept[:, n], ends[:, n]], axis=1).ravel())
        lost = (sizes - kept)[:, slice(None) if isinstance(self.length, dict) else 0]
        return Tokens(names, values, kept + ends), filled, int(lost.sum())

    def concatenated(self, tokens: Tokens) -> pa.RecordBatch:
        """Cuts the tokens at every `length`."""
        length, total = self.longest, tokens.total
        edges = np.union1d(np.cumsum(tokens.sizes[:, 0]), np.arange(0, total, length))
        segments = edges[:-1, None].repeat(len(tokens.names), 1), np.diff(edges)[:, None].repeat(len(tokens.names), 1)
        return self._packs(tokens, edges[:-1] // length, *segments)

    def best_fit(self, tokens: Tokens) -> pa.RecordBatch:
        lengths, sizes = self._lengths(tokens.names), tokens.sizes
        starts = np.cumsum(sizes, axis=0) - sizes
        if len(overlong := np.argwhere(sizes > lengths)):
            if self.overlong == "raise":
                row, column = overlong[0]
                raise DataError(
                    f"a row has {sizes[row, column]:,} tokens{' with its separator' * self.has_separator}, more than "
                    f'the {lengths[column]:,} of a pack; pass overlong="split" or "truncate"',
                    feature=tokens.names[column],
                )
            pieces = -(-sizes[:, 0] // lengths[0])
            before = (np.arange(pieces.sum()) - (np.cumsum(pieces) - pieces).repeat(pieces))[:, None] * lengths
            starts, sizes = starts.repeat(pieces, 0) + before, np.minimum(sizes.repeat(pieces, 0) - before, lengths)
        # Each pack is known by its longest row. In the order of those rows, long and short ones come evenly mixed.
        packs = np.unique(kernel.best_fit(np.ascontiguousarray(sizes), lengths), return_inverse=True)[1]
        order = np.argsort(packs, kind="stable")
        return self._packs(tokens, packs[order], starts[order], sizes[order])

    def _packs(self, tokens: Tokens, packs: Numbers, starts: Numbers, sizes: Numbers) -> pa.RecordBatch:
        """From segments, in the order of their `packs`: where each starts in each column, and its size there."""
        names, count = tokens.names, int(packs[-1]) + 1
        lengths, paddings = self._lengths(names).tolist(), _own(self.padding, names, "padding")
        firsts = packs.searchsorted(np.arange(count + 1))
        ids = np.insert(np.arange(1, len(packs) + 1) - firsts[packs], firsts[1:], 0).astype(np.int32)
        columns, added = [], []
        for n, (values, length) in enumerate(zip(tokens.values, lengths, strict=True)):
            room = length - np.add.reduceat(sizes[:, n], firsts[:-1])
            with_room = np.insert(sizes[:, n], firsts[1:], room)
            if room.any() or self.keeps_rows_whole:
                values = values.cast(pa.int64()) if pa.types.is_null(values.type) else values
                with naming(names[n]):
                    filler = pa.repeat(_one_value(paddings[n], values.type, "padding")[0], int(room.max()))
                values = gathered(
                    pa.concat_arrays([values, filler]), np.insert(starts[:, n], firsts[1:], len(values)), with_room
                )
            columns.append(dense_column(values, count, (length,)))
            if not n or isinstance(self.length, dict):
                added += [dense_column(each, count, (length,)) for each in _numbering(ids, with_room, length)]
        return pa.RecordBatch.from_arrays(columns + added, names + [name for _, name in self._added_names(names)])

    def _added_names(self, names: list[str]) -> list[tuple[int, str]]:
        """The columns that packing adds, each with the number of the column that it describes."""
        prefixes = [f"{name}_" for name in names] if isinstance(self.length, dict) else [""]
        added = [(n, prefix + kind) for n, prefix in enumerate(prefixes) for kind in ("segment_ids", "positions")]
        if taken := [name for _, name in added if name in names]:
            raise SchemaError("pack adds a column of this name; rename it, or leave it out", feature=taken[0])
        return added

    def _lengths(self, names: list[str]) -> Numbers:
        lengths = _own(self.length, names, "length")
        if None in lengths:
            raise SchemaError("pack has no length for it; give one, or use select", feature=names[lengths.index(None)])
        return np.array(lengths, np.int64)

    def _separators(self, names: list[str]) -> list[Any]:
        separators = _own(self.separator, names, "separator")
        if self.has_separator and not isinstance(self.length, dict) and None in separators:
            reason = "it needs a separator too, since all columns of a row have one length"
            raise SchemaError(reason, feature=names[separators.index(None)])
        return separators


def _own(given: Any, names: list[str], what: str) -> list[Any]:
    """Each column's value of an argument that is one value, or a dict of them."""
    if not isinstance(given, Mapping):
        return [given] * len(names)
    if unknown := given.keys() - set(names):
        raise SchemaError(
            f"pack's {what} names {some_names(map(str, unknown))}, but the columns are {some_names(names)}"
        )
    return [given.get(name) for name in names]


def _one_value(value: Any, kind: pa.DataType, what: str) -> pa.Array:
    """A separator or padding value as an array of one. None, and 0 for text, give the type's blank."""
    try:
        if value is None or (what == "padding" and is_bytes_or_text(kind) and value == 0):
            value = "" if is_bytes_or_text(kind) else 0
        array = pa.array([value.item() if isinstance(value, np.generic) else value])
        fitted = array.cast(kind)
        if is_number(array.type) != is_number(kind) or (kind == pa.bool_() and value not in (0, 1)):
            raise ValueError
    except (ValueError, TypeError, OverflowError, NotImplementedError):
        raise SchemaError(
            f"the {what} {value!r} does not fit {type_name(kind)}; a dict gives each column a {what} of its own"
        ) from None
    return fitted


def _numbering(ids: Any, sizes: Numbers, length: int) -> tuple[pa.Array, pa.Array]:
    """The segment id and the position of each token, from the id and size of each segment. Padding has id 0."""
    import pyarrow.compute

    is_filled = sizes > 0
    runs = pa.RunEndEncodedArray.from_arrays(np.cumsum(sizes[is_filled]), ids[is_filled])
    counting_then_zeros = np.concatenate([np.arange(length, dtype=np.int32), np.zeros(length, np.int32)])
    positions = gathered(pa.array(counting_then_zeros), np.where(ids, 0, length), sizes)
    return pyarrow.compute.run_end_decode(runs), positions
