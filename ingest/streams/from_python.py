"""The functions that start a stream from Python's own data."""

from collections.abc import Callable, Iterable
from typing import Any

from ingest.elements.loose import settled_batch
from ingest.elements.nesting import is_record
from ingest.elements.to_arrow import batch_of_columns, batch_of_rows
from ingest.errors import UsageError
from ingest.nodes.generator import Generated, Generator
from ingest.nodes.source import SourceNode
from ingest.runtime.workers import Workers
from ingest.sources.memory import MemorySource
from ingest.streams.stream import Stream


def from_tensor_slices(nested: Any, *, engine: str = "auto", workers: int | None = None) -> Stream:
    """A stream of the rows of arrays in memory, which shuffles, shards and resumes as files do.

    Args:
        nested: An array, tensor or list; dicts and tuples of them, nested at will; or an Arrow table. All are sliced
            along their first dimension. Arrays of numbers are not copied, so leave them unchanged. A list of dicts, or
            of tuples such as `(path, label)`, is a list of elements.
        engine: Where transforms run, as in `ingest.stream`.
        workers: How many threads or actors.
    """
    if isinstance(nested, list) and nested and is_record(nested[0]):
        rows = settled_batch(batch_of_rows(nested))
    else:
        rows = batch_of_columns(nested, "the parts of from_tensor_slices", copy=False)
    return Stream(SourceNode.of(MemorySource(rows), Workers(engine, workers)))


def from_generator(
    make_iterator: Callable[[], Iterable[Any]],
    batched: bool = False,
    *,
    engine: str = "auto",
    workers: int | None = None,
) -> Stream:
    """A stream of what a generator yields. It runs in this process, and on a thread of its own after `prefetch`.

    Args:
        make_iterator: Called anew for each epoch. To resume, it is replayed, so it must yield the same each time.
        batched: Whether each item is a list of samples or a whole batch, and not one sample.
        engine: Where transforms run, as in `ingest.stream`.
        workers: How many threads or actors.
    """
    if not callable(make_iterator):
        raise UsageError(
            f"from_generator takes a function that it can call for each epoch, not a {type(make_iterator).__name__}; "
            "pass `samples` or `lambda: samples(path)`, not `samples()`"
        )
    if not isinstance(batched, bool):
        raise UsageError(f"batched must be True or False, not {batched!r}; types and shapes need not be declared")
    return Stream(Generated(Generator(make_iterator), Workers(engine, workers), batched))
