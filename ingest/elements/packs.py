"""The arguments of `pack`, and the packs that they make of some tokens. See docs/internals/order.md for the rules."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.arguments import whole_number
from ingest.elements.arrays import Numbers, is_number
from ingest.elements.promotion import naming, type_name
from ingest.elements.tokens import Tokens, gathered, list_form
from ingest.errors import DataError, IngestWarning, SchemaError, UsageError
from ingest.native import packing as kernel
from ingest.schema.arrays import number_array, shaped_array
from ingest.schema.dtypes import is_bytes_or_text, shaped
from ingest.schema.schema import some_names

LONGEST = 1 << 28
_INT32 = pa.int32()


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
        lengths, fields = self.lengths(rows.names), []
        for number, field in enumerate(rows):
            with naming(field.name):
                kind = list_form(field.type).values
                _one_value(self._separators(rows.names)[number], kind, "separator")
                _one_value(_own(self.padding, rows.names, "padding")[number], kind, "padding")
            fields.append((field.name, shaped(kind, (int(lengths[number]),))))
        added = [(name, shaped(pa.int32(), (int(lengths[n]),))) for n, name in self.added_names(rows.names)]
        return pa.schema(fields + added)

    def tokens(self, rows: pa.RecordBatch) -> tuple[Tokens, Numbers, int]:
        """The rows that are not empty, with their separators. Also their numbers, and how many tokens were cut off."""
        tokens = Tokens.of(rows, must_agree=not isinstance(self.length, dict))
        names, filled = tokens.names, np.flatnonzero(tokens.sizes.any(axis=1))
        lengths, separators, sizes = self.lengths(names), self._separators(names), tokens.sizes[filled]
        ends = (sizes > 0) & np.array([each is not None for each in separators])
        kept = np.minimum(sizes, lengths - ends) if self.overlong == "truncate" else sizes
        values = list(tokens.values)
        for n, name in enumerate(names):
            if ends[:, n].any() or (kept[:, n] < sizes[:, n]).any():
                with naming(name):
                    separator = _one_value(separators[n], values[n].type, "separator")
                extended = pa.concat_arrays([*values[n].chunks, separator])
                starts = np.stack([np.cumsum(sizes[:, n]) - sizes[:, n], np.full(len(sizes), len(values[n]))], axis=1)
                stretches = np.stack([kept[:, n], ends[:, n]], axis=1).ravel()
                values[n] = pa.chunked_array([gathered(extended, starts.ravel(), stretches)])
        lost = (sizes - kept)[:, slice(None) if isinstance(self.length, dict) else 0]
        return Tokens(names, values, kept + ends), filled, int(lost.sum())

    def concatenated(self, tokens: Tokens) -> "Packs":
        """Cuts the tokens at every `length`."""
        length, columns = self.longest, len(tokens.names)
        ends = np.cumsum(tokens.sizes[:, 0])
        edges = np.sort(
            np.concatenate([np.arange(0, tokens.total, length), ends[:-1][ends[:-1] % length > 0], ends[-1:]])
        )
        starts, sizes = edges[:-1, None].repeat(columns, 1), np.diff(edges)[:, None].repeat(columns, 1)
        return Packs(self, tokens, edges[:-1] // length, starts, sizes)

    def best_fit(self, tokens: Tokens) -> "Packs":
        return self.refitted(tokens, tokens.sizes, np.ones(len(tokens.sizes), bool))[0]

    def refitted(self, tokens: Tokens, sizes: Numbers, present: NDArray[np.bool_]) -> tuple["Packs", Numbers]:
        """Fits rows of these `sizes` together, and then leaves out those that are not `present` in `tokens`.

        It also gives the number that each remaining pack would have had with all the rows.
        """
        lengths = self.lengths(tokens.names)
        starts = np.cumsum(sizes * present[:, None], axis=0) - sizes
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
            present = present.repeat(pieces)
        # The kernel gives each row the number of the longest row in its pack. Sorting the packs by that keeps them
        # in the order of the input, so packs of long rows do not all come first.
        packs = np.unique(kernel.best_fit(np.ascontiguousarray(sizes), lengths), return_inverse=True)[1]
        order = np.argsort(packs, kind="stable")
        order = order[present[order]]
        numbers, packs = np.unique(packs[order], return_inverse=True)
        return Packs(self, tokens, packs, starts[order], sizes[order]), numbers

    def added_names(self, names: list[str]) -> list[tuple[int, str]]:
        """The columns that packing adds, each with the number of the column that it describes."""
        prefixes = [f"{name}_" for name in names] if isinstance(self.length, dict) else [""]
        added = [(n, prefix + kind) for n, prefix in enumerate(prefixes) for kind in ("segment_ids", "positions")]
        if taken := [name for _, name in added if name in names]:
            raise SchemaError("pack adds a column of this name; rename it, or leave it out", feature=taken[0])
        return added

    def lengths(self, names: list[str]) -> Numbers:
        lengths = _own(self.length, names, "length")
        if None in lengths:
            raise SchemaError("pack has no length for it; give one, or use select", feature=names[lengths.index(None)])
        return np.array(lengths, np.int64)

    def _warn_of_ids_in_mask(self, name: str) -> None:
        """A tokenizer's `attention_mask` holds integers, so the id of a token would fit in it, and go unnoticed."""
        for what, value in ("separator", self.separator), ("padding", self.padding):
            if not isinstance(value, Mapping) and value not in (None, 0, 1):
                warnings.warn(
                    f"The {what} {value!r} is put into {name!r} too, which seems to be a mask. A dict gives each "
                    f"column its own {what}. Or leave the mask out with select, since segment_ids is 0 in padding.",
                    IngestWarning,
                    stacklevel=1,
                )

    def _separators(self, names: list[str]) -> list[Any]:
        separators = _own(self.separator, names, "separator")
        if masks := [name for name in names if name.endswith("mask")]:
            self._warn_of_ids_in_mask(masks[0])
        if self.has_separator and not isinstance(self.length, dict) and None in separators:
            reason = "it needs a separator too, since all columns of a row have one length"
            raise SchemaError(reason, feature=names[separators.index(None)])
        return separators


