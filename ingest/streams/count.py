"""Counting a stream's elements, for `count` and `len`."""

from collections.abc import Callable
from dataclasses import replace

from ingest.errors import UsageError, UsageTypeError
from ingest.nodes.node import Node
from ingest.nodes.source import SourceNode
from ingest.plan.state import Cursor
from ingest.runtime.run import Run
from ingest.runtime.runtime import Runtime
from ingest.sources.guesses import lazy_refused
from ingest.stats import Recorder


def count_elements(node: Node, epoch: int, recorder: Recorder) -> int:
    traits = node.traits
    if traits.endless:
        raise UsageError("an endless stream cannot be counted; count it before repeat(), or use take(n)")
    with Run.begin(recorder) as run:
        run = replace(run, may_survey=True)
        counts_positions = not traits.sparse and (not traits.skips or traits.batched)
        # Damage is read, so that it raises or is skipped as it would be in a pass.
        if counts_positions and (traits.skips or not _is_damaged(node, run)):
            return node.length(run)
        return sum(1 if traits.batched else chunk.size for chunk in node.open(run, (epoch,), None))


def has_len(node: Node) -> bool:
    return _has_len_once_surveyed(node) and not node.awaits_survey()


def _has_len_once_surveyed(node: Node) -> bool:
    traits = node.traits
    return traits.batched and traits.surveyed and not traits.sparse and not traits.endless


def count_batches(
    node: Node, recorder: Recorder, cursor: Cursor = None, keep: Callable[[Runtime], None] | None = None
) -> int:
    """The batches of an epoch, or those that are left of it after `cursor`. `keep` is as for `Run.begin`."""
    if _has_len_once_surveyed(node) and node.awaits_survey():
        raise UsageTypeError(lazy_refused("gives no len() until one whole pass has been read; count() surveys first"))
    if not has_len(node):
        raise UsageTypeError(
            "only a finite, batched stream that is shuffled or sharded, and leaves no rows out, has a len(); "
            "use count(), which surveys or reads as it must"
        )
    with Run.begin(recorder, keep) as run:
        return node.length(run, cursor)


def _is_damaged(node: Node, run: Run) -> bool:
    sources = (leaf for leaf in node.leaves() if isinstance(leaf, SourceNode))
    return any(leaf.source.is_damaged(run.engine_factory(leaf.workers)) for leaf in sources)
