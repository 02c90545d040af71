"""The stream that users hold, and the steps that they chain to it."""

import functools
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Never

import pyarrow as pa

from ingest.arguments import byte_size, whole_number
from ingest.elements.packs import Packing
from ingest.elements.padding import Padding
from ingest.errors import IngestWarning, UsageError, UsageTypeError
from ingest.nodes.batch import Batched, Padded
from ingest.nodes.bucket import Bucketed, bucket_sizes
from ingest.nodes.concatenate import Concatenation
from ingest.nodes.expand import FlatMapped, Unbatched
from ingest.nodes.group_by_window import Grouped
from ingest.nodes.node import Node, NumberedStep
from ingest.nodes.pack import packed
from ingest.nodes.pad_rows import PaddingMarked, keeping_the_mark
from ingest.nodes.prefetch import Prefetched
from ingest.nodes.repeat import Repeat
from ingest.nodes.scan import Scanned
from ingest.nodes.shard import shard_from
from ingest.nodes.shard_early import sharded
from ingest.nodes.source import SourceNode
from ingest.nodes.take import Slice
from ingest.nodes.take_while import TakenWhile
from ingest.nodes.transform import transformed
from ingest.nodes.window import Windowed, WindowsAsRows
from ingest.nodes.zip import Zipped
from ingest.outputs.deliveries import AsTensors
from ingest.plan.positions import ENDLESS
from ingest.runtime.run import Run
from ingest.runtime.workers import Workers
from ingest.sources.memory import MemorySource
from ingest.streams.outputs import Outputs
from ingest.transforms.conditions import Condition, is_expression
from ingest.transforms.functions import Function, callable_argument
from ingest.transforms.steps import Filter, FilterBatches, FilterExpression, Map, MapBatches, Select, Step

if TYPE_CHECKING:
    import pyarrow.compute


