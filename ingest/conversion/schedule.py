"""The driver's side of a conversion: it runs the missing steps, and publishes each part once it is confirmed."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from ingest import storage
from ingest.conversion.ledger import Ledger
from ingest.conversion.manifest import Place, Receipt
from ingest.conversion.output import Output
from ingest.conversion.task import Setup, Written, write_part
from ingest.engine.future import Future as Job
from ingest.engine.protocol import Engine
from ingest.errors import DataError
from ingest.formats.rows import Head
from ingest.plan.positions import ENDLESS
from ingest.progress import Progress
from ingest.sources.extents import Extent
from ingest.sources.scan import is_right, settled, stored_bytes
from ingest.stats import Recorder, Skipped

_POLL_SECONDS = 0.005
_COMMITS_AT_ONCE = 32


@dataclass
class Schedule:
    """Groups run side by side. The steps of one group run in turn, since a compressed file can only be read forwards.

    A group that starts in mid-file guesses where its first record begins. Its part stays a draft until the group before
    it has finished and confirmed the guess, and is written again if the guess was wrong.
    """

    engine: Engine
    setup: Setup
    files: Sequence[storage.File]
    ledger: Ledger
    output: Output
    recorder: Recorder
    progress: Progress

    def __post_init__(self) -> None:
        self._shared = self.engine.share(self.setup)
        self._running: dict[int, tuple[Job, bool]] = {}
        """For each group, its task and whether that had to guess its start."""
        self._commits: deque[Future[None]] = deque()
        self._pool = ThreadPoolExecutor(_COMMITS_AT_ONCE, "ingest-commit")
        self._failures: dict[int, DataError] = {}

    def run(self) -> None:
        waiting = deque(self.ledger.unfinished_groups())
        try:
            while self._running or (waiting and not self._failures):
                while waiting and not self._failures and len(self._running) < 2 * self.engine.slots:
                    self._submit(waiting.popleft())
                if not [group for group in sorted(self._running) if self._collect(group)]:
                    time.sleep(_POLL_SECONDS)
                while self._commits and self._commits[0].done():
                    self._commits.popleft().result()
            for commit in self._commits:
                commit.result()
        finally:
            for job, _ in self._running.values():
                job.cancel()
            self._pool.shutdown(cancel_futures=True)
            self.setup.reader.end_pass()
        if self._failures:
            raise self._failures[min(self._failures)]

    def _submit(self, number: int, head: Head | None = None) -> None:
        group, place = self.ledger.manifest.groups[number], self.ledger.next_place(number)
        first_file = group.first_file if place is None else place.file
        extents = [Extent(file) for file in self.files[first_file : group.first_file + group.files]]
        extents[0] = Extent(extents[0].file, group.start, group.stop or ENDLESS, head)
        if place is not None and place.block_start:
            extents[0] = replace(extents[0], start=place.block_start, first=place.offset, line=place.line)
        name = self.ledger.manifest.part_name(number, len(self.ledger.steps[number]))
        url = extents[0].file.url
        # The worker that holds a compressed file's inflater should go on with it.
        affinity = number if group.stop is None else None
        job = self.engine.submit(write_part, self._shared, extents, name, about=url, affinity=affinity)
        self._running[number] = job, place is None

    def _collect(self, group: int) -> bool:
        """Handle the group's task, if it has ended and its start is known, and say whether that was so."""
        if group not in self._running:
            return False
        (job, is_guess), place = self._running[group], self.ledger.next_place(group)
        if not job.done() or place is None:
            return False
        written: Written = job.result()
        del self._running[group]
        if is_guess and not is_right(written.tallies, place.offset):
            if written.drafted is not None:
                self.output.folder.discard(written.drafted)
            self._submit(group)
        elif (skipped := self._skipped_records(group, written, place.line if is_guess else 0)) is not None:
            receipt = self._receipt(group, place, written, is_guess, skipped)
            self._commits.append(self._pool.submit(self.output.commit, receipt, written.drafted))
            self.progress.advance(receipt.stored_bytes)
            self.ledger.add(receipt)
            if not self.ledger.is_done(group) and not self._failures:
                # Steps of an earlier run may have been added after this one, and they may end in another file.
                follows_this_step = self.ledger.steps[group][-1] is receipt
                self._submit(group, written.rest[0].head if follows_this_step else None)
        return True

    def _skipped_records(self, group: int, written: Written, line_shift: int) -> tuple[Skipped, ...] | None:
        """Apply the error policy. Return the skipped records, or None if the job must fail."""
        skipped = []
        for found in written.bad_rows:
            bad_row = found.with_lines_before(line_shift)
            if failure := self.setup.policy.judge(bad_row, self.recorder):
                # Tasks of earlier groups run on, so that the error that is raised is the first in the input.
                self._failures[group] = failure
                for later in [each for each in self._running if each > group]:
                    self._running.pop(later)[0].cancel()
                return None
            skipped.append(bad_row.as_skipped())
        return tuple(skipped)

    def _receipt(
        self, group: int, start: Place, written: Written, is_guess: bool, skipped: tuple[Skipped, ...]
    ) -> Receipt:
        last = settled(written.tallies[-1], start.offset, start.line) if is_guess else written.tallies[-1]
        assert last.offsets is not None
        file = start.file + sum(tally.is_last for tally in written.tallies)
        end = (
            Place(file, 0, 0, 0) if last.is_last else Place(file, last.stop, int(last.offsets[-1]), int(last.lines[-1]))
        )
        size = 0 if written.drafted is None else written.drafted.size
        stored = stored_bytes(self.setup.reader, written.tallies)
        step = len(self.ledger.steps[group])
        return Receipt(group, step, start, end, not written.rest, written.rows, size, stored, skipped)