class Packs:
    """Some packs, as their segments in order: the pack of each, and its start and size in each column of the tokens.

    They are made a few at a time, so that a batch which the caller keeps does not keep a great many others.
    """

    def __init__(self, packing: Packing, tokens: Tokens, packs: Numbers, starts: Numbers, sizes: Numbers) -> None:
        self._packs, self._starts, self._sizes = packs, starts, sizes
        self._firsts = packs.searchsorted(np.arange(packs[-1] + 2))
        self._lengths, self._numbered = packing.lengths(tokens.names).tolist(), len(tokens.names)
        if not isinstance(packing.length, dict):
            self._numbered = 1
        self._names = tokens.names + [name for _, name in packing.added_names(tokens.names)]
        self._rooms = self._lengths - np.add.reduceat(sizes, self._firsts[:-1])
        self._values, self._is_in_order = list(tokens.values), not (packing.keeps_rows_whole or self._rooms.any())
        for n, padding in enumerate([] if self._is_in_order else _own(packing.padding, tokens.names, "padding")):
            values = self._values[n].cast(pa.int64()) if pa.types.is_null(self._values[n].type) else self._values[n]
            with naming(tokens.names[n]):
                filler = pa.repeat(_one_value(padding, values.type, "padding")[0], self._lengths[n])
            self._values[n] = pa.concat_arrays([*values.chunks, filler])
        sized = zip(self._values, self._lengths, strict=True)
        self._types = [(shaped(values.type, (length,)), shaped(_INT32, (length,))) for values, length in sized]

    def __len__(self) -> int:
        return len(self._firsts) - 1

    def made(self, packs: range) -> pa.RecordBatch:
        firsts = self._firsts[packs.start : packs.stop + 1]
        own, columns, added = slice(firsts[0], firsts[-1]), [], []
        for n, (values, length, kinds) in enumerate(zip(self._values, self._lengths, self._types, strict=True)):
            sizes = np.ascontiguousarray(self._sizes[own, n])
            if self._is_in_order:
                # Copying the tokens would take as long as all the rest, so the packs are a view of the decoded rows.
                parts = values[packs.start * length : packs.stop * length].chunks
                values = parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
            else:
                # The padding lies behind the tokens, and each pack ends with a stretch of it.
                ends, rooms = firsts[1:] - firsts[0], self._rooms[packs.start : packs.stop, n]
                starts = np.insert(self._starts[own, n], ends, len(values) - length)
                values = gathered(values, starts, np.insert(sizes, ends, rooms))
            columns.append(shaped_array(kinds[0], values, (length,), len(packs)))
            for numbers in kernel.number_tokens(self._packs[own], sizes, length) if n < self._numbered else ():
                added.append(shaped_array(kinds[1], number_array(_INT32, numbers), (length,), len(packs)))
        return pa.RecordBatch.from_arrays(columns + added, self._names)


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
