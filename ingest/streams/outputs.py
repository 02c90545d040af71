"""The part of a stream that says what a pass gives: arrays, tensors, a table or files."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import pyarrow as pa

from ingest import storage
from ingest.elements.uniform import with_schema
from ingest.errors import UsageError
from ingest.formats.parquet.applied_features import with_applied_features
from ingest.hints import ParquetCompression, Path, TFRecordCompression
from ingest.outputs.deliveries import AsElements, AsNumpy, AsTensors, Output
from ingest.outputs.to_jax import Jax
from ingest.outputs.to_paddle import Paddle
from ingest.outputs.to_torch import Torch, register_as_dataset
from ingest.streams import tables
from ingest.streams.passes import Passes
from ingest.transforms.functions import callable_argument

if TYPE_CHECKING:
    from jax import Device as JaxDevice
    from jax.sharding import Sharding
    from paddle.base.core import Place
    from torch import device as TorchDevice

T = TypeVar("T")


class Outputs(Passes):
    def numpy(self, *, ragged: Literal["offsets"] | None = None) -> Self:
        """Deliver each batch as writable NumPy arrays, nested as the elements are.

        The result shares its epoch and its state with this stream. Without `batch`, it still gives many rows at a time;
        for single rows, use `as_numpy_iterator`.

        Args:
            ragged: "offsets" gives a column of lists as `(values, offsets)`, with one more offset than rows. By default
                it is an array of arrays.

        Example:
            >>> rows = ingest.from_tensor_slices({"tags": [[7, 8], [9]]})
            >>> next(iter(rows.batch(2).numpy(ragged="offsets")))
            {'tags': (array([7, 8, 9]), array([0, 2, 3]))}
        """
        return self._with_output(AsNumpy(ragged), ".numpy()")

    def torch(self, device: str | int | TorchDevice | None = None, *, ragged: Literal["offsets"] | None = None) -> Self:
        """Deliver each batch as PyTorch tensors, nested as the elements are. Iterate the result without a `DataLoader`.

        The result shares its epoch and its state with this stream. Text and bytes are passed on as lists. Any other
        column must hold numbers of one shape and no nulls, so pad lists with `padded_batch` or pass `ragged`.

        Args:
            device: Where to put the tensors, such as "cuda". The next batch is copied while this one is in use.
            ragged: "offsets" gives a column of lists as `(values, offsets)`, which is what
                `EmbeddingBag(include_last_offset=True)` takes.
        """
        output = AsTensors(ragged, framework=Torch, device=device)
        register_as_dataset(type(self))
        return self._with_output(output, ".torch()")

    def jax(
        self, device: str | JaxDevice | Sharding | None = None, *, ragged: Literal["offsets"] | None = None
    ) -> Self:
        """Deliver each batch as JAX arrays, nested as the elements are.

        The result shares its epoch and its state with this stream. Each column must hold numbers of one shape and no
        nulls, so leave text out with `select`.

        Args:
            device: A device, its name such as "gpu:0", or a sharding. With a sharding that spans several processes, a
                sharded stream gives global arrays, and this process's batch is its part of their first dimension.
            ragged: "offsets" gives a column of lists as `(values, offsets)`, with one more offset than rows.
        """
        return self._with_output(AsTensors(ragged, framework=Jax, device=device), ".jax()")

    def paddle(self, device: str | Place | None = None, *, ragged: Literal["offsets"] | None = None) -> Self:
        """Deliver each batch as Paddle tensors, nested as the elements are.

        The result shares its epoch and its state with this stream. Each column must hold numbers of one shape and no
        nulls, so leave text out with `select`.

        Args:
            device: Where to put the tensors: a place, or its name such as "gpu:0".
            ragged: "offsets" gives a column of lists as `(values, offsets)`, with one more offset than rows.
        """
        return self._with_output(AsTensors(ragged, framework=Paddle, device=device), ".paddle()")

    def as_numpy_iterator(self) -> Iterator[Any]:
        """Iterate the next epoch one element at a time, as NumPy values. Before `batch`, that gives single rows."""
        return iter(self._with_output(AsElements()))

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """Hand the next epoch to DuckDB, Polars or another reader of Arrow streams. It begins at the first read."""
        declared = tables.declared_schema(self._node, self._recorder)
        node, epoch = self._ranks.bound(), self.current_epoch
        schema = tables.probed_schema(node, epoch) if declared is None else declared.to_arrow()

        def batches() -> Iterator[pa.RecordBatch]:
            yield from (with_schema(batch, schema) for batch in self._next_pass() if batch.num_rows)

        return pa.RecordBatchReader.from_batches(schema, batches()).__arrow_c_stream__(requested_schema)

    def to_table(self) -> pa.Table:
        """Read the next epoch into memory, as one Arrow table."""
        tables.check_ends(self._node, "to_table")
        declared = tables.declared_schema(self._node, self._recorder)
        return tables.as_table(self._next_pass(), declared)

    def to_parquet(
        self,
        uri: Path,
        *,
        shards: int | None = None,
        compression: ParquetCompression | None = "zstd",
        overwrite: bool = False,
        storage_options: storage.Options | None = None,
    ) -> list[str]:
        """Write the next epoch as Parquet, in its order.

        Any stream that ends can be written. This process does the writing, no file is visible until all are written,
        and a write that is killed must start again. To write on all workers in a job that resumes, use
        `ingest.convert`.

        Args:
            uri: A folder, a file such as "out.parquet", or a shard set such as "train@8.parquet". A folder gets files
                of about 256 MiB of rows each, and then `_SUCCESS`.
            shards: How many files to write, with equal numbers of rows.
            compression: The codec of the pages, or None.
            overwrite: Whether to replace what an earlier write left at `uri`. By default that is an error.
            storage_options: Arguments for the fsspec file system of `uri`, such as credentials.

        Returns:
            The paths or URLs of the files.

        Example:
            >>> len(ingest.stream("data/train-*").shuffle().to_parquet("mixed/", shards=2))
            2
        """
        from ingest.writing import write_parquet

        options = {"shards": shards, "compression": compression, "storage_options": storage_options}
        return self._write("to_parquet", write_parquet, uri, overwrite=overwrite, **options)

    def to_tfrecord(
        self,
        uri: Path,
        *,
        shards: int | None = None,
        compression: TFRecordCompression | None = None,
        format: Literal["tfrecord", "records"] = "tfrecord",
        round_floats: bool = False,
        overwrite: bool = False,
        storage_options: storage.Options | None = None,
    ) -> list[str]:
        """Write the next epoch as TFRecord files of Examples, in its order. It works as `to_parquet` does.

        Args:
            uri: A folder, a file such as "out.tfrecord", or a shard set such as "train@8.tfrecord".
            shards: How many files to write, with equal numbers of rows.
            compression: The codec of each whole file. None takes it from the end of the name, such as ".gz", and
                otherwise does not compress. TensorFlow cannot read "zstd".
            format: "records" writes a single column of bytes as the records themselves, and makes no Examples.
            round_floats: Whether to round float64 values to float32, the only floats of an Example, or to refuse them.
            overwrite: Whether to replace what an earlier write left at `uri`. By default that is an error.
            storage_options: Arguments for the fsspec file system of `uri`, such as credentials.

        Returns:
            The paths or URLs of the files.

        Example:
            >>> files = ingest.from_tensor_slices({"label": range(10)}).to_tfrecord("labels@2.tfrecord.gz")
            >>> ingest.stream(files).count()
            10
        """
        from ingest.writing import write_tfrecord

        options = {"shards": shards, "compression": compression, "storage_options": storage_options}
        write = functools.partial(write_tfrecord, format=format, round_floats=round_floats)
        return self._write("to_tfrecord", write, uri, overwrite=overwrite, **options)

    def reduce(self, initial_state: T, reduce_func: Callable[[T, Any], T]) -> T:
        """Go through the next epoch, and fold its elements into one value.

        Args:
            initial_state: The value to start with.
            reduce_func: It takes the value so far and an element, and returns the next value.

        Example:
            >>> ingest.from_tensor_slices([1, 2, 3]).reduce(0, lambda total, n: total + int(n))
            6
        """
        tables.check_ends(self._node, "reduce")
        with contextlib.closing(self._next_pass(AsElements())) as elements:
            return functools.reduce(callable_argument(reduce_func, "reduce"), elements, initial_state)

    def apply(self, fn: Callable[[Self], T]) -> T:
        """Return `fn(self)`, so that a function of streams reads as one more step of the chain.

        Args:
            fn: It takes this stream.
        """
        return callable_argument(fn, "apply")(self)

    def get_single_element(self) -> Any:
        """Return the only element of the next epoch, as NumPy values. Any other number of elements is an error."""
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
