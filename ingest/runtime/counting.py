"""Counting something for each block of a source, once, and keeping the counts in the index."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.bad_row import BadRow
from ingest.errors import DataError
from ingest.plan.blocks import Blocks, sums, totals_before
from ingest.plan.positions import ENDLESS, all_from, moved
from ingest.plan.totals import within
from ingest.progress import Progress
from ingest.runtime.chunk import Chunk
from ingest.runtime.read import read
from ingest.runtime.request import Order, Request
from ingest.runtime.run import Run
from ingest.runtime.workers import Workers
from ingest.sources.error_policy import ErrorPolicy
from ingest.stats import Recorder
from ingest.transforms.measures import Measure

_BYTES_PER_ENTRY = 1 << 30


class _Quiet(ErrorPolicy):
    """Bad rows are left to the pass that delivers rows, so that each is reported once."""

    def judge(self, bad_row: BadRow, recorder: Recorder) -> DataError | None:
        return None if self.skips and bad_row.skippable else bad_row.as_error()


def count(run: Run, order: Order, measure: Measure, workers: Workers, skips: bool) -> NDArray[np.int64]:
    """The sums of `measure` over `order.rows`: a row for each block, and a column for each of its quantities.

    The index has an entry for each gibibyte or so of files. Ranks that share it begin at different entries, and so
    share the work.
    """
    source, blocks = order.source, run.blocks(order.source, workers)
    first_row = totals_before(blocks.rows)
    described = [measure.key, skips, source.counts_key(run.engine_factory(workers), order.names)]
    counts, entries = np.zeros((len(blocks.rows), measure.quantities), np.int64), _entries(blocks)
    first = 0 if run.shard is None else len(entries) * run.shard.rank // run.shard.world_size
    with Progress("Counting", int(blocks.sizes[within(blocks.rows, order.rows) > 0].sum())) as progress:
        for files in entries[first:] + entries[:first]:
            start, stop = blocks.first_of_file[[files.start, files.stop]].tolist()
            offset = int(first_row[start])
            if not (rows := range(max(order.rows.start, offset), min(order.rows.stop, int(first_row[stop])))):
                continue
            key: list[Any] = [*described, rows.start - offset, rows.stop - offset]
            if (found := source.read_counts(files, key)) is not None and found.size == counts[start:stop].size:
                counts[start:stop] = found.reshape(-1, measure.quantities)
                progress.advance(int(blocks.sizes[start:stop].sum()))
                continue
            for position, values in measured(run, replace(order, rows=rows), measure, workers, skips):
                touched = slice(*first_row.searchsorted([position, position + len(values) - 1], "right") - [1, 0])
                edges = (first_row[touched.start : touched.stop + 1] - position).clip(0, len(values))
                for quantity in range(measure.quantities):
                    counts[touched, quantity] += sums(values[:, quantity], edges)
                progress.advance(int(blocks.sizes[touched] @ (np.diff(edges) / blocks.rows[touched].clip(1))))
            source.write_counts(files, key, counts[start:stop])
    return counts


def measured(
    run: Run, order: Order, measure: Measure, workers: Workers, skips: bool
) -> Iterator[tuple[int, NDArray[Any]]]:
    """`measure` of each of `order.rows`, in file order: the number of a row, and the values from that row on."""
    position, policy = order.rows.start, _Quiet("skip" if skips else "raise")
    wanted = moved(all_from(0), order.rows, position)
    request = Request(replace(order, rows=range(ENDLESS)), wanted, range(ENDLESS), ((measure, 0),), workers, policy)
    for chunk in read(Run(run.runtime, batch_size=1024, shard=run.shard), request):
        yield position, _values(chunk, measure)
        position += chunk.slots


def _values(chunk: Chunk, measure: Measure) -> NDArray[np.int64]:
    values = np.full((chunk.slots, measure.quantities), measure.of_bad_row)
    for quantity, column in enumerate(chunk.rows.columns if chunk.size else ()):
        values[slice(None) if chunk.kept is None else chunk.kept, quantity] = column.to_numpy(zero_copy_only=False)
    return values


def _entries(blocks: Blocks) -> list[range]:
    """The files of each entry."""
    entry_of_file = totals_before(blocks.sizes)[blocks.first_of_file[:-1]] // _BYTES_PER_ENTRY
    edges = [*np.unique(entry_of_file, return_index=True)[1].tolist(), len(entry_of_file)]
    return list(itertools.starmap(range, itertools.pairwise(edges)))
