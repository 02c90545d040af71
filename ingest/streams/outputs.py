"""The part of a stream that says what a pass gives: arrays, tensors, a table or files."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import pyarrow as pa

from ingest import storage
from ingest.elements.uniform import with_schema
from ingest.errors import UsageError
from ingest.formats.parquet.applied_features import with_applied_features
from ingest.outputs.deliveries import AsElements, AsNumpy, AsTensors, Output
from ingest.outputs.to_jax import Jax
from ingest.outputs.to_paddle import Paddle
from ingest.outputs.to_torch import Torch, register_as_dataset
from ingest.streams import tables
from ingest.streams.passes import Passes
from ingest.transforms.functions import callable_argument

T = TypeVar("T")


class Outputs(Passes):
    def numpy(self, *, ragged: str | None = None) -> Self:
        """The same stream, with each batch as writable NumPy arrays.

        With `ragged="offsets"`, a column of lists is `(values, offsets)`, with one more offset than rows.
        """
        return self._with_output(AsNumpy(ragged), ".numpy()")

    def torch(self, device: Any = None, *, ragged: str | None = None) -> Self:
        """The same stream, with each batch as tensors. With a `device`, the next is copied while this one is used.

        Text and bytes are passed on as lists.
        With `ragged="offsets"`, a column of lists is `(values, offsets)`, for `EmbeddingBag(include_last_offset=True)`.
        """
        output = AsTensors(ragged, framework=Torch, device=device)
        register_as_dataset(type(self))
        return self._with_output(output, ".torch()")

    def jax(self, device: Any = None, *, ragged: str | None = None) -> Self:
        """The same stream, with each batch as JAX arrays. `device` is a device, its name or a sharding.

        With a sharding that spans several processes, a sharded stream gives global arrays, in which this process's
        batch is its part of the first dimension.
        """
        return self._with_output(AsTensors(ragged, framework=Jax, device=device), ".jax()")

    def paddle(self, device: Any = None, *, ragged: str | None = None) -> Self:
        """The same stream, with each batch as Paddle tensors. `device` is a place or its name."""
        return self._with_output(AsTensors(ragged, framework=Paddle, device=device), ".paddle()")

    def as_numpy_iterator(self) -> Iterator[Any]:
        """The next pass, one element at a time."""
        return iter(self._with_output(AsElements()))

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """The next pass, for DuckDB, Polars and others. It begins at the first read, not at a look at the schema."""
        declared = tables.declared_schema(self._node, self._recorder)
        node, epoch = self._ranks.bound(), self.current_epoch
        schema = tables.probed_schema(node, epoch) if declared is None else declared.to_arrow()

        def batches() -> Iterator[pa.RecordBatch]:
            yield from (with_schema(batch, schema) for batch in self._next_pass() if batch.num_rows)

        return pa.RecordBatchReader.from_batches(schema, batches()).__arrow_c_stream__(requested_schema)

    def to_table(self) -> pa.Table:
        """The next pass, all in memory."""
        tables.check_ends(self._node, "to_table")
        declared = tables.declared_schema(self._node, self._recorder)
        return tables.as_table(self._next_pass(), declared)

    def to_parquet(
        self,
        uri: str | os.PathLike[str],
        *,
        shards: int | None = None,
        compression: str | None = "zstd",
        overwrite: bool = False,
        storage_options: storage.Options | None = None,
    ) -> list[str]:
        """Write the next pass to a folder, a file or a shard set such as `train@8.parquet`. Gives the files' URLs."""
        from ingest.writing import write_parquet

        options = {"shards": shards, "compression": compression, "storage_options": storage_options}
        return self._write("to_parquet", write_parquet, uri, overwrite=overwrite, **options)

    def to_tfrecord(
        self,
        uri: str | os.PathLike[str],
        *,
        shards: int | None = None,
        compression: str | None = None,
        format: str = "tfrecord",
        round_floats: bool = False,
        overwrite: bool = False,
        storage_options: storage.Options | None = None,
    ) -> list[str]:
        """Write the next pass as Examples, to a place given as for `to_parquet`. Gives the files' URLs.

        `compression` is "gzip", "zlib" or "zstd". `format="records"` writes one column of bytes as it is. An Example
        has no float64, so values that float32 does not hold are refused unless `round_floats`.
        """
        from ingest.writing import write_tfrecord

        options = {"shards": shards, "compression": compression, "storage_options": storage_options}
        write = functools.partial(write_tfrecord, format=format, round_floats=round_floats)
        return self._write("to_tfrecord", write, uri, overwrite=overwrite, **options)

    def reduce(self, initial_state: T, reduce_func: Callable[[T, Any], T]) -> T:
        """Fold the elements of the next pass with `reduce_func(state, element)`."""
        tables.check_ends(self._node, "reduce")
        with contextlib.closing(self._next_pass(AsElements())) as elements:
            return functools.reduce(callable_argument(reduce_func, "reduce"), elements, initial_state)

    def apply(self, fn: Callable[[Self], T]) -> T:
        """`fn(self)`, so that a function of streams reads as a step of the chain."""
        return callable_argument(fn, "apply")(self)

    def get_single_element(self) -> Any:
        """The element of a stream that has exactly one."""
        with contextlib.closing(self._next_pass(AsElements())) as elements:
            first = list(itertools.islice(elements, 2))
        if len(first) != 1:
            found = "more; use take(1), or a batch that holds all rows" if first else "none"
            raise UsageError(f"get_single_element needs a stream of one element, and this one has {found}")
        return first[0]

    def _write(self, method: str, write: Callable[..., list[str]], uri: Any, **options: Any) -> list[str]:
        tables.check_ends(self._node, method)
        declared = tables.declared_schema(self._node, self._recorder)
        with tables.of_one_schema(self._next_pass(), declared) as (schema, batches):
            if declared is not None and method == "to_parquet":
                schema = with_applied_features(declared)
            return write(batches, uri, schema=schema, **options)

    def _with_output(self, output: Output, name: str = "") -> Self:
        same = object.__new__(type(self))
        vars(same).update(vars(self), _output=output, _output_name=name)
        return same