class Stream(Outputs):
    """Rows in a reproducible order. Get one from `ingest.stream`.

    Iterating gives Arrow record batches, and each further pass is the next epoch. A method that gives a stream gives
    a new one, at epoch 0; only outputs such as `numpy()` share their stream's position.

    An element is a row before `batch`, and a batch after it. Functions see it as NumPy values in dicts and tuples.
    """

    # Order

    def shuffle(self, *refused: Never, seed: int = 0, buffer: str = "256MiB") -> "Stream":
        """Give each epoch an order of its own, which only the files, `seed`, `buffer` and the epoch decide.

        `buffer` is how many encoded bytes are mixed at once. Two buffers are held in memory.
        """
        if refused:
            raise UsageTypeError('shuffle takes no number of rows; call shuffle(), or shuffle(seed=1, buffer="1GiB")')
        seed = whole_number("seed", seed, -(2**63), 2**64 - 1) % 2**64
        return Stream(self._node.shuffled(seed, byte_size("buffer", buffer)), self)

    def shard(
        self, rank: int | None = None, world_size: int | None = None, *, remainder: str = "drop", strided: bool = False
    ) -> "Stream":
        """Keep one rank's share of each epoch.

        With no arguments, the rank is that of the running `torch.distributed`, JAX or Ray Train group, which is looked
        up at each `len` and each pass; a lone process is rank 0 of 1. Where `RANK` and `WORLD_SIZE` are set, they hold
        unless a group of that size is running.

        `remainder="drop"` leaves out fewer than `world_size` rows, so that all ranks take the same number of steps.
        `"keep"` delivers every row. `"pad"` does both, for evaluation: a short share ends with a copy of a row, and
        a bool column `is_padding`, added after all functions of rows, marks it.

        With `strided`, each rank reads everything, and the global batches are the same for any number of ranks.
        """
        node = sharded(self._node, shard_from(rank, world_size, remainder, strided))
        return Stream(PaddingMarked(node) if remainder == "pad" else node, self)

    def repeat(self, count: int | None = None) -> "Stream":
        """Go through the stream `count` times in each epoch, or without end. Each pass has an order of its own."""
        return Stream(Repeat(self._node, None if count in (None, -1) else whole_number("count", count)), self)

    def concatenate(self, other: "Stream") -> "Stream":
        """This stream and then `other`, which must have the same schema."""
        if not isinstance(other, Stream):
            raise UsageError(f"concatenate takes a stream, not {type(other).__name__}")
        node = Concatenation.of(self._node, other._node)
        with Run.begin(self._recorder) as run:
            node.check_schemas(run, "concatenate")
        return Stream(node, self, other)

    def zip(self, *others: "Stream") -> "Stream":
        """Tuples of one element of this stream and one of each of `others`, until one of them ends.

        Each shuffled stream has an order of its own, so zip rows that belong together in file order.
        """
        if not others or not all(isinstance(other, Stream) for other in others):
            raise UsageError("zip takes one or more other streams, as in images.zip(labels)")
        return Stream(Zipped(tuple(each._node for each in (self, *others))), self, *others)

    def take(self, n: int) -> "Stream":
        """The first `n` elements: fixed rows before `shuffle`, per epoch after it, and per rank after `shard`."""
        return Stream(Slice.of(self._node, 0, ENDLESS if n == -1 else whole_number("n", n)), self)

    def skip(self, n: int) -> "Stream":
        """All but the first `n` elements, counted as `take` counts them."""
        node = Slice.of(self._node, whole_number("n", n), ENDLESS)
        if any(leaf.shuffle for leaf in self._node.leaves()):
            warnings.warn(
                "skip after shuffle leaves out other rows in each epoch. To split the data, call take and skip before "
                "shuffle; to resume, use load_state_dict.",
                IngestWarning,
                stacklevel=2,
            )
        return Stream(node, self)

    # Transform, on the workers

    def map(self, fn: Callable[..., Any]) -> "Stream":
        """Replace each element with `fn(element)`. A tuple is unpacked if `fn` takes that many arguments.

        If `fn` has an `rng` parameter, it gets a `numpy.random.Generator` that only the seed, the epoch, the
        element's position and the function's place in the chain decide.
        """
        return self._transformed(Map(Function.of(fn, "map")))

    def map_batches(self, fn: Callable[..., Any]) -> "Stream":
        """As `map`, on many rows at once: `fn` takes and returns NumPy columns, and keeps the number of rows."""
        return self._transformed(MapBatches(Function.of(fn, "map_batches")))

    def filter(self, fn: "Callable[..., Any] | pyarrow.compute.Expression") -> "Stream":
        """Keep the elements for which `fn` is true.

        `fn` is a function, called as `map` calls it, or a `pyarrow.compute` expression such as `pc.field("score") > 3`,
        for which null is false. An expression is far faster. Written before `shard` and before any function, it is also
        counted ahead, once, so that the stream keeps its `len`, equal steps, and a state that fits any rank.
        """
        if not is_expression(fn):
            return self._transformed(Filter(Function.of(fn, "filter")))
        if (node := self._node.filtered(condition := Condition.of(fn))) is not None:
            return Stream(node, self)
        return self._transformed(FilterExpression(condition))

    def filter_batches(self, fn: Callable[..., Any]) -> "Stream":
        """As `filter`, on many rows at once: `fn` takes NumPy columns and returns a bool for each row."""
        return self._transformed(FilterBatches(Function.of(fn, "filter_batches")))

    def flat_map(self, fn: Callable[..., Any]) -> "Stream":
        """Replace each element with any number of elements, which `fn` yields or returns as a list or a stream.

        `fn` is called as `map` calls its function. It must be deterministic, since a resume calls it again for the
        element that was half used.
        """
        self._check_function_may_follow()
        stream = Stream(FlatMapped(self._node, Function.of(fn, "flat_map"), self._functions), self)
        stream._functions += 1
        return stream

    def select(self, *names: str) -> "Stream":
        """Keep these columns, in this order. Unless a function comes before it, the others are not even parsed."""
        if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise UsageError(f'select takes one or more different names, as in select("image", "label"), not {names}')
        return self._transformed(Select(names))

    def _transformed(self, step: Step) -> "Stream":
        if not isinstance(step, Select):
            self._check_function_may_follow()
        numbered = keeping_the_mark(self._node, NumberedStep(step, (self._functions,)))
        stream = Stream(transformed(self._node, numbered), self)
        stream._functions += not isinstance(step, Select)
        return stream

    def _check_function_may_follow(self) -> None:
        if isinstance(self._output, AsTensors):
            raise UsageError(f"functions get NumPy values, not tensors; call {self._output_name[1:]} after them")

    # Batch

    def batch(self, batch_size: int, drop_remainder: bool = False) -> "Stream":
        """Make each element `batch_size` rows. The last may have fewer, unless `drop_remainder`."""
        return Stream(self._batched(batch_size, drop_remainder), self)

    def padded_batch(
        self, batch_size: int, padded_shapes: Any = None, padding_values: Any = None, drop_remainder: bool = False
    ) -> "Stream":
        """As `batch`, with rows padded at their ends to the batch's largest, or to `padded_shapes`.

        Both settings are nested as the elements are, and may leave columns out. The default pads with 0 or "".
        """
        return Stream(Padded(self._batched(batch_size, drop_remainder), Padding(padded_shapes, padding_values)), self)

    def unbatch(self) -> "Stream":
        """The rows of each batch. Before `batch`, it splits each row's lists and arrays along their first dimension."""
        return Stream(Unbatched(self._node), self)

    def pack(
        self,
        length: int | Mapping[str, int],
        *,
        method: str = "concatenate",
        separator: Any = None,
        padding: Any = 0,
        overlong: str = "raise",
        drop_remainder: bool = False,
    ) -> "Stream":
        """Join rows of tokens into packs of one length. Every column must be a list, and all of one length in a row.

        Each column becomes a tensor of `length`, and two int32 columns are added: `segment_ids` numbers a pack's rows
        from 1, and `positions` counts from 0 in each. Both are 0 in padding. An empty row gives nothing.

        Concatenating columns that come straight from the files, before `shard`, is counted ahead: the stream has a
        `len`, and a state that fits any rank. Otherwise each rank has its own state; see `ingest.merge_states`.

        Args:
            length: The tokens in a pack. With "best_fit" it may be a dict with a length for each column, and then each
                gets its own `<name>_segment_ids` and `<name>_positions`.
            method: "concatenate" joins the rows in order and cuts at every `length`, so only the last pack is padded.
                "best_fit" keeps rows whole, and fits them together within groups of at least 4,096.
            separator: A token to append to each row, or a dict with one for each column.
            padding: What fills the rest of a pack, or a dict with a value for each column.
            overlong: What "best_fit" does with a row that is longer than a pack: "raise", "split", or "truncate", which
                keeps the separator and counts in `stats.truncated_tokens`.
            drop_remainder: Whether "concatenate" leaves out a last pack that is not full.
        """
        packing = Packing.of(length, method, separator, padding, overlong, drop_remainder)
        return Stream(packed(self._node, packing), self)

    def prefetch(self, n: int = 2) -> "Stream":
        """Run the steps before it on a thread, which rests while `n` elements wait. Files are read ahead anyway."""
        n = whole_number("n", 2 if n == -1 else n)
        return Stream(Prefetched(self._node, n) if n else self._node, self)

    def _batched(self, batch_size: int, drop_remainder: bool) -> Node:
        rows = WindowsAsRows(self._node) if self._node.traits.windowed else self._node
        return Batched(rows, whole_number("batch_size", batch_size, 1), bool(drop_remainder))

    # Sequential, on the caller's thread. `window` and `scan` resume by replaying their epoch.

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., Any],
        bucket_boundaries: Iterable[int],
        bucket_batch_sizes: Iterable[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        *,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
    ) -> "Stream":
        """Padded batches of rows of like length. Bucket `i` holds those from boundary `i - 1` to below boundary `i`."""
        self._check_function_may_follow()
        length = Function.of(element_length_func, "bucket_by_sequence_length", may_take_rng=False)
        padding = None if no_padding else Padding(padded_shapes, padding_values)
        sizes = bucket_sizes(bucket_boundaries, bucket_batch_sizes)
        return Stream(Bucketed(self._node, length, *sizes, padding, pad_to_bucket_boundary, drop_remainder), self)

    def group_by_window(
        self,
        key_func: Callable[..., Any],
        reduce_func: Callable[[Any, "Stream"], "Stream"] | None = None,
        window_size: int | None = None,
        window_size_func: Callable[[Any], int] | None = None,
    ) -> "Stream":
        """Gather rows of one key into windows. Each is a batch, or what `reduce_func(key, window)` batches it into."""
        if (window_size is None) == (window_size_func is None):
            raise UsageError("group_by_window needs either window_size or window_size_func")
        self._check_function_may_follow()
        key = Function.of(key_func, "group_by_window", may_take_rng=False)
        reduce = reduce_func and functools.partial(_reduced, callable_argument(reduce_func, "reduce_func"))
        size = window_size_func or whole_number("window_size", window_size, 1)
        return Stream(Grouped(self._node, key, reduce, size), self)

    def window(self, size: int, shift: int | None = None, stride: int = 1, drop_remainder: bool = False) -> "Stream":
        """Batches of `size` rows, `stride` apart, that start every `shift` rows. A further `batch` stacks them."""
        size, stride = whole_number("size", size, 1), whole_number("stride", stride, 1)
        shift = size if shift is None else whole_number("shift", shift, 1)
        return Stream(Windowed(self._node, size, shift, stride, bool(drop_remainder)), self)

    def scan(self, state: Any, fn: Callable[[Any, Any], tuple[Any, Any]]) -> "Stream":
        """Map with a state: `fn(state, element)` returns the next state and an element. Each pass starts anew."""
        self._check_function_may_follow()
        return Stream(Scanned(self._node, state, callable_argument(fn, "scan")), self)

    def take_while(self, fn: Callable[..., Any]) -> "Stream":
        """The elements before the first for which `fn` is false."""
        self._check_function_may_follow()
        return Stream(TakenWhile(self._node, Function.of(fn, "take_while", may_take_rng=False)), self)


def _reduced(reduce_func: Callable[[Any, Stream], Stream], key: Any, rows: pa.RecordBatch) -> Node:
    window = reduce_func(key, Stream(SourceNode.of(MemorySource(rows), Workers("local", 1))))
    if not isinstance(window, Stream) or not window._node.traits.batched:
        raise UsageError("group_by_window's reduce_func must return a batched stream, such as window.batch(32)")
    return window._node
