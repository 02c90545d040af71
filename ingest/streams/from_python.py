"""The functions that start a stream from Python's own data."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ingest.elements.loose import settled_batch
from ingest.elements.nesting import is_record
from ingest.elements.to_arrow import batch_of_columns, batch_of_rows
from ingest.errors import UsageError
from ingest.hints import EngineName
from ingest.nodes.generator import Generated, Generator
from ingest.nodes.source import SourceNode
from ingest.runtime.workers import Workers
from ingest.sources.memory import MemorySource
from ingest.streams.stream import Stream


def from_tensor_slices(nested: Any, *, engine: EngineName = "auto", workers: int | None = None) -> Stream:
    """Make a stream of the rows of data in memory. It shuffles, shards and resumes as files do.

    Args:
        nested: An array, tensor or list; dicts and tuples of them, nested at will; or an Arrow table. All are sliced
            along their first dimension. Arrays of numbers are not copied, so leave them unchanged. A list of dicts, or
            of tuples such as `(path, label)`, is a list of rows.
        engine: Where transforms run: "local" on threads, "ray" on actors, or "auto", as in `ingest.stream`.
        workers: How many threads or actors to use. The default is this process's share of the cores.

    Example:
        >>> images, labels = np.zeros((100, 8, 8)), np.arange(100)
        >>> x, y = next(iter(ingest.from_tensor_slices((images, labels)).shuffle().batch(10).numpy()))
        >>> x.shape, y.shape
        ((10, 8, 8), (10,))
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
    engine: EngineName = "auto",
    workers: int | None = None,
) -> Stream:
    """Make a stream of what a generator yields, in that order. It cannot be shuffled or sharded.

    The generator runs on the loop's thread, or on a thread of its own if `prefetch` follows. A resume runs it again
    from its start, and leaves out what was delivered before.

    Args:
        make_iterator: A function with no arguments, which is called for each epoch. To resume, it must yield the same
            items again. They may be numbers, text and arrays, nested in dicts and tuples.
        batched: Whether each item is a batch, as a list of rows or as whole columns, and not one row.
        engine: Where transforms run: "local" on threads, "ray" on actors, or "auto", as in `ingest.stream`.
        workers: How many threads or actors to use. The default is this process's share of the cores.

    Example:
        >>> def squares():
        ...     for n in range(3):
        ...         yield {"n": n, "square": n * n}
        >>> ingest.from_generator(squares).to_table().to_pydict()
        {'n': [0, 1, 2], 'square': [0, 1, 4]}
    """
    if not callable(make_iterator):
        raise UsageError(
            f"from_generator takes a function that it can call for each epoch, not a {type(make_iterator).__name__}; "
            "pass `samples` or `lambda: samples(path)`, not `samples()`"
        )
    if not isinstance(batched, bool):
        raise UsageError(f"batched must be True or False, not {batched!r}; types and shapes need not be declared")
    return Stream(Generated(Generator(make_iterator), Workers(engine, workers), batched))
