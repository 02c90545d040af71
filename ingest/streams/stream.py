"""The stream that users hold, and the steps that they chain to it."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Never, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from ingest.arguments import byte_size, explaining, whole_number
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
from ingest.streams import habits
from ingest.streams.outputs import Outputs
from ingest.transforms.conditions import Condition, is_expression
from ingest.transforms.functions import Function, callable_argument
from ingest.transforms.steps import Filter, FilterBatches, FilterExpression, Map, MapBatches, Select, Step

if TYPE_CHECKING:
    import pyarrow.compute

PaddedShapes: TypeAlias = int | Sequence[Any] | Mapping[str, Any]
Token: TypeAlias = float | str | bytes | np.generic
PaddingValues: TypeAlias = Token | Sequence[Any] | Mapping[str, Any]


class Stream(Outputs):
    """Rows in an order that can be reproduced and resumed. Get one from `ingest.stream`, not from this class.

    Chain steps to it, usually in the order `shuffle`, `shard`, transforms, `batch`, and an output such as `torch`. Each
    step returns a new stream, which stands at the start of epoch 0, so build the chain once, outside the training loop.

    Each `for` loop over a stream is its next epoch, and gives Arrow record batches unless an output says otherwise.
    `state_dict` and `load_state_dict` save and restore its place. `len` gives the batches of an epoch, for a batched
    stream that is shuffled or sharded and can be counted ahead; `count` works for any stream that ends.

    An *element* is a row before `batch`, and a batch after it. Functions see it as NumPy values, in dicts and tuples.
    A *rank* is one of the processes of a distributed job.

    Example:
        >>> train = ingest.stream("data/train-*", {"label": "int64"}).shuffle(seed=1).shard(0, 2).batch(100).numpy()
        >>> [len(batch["label"]) for batch in train]
        [100, 100, 100, 100, 100]
    """

    if not TYPE_CHECKING:  # A type checker would take every name for an attribute.

        def __getattr__(self, name: str) -> Any:
            if name in habits.METHODS:
                raise AttributeError(f"a stream has no {name}; {habits.METHODS[name]}")
            return object.__getattribute__(self, name)

    # Order

    @explaining(habits.ARGUMENTS)
    def shuffle(self, *refused: Never, seed: int = 0, buffer: str = "256MiB") -> Stream:
        """Shuffle the rows of all files, into a new order for each epoch.

        The order depends only on the files, `seed`, `buffer` and the epoch, and not on the workers or the ranks. Call
        it before `shard`, `repeat` and `batch`. The first shuffle of TFRecord or CSV files reads them once to count
        their rows, and caches the counts.

        Args:
            *refused: Nothing. A number of rows, as tf.data takes, is an error rather than a seed.
            seed: A whole number that picks the order. Give all ranks the same one.
            buffer: How many bytes of rows are mixed at once, with a unit. They are drawn from all over the files, and
                data that fits is shuffled uniformly. Up to twice this much is held in memory.

        Example:
            >>> rows = ingest.from_tensor_slices(range(6)).shuffle(seed=1).batch(6).numpy()
            >>> [batch.tolist() for epoch in range(2) for batch in rows]
            [[2, 4, 3, 5, 0, 1], [3, 1, 0, 5, 4, 2]]
        """
        if refused:
            raise UsageTypeError('shuffle takes no number of rows; call shuffle(), or shuffle(seed=1, buffer="1GiB")')
        seed = whole_number("seed", seed, -(2**63), 2**64 - 1) % 2**64
        return Stream(self._node.shuffled(seed, byte_size("buffer", buffer)), self)

    @explaining(habits.ARGUMENTS)
    def shard(
        self,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        remainder: Literal["drop", "keep", "pad"] = "drop",
        strided: bool = False,
    ) -> Stream:
        """Keep one rank's share of each epoch. The shares have no row in common, and the ranks need not communicate.

        With no arguments it finds the rank itself: from RANK and WORLD_SIZE, or from a running `torch.distributed`, JAX
        or Ray Train group, which may start after this call. A lone process is rank 0 of 1.

        If all ranks take equal steps, any rank's state resumes the whole job, also on another number of ranks. After
        `remainder="keep"`, or a step such as `filter(fn)`, each rank has its own state; see `ingest.merge_states`.

        Args:
            rank: This process's number, from 0. Note that tf.data has the first two arguments the other way round.
            world_size: The number of ranks.
            remainder: What becomes of the rows that do not divide evenly. "drop" leaves them out, so that all ranks
                take equal steps. "keep" delivers them, so one rank may take a step more than another. "pad" delivers
                them in equal steps: a short share ends with a copy of a row, which a bool column `is_padding` marks.
            strided: Whether ranks take turns row by row. Each rank may then read all of the data, but the global
                batches are the same for any number of ranks. By default each reads only its own stretch of the epoch.

        Example:
            >>> rows = ingest.from_tensor_slices(range(7))
            >>> [rows.shard(rank, 2).batch(4).get_single_element().tolist() for rank in range(2)]
            [[0, 1, 2], [3, 4, 5]]
        """
        node = sharded(self._node, shard_from(rank, world_size, remainder, strided))
        return Stream(PaddingMarked(node) if remainder == "pad" else node, self)

    def repeat(self, count: int | None = None) -> Stream:
        """Make each epoch several passes over the stream, or an endless run of them.

        Each pass over a shuffled stream has an order of its own. A state records the pass and the place in it.

        Args:
            count: How many passes to make. None or -1 never ends.

        Example:
            >>> ingest.from_tensor_slices(range(3)).repeat().batch(7).take(1).get_single_element().tolist()
            [0, 1, 2, 0, 1, 2, 0]
        """
        return Stream(Repeat(self._node, None if count in (None, -1) else whole_number("count", count)), self)

    def concatenate(self, other: Stream) -> Stream:
        """Give the elements of this stream, and then those of another. Each keeps its own order.

        Args:
            other: A stream with the same schema. To draw from both at once, use `ingest.mix`.
        """
        if not isinstance(other, Stream):
            raise UsageError(f"concatenate takes a stream, not {type(other).__name__}")
        node = Concatenation.of(self._node, other._node)
        with Run.begin(self._recorder) as run:
            node.check_schemas(run, "concatenate")
        return Stream(node, self, other)

    def zip(self, *others: Stream) -> Stream:
        """Give tuples of one element of this stream and one of each of the others, until any of them ends.

        Each shuffled stream has an order of its own, so rows that belong together must be zipped in file order.

        Args:
            *others: One or more streams.

        Example:
            >>> pairs = ingest.from_tensor_slices(["a", "b"]).zip(ingest.from_tensor_slices(["x", "y", "z"]))
            >>> list(pairs.as_numpy_iterator())
            [('a', 'x'), ('b', 'y')]
        """
        if not others or not all(isinstance(other, Stream) for other in others):
            raise UsageError("zip takes one or more other streams, as in images.zip(labels)")
        return Stream(Zipped(tuple(each._node for each in (self, *others))), self, *others)

    def take(self, n: int) -> Stream:
        """Keep only the first `n` elements.

        Before `shuffle` these are the same rows in every epoch, so `take` and `skip` split the data cleanly. After
        `shuffle` they are the start of each epoch, after `shard` the start of each rank's share, and after `batch`
        they are batches.

        Args:
            n: How many elements to keep. -1 keeps all.

        Example:
            >>> rows = ingest.stream("data/train-*")
            >>> validation, train = rows.take(100), rows.skip(100).shuffle()
            >>> validation.count(), train.count()
            (100, 900)
        """
        return Stream(Slice.of(self._node, 0, ENDLESS if n == -1 else whole_number("n", n)), self)

    def skip(self, n: int) -> Stream:
        """Leave out the first `n` elements, counted as `take` counts them.

        After `shuffle` it leaves out other rows in each epoch, and warns of that. To resume a run, use
        `load_state_dict` instead.

        Args:
            n: How many elements to leave out.
        """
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

    @explaining(habits.ARGUMENTS)
    def map(self, fn: Callable[..., Any]) -> Stream:
        """Replace each element with what a function returns for it. The order stays.

        The function runs on the workers, ahead of the loop and on several elements at once, so it should keep no
        state. For slow Python code, open the stream with `engine="ray"`.

        Args:
            fn: It takes an element, or the parts of a tuple as its arguments, and returns numbers, text and arrays,
                nested in dicts and tuples at will. If it has a parameter named `rng`, that gets a
                `numpy.random.Generator` whose numbers are new in each epoch, and the same after a resume.

        Example:
            >>> def noisy(row, rng):
            ...     return row["score"] + rng.normal(), row["label"]
            >>> scores, labels = next(iter(ingest.stream("data/train-*").map(noisy).batch(8).numpy()))
            >>> scores.shape, labels.shape
            ((8,), (8,))
        """
        return self._transformed(Map(Function.of(fn, "map")))

    def map_batches(self, fn: Callable[..., Any]) -> Stream:
        """Transform many rows in each call, which is far faster than `map` for small rows. The order stays.

        The stream still consists of rows afterwards. Which rows share a call depends on neither the workers nor the
        batch size.

        Args:
            fn: It takes NumPy columns, nested as a row is, and returns columns with the same number of rows. It may
                have a parameter named `rng`, as in `map`.

        Example:
            >>> rows = ingest.from_tensor_slices({"x": [1, 2, 3]}).map_batches(lambda columns: {"y": 2 * columns["x"]})
            >>> rows.to_table().to_pydict()
            {'y': [2, 4, 6]}
        """
        return self._transformed(MapBatches(Function.of(fn, "map_batches")))

    @explaining(habits.ARGUMENTS)
    def filter(self, fn: Callable[..., Any] | pyarrow.compute.Expression) -> Stream:
        """Keep the elements that pass a test, in their order.

        Prefer an expression, which is far faster than a function. If it comes before `shard` and before any function,
        the rows that pass are counted once and cached, so the stream keeps its `len`, its equal steps and one state for
        all ranks. With any other filter, a sharded stream must be endless or have `remainder="keep"`.

        Args:
            fn: A `pyarrow.compute` expression, for which null counts as false, or a function that takes an element, as
                in `map`, and returns whether to keep it.

        Example:
            >>> import pyarrow.compute as pc
            >>> ingest.stream("data/train-*").filter(pc.field("id") < 10).count()
            10
        """
        if not is_expression(fn):
            return self._transformed(Filter(Function.of(fn, "filter")))
        if (node := self._node.filtered(condition := Condition.of(fn))) is not None:
            return Stream(node, self)
        return self._transformed(FilterExpression(condition))

    def filter_batches(self, fn: Callable[..., ArrayLike]) -> Stream:
        """Keep the rows that pass a test which judges many rows in each call. The order stays.

        The rows that pass cannot be counted ahead, so a sharded stream must be endless or have `remainder="keep"`.

        Args:
            fn: It takes NumPy columns, as in `map_batches`, and returns a bool for each row.

        Example:
            >>> ingest.stream("data/train-*").filter_batches(lambda columns: columns["id"] % 2 == 0).count()
            500
        """
        return self._transformed(FilterBatches(Function.of(fn, "filter_batches")))

    def flat_map(self, fn: Callable[..., Iterable[Any]]) -> Stream:
        """Replace each element with any number of elements, in order.

        They cannot be counted ahead, so a sharded stream must be endless or have `remainder="keep"`, and each rank has
        its own state.

        Args:
            fn: It is called as in `map`, and yields the new elements, or returns them as a list or a stream. It must be
                deterministic, since a resume calls it again for the element that was half used.

        Example:
            >>> list(ingest.from_tensor_slices(["a b", "c"]).flat_map(lambda line: line.split()).as_numpy_iterator())
            ['a', 'b', 'c']
        """
        self._check_function_may_follow()
        stream = Stream(FlatMapped(self._node, Function.of(fn, "flat_map"), self._functions), self)
        stream._functions += 1
        return stream

    def select(self, *names: str) -> Stream:
        """Keep only some columns. Unless a function comes before it, the others are not even parsed.

        Args:
            *names: The columns to keep, in the order in which they are to come.

        Example:
            >>> list(ingest.stream("data/train-*").select("label", "id").schema)
            ['label', 'id']
        """
        if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise UsageError(f'select takes one or more different names, as in select("image", "label"), not {names}')
        return self._transformed(Select(names))

    def _transformed(self, step: Step) -> Stream:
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

    @explaining(habits.ARGUMENTS)
    def batch(self, batch_size: int, drop_remainder: bool = False) -> Stream:
        """Join consecutive rows into batches. From here on, an element is a batch. Call it once, after `shard`.

        A state counts rows, so the batch size may change at a resume.

        Args:
            batch_size: How many rows a batch has on this rank.
            drop_remainder: Whether to leave out an epoch's last batch if it is short.

        Example:
            >>> [batch.tolist() for batch in ingest.from_tensor_slices(range(5)).batch(2).numpy()]
            [[0, 1], [2, 3], [4]]
        """
        return Stream(self._batched(batch_size, drop_remainder), self)

    @explaining(habits.ARGUMENTS)
    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: PaddedShapes | None = None,
        padding_values: PaddingValues | None = None,
        drop_remainder: bool = False,
    ) -> Stream:
        """Make batches as `batch` does, and pad lists and arrays at their ends, so that each column is one array.

        Args:
            batch_size: How many rows a batch has on this rank.
            padded_shapes: The shape to pad a row to, with None for a size that follows the batch's largest row, as all
                do by default. Give one for all columns, or a dict or tuple that is nested as the elements are and may
                leave columns out. A row that is larger is an error.
            padding_values: What to pad with, for all columns or nested likewise. The default is 0, or "" for text.
            drop_remainder: Whether to leave out an epoch's last batch if it is short.

        Example:
            >>> rows = ingest.from_tensor_slices({"tokens": [[1, 2, 3], [4]]})
            >>> rows.padded_batch(2, {"tokens": [4]}, -1).get_single_element()["tokens"].tolist()
            [[1, 2, 3, -1], [4, -1, -1, -1]]
        """
        return Stream(Padded(self._batched(batch_size, drop_remainder), Padding(padded_shapes, padding_values)), self)

    def unbatch(self) -> Stream:
        """Split each batch into its rows. Before `batch`, split each row's arrays along their first dimension.

        The order stays. As after `flat_map`, a sharded stream must be endless or have `remainder="keep"`.

        Example:
            >>> rows = ingest.from_tensor_slices({"tokens": [[1, 2, 3], [4]]})
            >>> rows.unbatch().to_table().to_pydict()
            {'tokens': [1, 2, 3, 4]}
        """
        return Stream(Unbatched(self._node), self)

    def pack(
        self,
        length: int | Mapping[str, int],
        *,
        method: Literal["concatenate", "best_fit"] = "concatenate",
        separator: Token | Mapping[str, Token | None] | None = None,
        padding: Token | Mapping[str, Token] = 0,
        overlong: Literal["raise", "split", "truncate"] = "raise",
        drop_remainder: bool = False,
    ) -> Stream:
        """Join rows of tokens into rows of one length, called packs. Call `batch` after it.

        Every column must be a list, and all must have one length in a row, as tokens and their loss mask do; leave
        other columns out with `select`. Each becomes an array of `length`, and two int32 columns are added.
        `segment_ids` numbers the rows in a pack from 1, and `positions` counts the tokens of each from 0. Both are 0 in
        padding. An empty row gives nothing.

        With "concatenate", before `shard` and before any function, the tokens are counted once and cached. The stream
        then keeps its `len`, its equal steps and one state for all ranks. Otherwise a sharded stream must be endless or
        have `remainder="keep"`, and each rank has its own state; see `ingest.merge_states`.

        Args:
            length: How many tokens a pack has. With "best_fit" it may be a dict with a length for each column, and each
                column then gets its own `<name>_segment_ids` and `<name>_positions`.
            method: "concatenate" joins the rows in their order and cuts at every `length`, so only the last pack is
                padded. "best_fit" keeps rows whole, and reorders them within groups of at least 4,096 so that they fit.
            separator: A token to append to each row, or a dict with one for each column. Use the dict beside a mask.
            padding: The value that fills the rest of a pack, or a dict with one for each column.
            overlong: What "best_fit" does with a row that is longer than a pack. "raise" is an error, "split" cuts it
                into pieces, and "truncate" keeps its start and separator, and counts in `stats.truncated_tokens`.
            drop_remainder: Whether "concatenate" leaves out a last pack that is not full.

        Example:
            >>> rows = ingest.from_tensor_slices({"tokens": [[1, 2], [3, 4, 5]]})
            >>> packs = rows.pack(4, separator=9).batch(2).get_single_element()
            >>> packs["tokens"].tolist()
            [[1, 2, 9, 3], [4, 5, 9, 0]]
            >>> packs["segment_ids"].tolist()
            [[1, 1, 1, 2], [1, 1, 1, 0]]
        """
        packing = Packing.of(length, method, separator, padding, overlong, drop_remainder)
        return Stream(packed(self._node, packing), self)

    def prefetch(self, n: int = 2) -> Stream:
        """Run the steps before this one on a background thread. The elements and the state are the same.

        Files are read ahead without it. It is for generators and for steps such as `scan`, whose functions otherwise
        run on the loop's own thread. Put it after `batch`, since handing over single rows is slow.

        Args:
            n: How many finished elements may wait. 0 turns it off, and -1, which is tf.data's AUTOTUNE, means 2.
        """
        n = whole_number("n", 2 if n == -1 else n)
        return Stream(Prefetched(self._node, n) if n else self._node, self)

    def _batched(self, batch_size: int, drop_remainder: bool) -> Node:
        rows = WindowsAsRows(self._node) if self._node.traits.windowed else self._node
        return Batched(rows, whole_number("batch_size", batch_size, 1), bool(drop_remainder))

    # Sequential, on the caller's thread. `window` and `scan` resume by replaying their epoch.

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., int],
        bucket_boundaries: Iterable[int],
        bucket_batch_sizes: Iterable[int],
        padded_shapes: PaddedShapes | None = None,
        padding_values: PaddingValues | None = None,
        *,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
    ) -> Stream:
        """Make padded batches of rows of similar length, so that little padding is needed.

        A row waits in its bucket until that has a whole batch, so the order changes. A sharded stream must be endless
        or have `remainder="keep"`, and each rank has its own state.

        Args:
            element_length_func: It takes a row, and returns its length.
            bucket_boundaries: Rising lengths. Each is the least length of the next bucket.
            bucket_batch_sizes: The batch size of each bucket, so one more number than there are boundaries.
            padded_shapes: The shapes to pad to, as in `padded_batch`.
            padding_values: What to pad with, as in `padded_batch`.
            pad_to_bucket_boundary: Whether to pad to the greatest length that a bucket can hold, and not to the batch's
                longest row. A row must then be shorter than the last boundary.
            no_padding: Whether to leave the rows as they are.
            drop_remainder: Whether to leave out the short batches at the end of an epoch.

        Example:
            >>> rows = ingest.from_tensor_slices({"x": [[1], [2, 2, 2], [3, 3], [4, 4, 4, 4]]})
            >>> batches = rows.bucket_by_sequence_length(lambda row: len(row["x"]), [3], [2, 2]).numpy()
            >>> [batch["x"].tolist() for batch in batches]
            [[[1, 0], [3, 3]], [[2, 2, 2, 0], [4, 4, 4, 4]]]
        """
        self._check_function_may_follow()
        length = Function.of(element_length_func, "bucket_by_sequence_length", may_take_rng=False)
        padding = None if no_padding else Padding(padded_shapes, padding_values)
        sizes = bucket_sizes(bucket_boundaries, bucket_batch_sizes)
        return Stream(Bucketed(self._node, length, *sizes, padding, pad_to_bucket_boundary, drop_remainder), self)

    def group_by_window(
        self,
        key_func: Callable[..., Any],
        reduce_func: Callable[[Any, Stream], Stream] | None = None,
        window_size: int | None = None,
        window_size_func: Callable[[Any], int] | None = None,
    ) -> Stream:
        """Make batches of rows that have the same key.

        A row waits until its key has a whole group, so the order changes. A sharded stream must be endless or have
        `remainder="keep"`, and each rank has its own state.

        Args:
            key_func: It takes a row, and returns its key.
            reduce_func: It takes a key and a stream of one group's rows, and returns a batched stream. By default each
                group is one batch.
            window_size: How many rows make a group.
            window_size_func: In place of `window_size`, it takes a key and returns the size of that key's groups.

        Example:
            >>> groups = ingest.from_tensor_slices(range(6)).group_by_window(lambda n: n % 2, window_size=3)
            >>> [batch.tolist() for batch in groups.numpy()]
            [[0, 2, 4], [1, 3, 5]]
        """
        if (window_size is None) == (window_size_func is None):
            raise UsageError("group_by_window needs either window_size or window_size_func")
        self._check_function_may_follow()
        key = Function.of(key_func, "group_by_window", may_take_rng=False)
        reduce = reduce_func and functools.partial(_reduced, callable_argument(reduce_func, "reduce_func"))
        size = window_size_func or whole_number("window_size", window_size, 1)
        return Stream(Grouped(self._node, key, reduce, size), self)

    def window(self, size: int, shift: int | None = None, stride: int = 1, drop_remainder: bool = False) -> Stream:
        """Make sliding windows over the rows, in order. Each window is a batch, and a further `batch` stacks them.

        A resume reads the epoch again up to the saved place, and needs the same number of ranks.

        Args:
            size: How many rows a window has.
            shift: How many rows lie from the start of one window to the start of the next. The default is `size`.
            stride: The step from one row of a window to the next.
            drop_remainder: Whether to leave out the short windows at the end.

        Example:
            >>> windows = ingest.from_tensor_slices(range(5)).window(3, shift=1, drop_remainder=True)
            >>> [batch.tolist() for batch in windows.numpy()]
            [[0, 1, 2], [1, 2, 3], [2, 3, 4]]
        """
        size, stride = whole_number("size", size, 1), whole_number("stride", stride, 1)
        shift = size if shift is None else whole_number("shift", shift, 1)
        return Stream(Windowed(self._node, size, shift, stride, bool(drop_remainder)), self)

    def scan(self, state: Any, fn: Callable[[Any, Any], tuple[Any, Any]]) -> Stream:
        """Transform the elements one after another, with a value that is carried from each to the next.

        It runs on the loop's thread. A resume reads the epoch again up to the saved place, and needs the same number of
        ranks.

        Args:
            state: The value to start each epoch with.
            fn: It takes the value and an element, and returns the next value and the element to give.

        Example:
            >>> sums = ingest.from_tensor_slices([1, 2, 3]).scan(0, lambda total, n: (total + n, total + n))
            >>> sums.batch(3).get_single_element().tolist()
            [1, 3, 6]
        """
        self._check_function_may_follow()
        return Stream(Scanned(self._node, state, callable_argument(fn, "scan")), self)

    def take_while(self, fn: Callable[..., Any]) -> Stream:
        """End each epoch before the first element that fails a test.

        Ranks may stop at different steps, so a sharded stream needs `remainder="keep"`.

        Args:
            fn: It takes an element, and returns whether to go on. It runs on the loop's thread.
        """
        self._check_function_may_follow()
        return Stream(TakenWhile(self._node, Function.of(fn, "take_while", may_take_rng=False)), self)


def _reduced(reduce_func: Callable[[Any, Stream], Stream], key: Any, rows: pa.RecordBatch) -> Node:
    window = reduce_func(key, Stream(SourceNode.of(MemorySource(rows), Workers("local", 1))))
    if not isinstance(window, Stream) or not window._node.traits.batched:
        raise UsageError("group_by_window's reduce_func must return a batched stream, such as window.batch(32)")
    return window._node
