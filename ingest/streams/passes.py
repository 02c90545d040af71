"""Running one pass of a chain for the caller."""

import contextlib
import time
import warnings
from collections.abc import Generator
from typing import Any

from ingest import native
from ingest.errors import IngestWarning, UsageError, UsageTypeError
from ingest.nodes.batch import open_in_step
from ingest.nodes.node import Node, Run
from ingest.outputs.deliveries import Output
from ingest.plan.state import digest
from ingest.stats import Recorder
from ingest.streams.position import Pass


def run_pass(
    node: Node, output: Output, progress: Pass, recorder: Recorder, is_implicit: bool
) -> Generator[Any, None, None]:
    """`is_implicit` says that the caller chose no epoch and loaded no state."""
    clock = time.perf_counter
    asked = clock()
    try:
        with Run.begin(recorder) as run:
            chunks = open_in_step(node, run, (progress.epoch,), progress.start)
            with contextlib.closing(chunks):  # type: ignore[type-var]
                for value, rows, after, slots in output(chunks, node.traits):
                    progress.last = after, slots
                    progress.received += 1
                    if progress.received == 2 and is_implicit and not progress.epoch:
                        _warn_if_first_epoch_repeats(node)
                    recorder.delivered(rows, clock() - asked)
                    yield value
                    asked = clock()
        progress.is_finished = True
        if progress.received < 2 and is_implicit and not progress.epoch:
            _warn_if_first_epoch_repeats(node)
    finally:
        if not progress.is_finished:
            native.release_spare_memory()


def _warn_if_first_epoch_repeats(node: Node) -> None:
    chain = node.describe(order_only=False)
    for leaf in node.leaves():
        if leaf.shuffle is not None and chain in leaf.first_passes and _WARNED not in leaf.first_passes:
            leaf.first_passes.add(_WARNED)
            warnings.warn(
                "This stream is built anew for each pass, and a new stream starts at epoch 0, so the order of epoch 0 "
                "is repeating. Build it once outside the loop, or iterate stream.epoch(n).",
                IngestWarning,
                stacklevel=3,
            )
            break
    for leaf in node.leaves():
        leaf.first_passes.add(chain)


_WARNED = ""


def count_elements(node: Node, epoch: int, recorder: Recorder) -> int:
    traits = node.traits
    if traits.endless:
        raise UsageError("an endless stream cannot be counted; count it before repeat(), or use take(n)")
    with Run.begin(recorder) as run:
        counts_positions = not traits.sparse and (not traits.skips or traits.batched)
        # Damage is read, so that it raises or is skipped as it would be in a pass.
        if counts_positions and (traits.skips or not any(leaf.source.may_be_damaged(run) for leaf in node.leaves())):
            return node.length(run)
        return sum(1 if traits.batched else chunk.size for chunk in node.open(run, (epoch,), None))


def count_batches(node: Node, recorder: Recorder) -> int:
    traits = node.traits
    if not traits.batched or not traits.surveyed or traits.sparse or traits.endless:
        raise UsageTypeError(
            "only a finite, batched stream that is shuffled or sharded, and leaves no rows out, has a len(); "
            "use count(), which surveys or reads as it must"
        )
    with Run.begin(recorder) as run:
        return node.length(run)


def fingerprint_of(node: Node) -> dict[str, Any]:
    """All that a position's meaning depends on."""
    leaves = list(node.leaves())
    names, sizes, framings = zip(*(leaf.source.identity() for leaf in leaves), strict=True)
    shuffles = [leaf.shuffle for leaf in leaves if leaf.shuffle is not None]
    return {
        "file_count": sum(map(len, names)),
        "file_bytes": sum(map(sum, sizes)),
        "file_names": digest(names),
        "file_sizes": digest(sizes),
        "framing": "; ".join(", ".join(f"{key}={value}" for key, value in sorted(each.items())) for each in framings),
        "chain": node.describe(order_only=True),
        "seed": ", ".join(str(each.seed) for each in shuffles) or "none",
        "buffer": ", ".join(str(each.buffer) for each in shuffles) or "none",
    }
