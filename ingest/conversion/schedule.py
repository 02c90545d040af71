"""The driver's side of a conversion: it runs the missing steps, and publishes their parts once they are confirmed."""

import queue
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from ingest import storage
from ingest.abandonment import abandoned_when
from ingest.conversion.ledger import Ledger
from ingest.conversion.manifest import Place, Receipt
from ingest.conversion.output import OutputFolder
from ingest.conversion.recipe import Reading, Recipe, end_place, extents_from
from ingest.conversion.task import Written, write_part
from ingest.engine.future import Future as Job
from ingest.engine.protocol import Engine
from ingest.errors import DataError, StorageError, WorkerError
from ingest.formats.rows import Head
from ingest.progress import Progress
from ingest.sources.scan import is_right, settled, stored_bytes
from ingest.stats import Recorder, Skipped

_COMMITS_AT_ONCE = 32


@dataclass
class Schedule:
    """Groups run side by side. The steps of one group run in turn, since a compressed file can only be read forwards.

    A group that starts in mid-file guesses where its first record begins. Its parts stay drafts until the group before
    it has finished and confirmed the guess, and are written again if the guess was wrong.
    """

    engine: Engine
    recipe: Recipe
    files: Sequence[storage.File | None]
    ledger: Ledger
    output: OutputFolder
    recorder: Recorder
    progress: Progress

    def __post_init__(self) -> None:
        self.left_out: set[str] = set()
        """The features that the records had and the schema lacks."""
        self._shared = self.engine.share(self.recipe)
        self._running: dict[int, tuple[Job, bool]] = {}
        """For each group, its task and whether that had to guess its start."""
        self._commits: deque[Future[None]] = deque()
        self._pool = ThreadPoolExecutor(_COMMITS_AT_ONCE, "ingest-commit")
        self._is_over = False
        self._failures: dict[int, DataError] = {}
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()

    def run(self) -> None:
        waiting = deque(self.ledger.unfinished_groups())
        try:
            while self._running or (waiting and not self._failures):
                while waiting and not self._failures and len(self._running) < 2 * self.engine.slots:
                    self._submit(waiting.popleft())
                if not [group for group in sorted(self._running) if self._collect(group)]:
                    self._wakeups.get()
                while self._commits and self._commits[0].done():
                    self._commits.popleft().result()
            for commit in self._commits:
                commit.result()
        finally:
            self._is_over = True
            for job, _ in self._running.values():
                job.cancel()
            self._pool.shutdown()
            self.recipe.reader.end_pass()
        if self._failures:
            raise self._failures[min(self._failures)]

    def _commit(self, receipt: Receipt, drafts: Sequence[storage.Drafted]) -> None:
        with abandoned_when(lambda: self._is_over):
            self.output.commit(receipt, drafts)

    def _submit(self, number: int, head: Head | None = None) -> None:
        group, place = self.ledger.manifest.groups[number], self.ledger.next_place(number)
        extents = extents_from(self.files, group, place, head)
        stem = self.ledger.manifest.part_stem(number, len(self.ledger.steps[number]))
        # The worker that holds a compressed file's inflater should go on with it.
        affinity = number if group.stop is None else None
        arguments = self._shared, self.output.folder, extents, stem
        job = self.engine.submit(write_part, *arguments, about=extents[0].file.url, affinity=affinity)
        job.when_done(lambda: self._wakeups.put(None))
        self._running[number] = job, place is None

    def _collect(self, group: int) -> bool:
        """Handle the group's task, if it has ended and its start is known, and say whether that was so."""
        if group not in self._running:
            return False
        (job, is_guess), place = self._running[group], self.ledger.next_place(group)
        if not job.done() or place is None:
            return False
        del self._running[group]
        if is_guess and job.error is not None and not isinstance(job.error, StorageError | WorkerError):
            self._submit(group)  # A wrong guess may have given a user's function rows that do not exist.
            return True
        written: Written = job.result()
        reading = written.reading
        if is_guess and not is_right(reading.tallies, place.offset):
            storage.concurrently(self.output.folder.discard, written.drafts)
            self._submit(group)
        elif (skipped := self._skipped_records(group, reading, place.line if is_guess else 0)) is not None:
            receipt = self._receipt(group, place, written, is_guess, skipped)
            self._commits.append(self._pool.submit(self._commit, receipt, written.drafts))
            self.progress.advance(receipt.stored_bytes)
            self.ledger.add(receipt)
            self.left_out |= reading.left_out
            if not self.ledger.is_done(group) and not self._failures:
                # Steps of an earlier run may have been added after this one, and they may end in another file.
                follows_this_step = self.ledger.steps[group][-1] is receipt
                self._submit(group, reading.rest[0].head if follows_this_step else None)
        return True

    def _skipped_records(self, group: int, reading: Reading, line_shift: int) -> tuple[Skipped, ...] | None:
        """Apply the error policy. Return the skipped records, or None if the job must fail."""
        skipped = []
        for found in reading.bad_rows:
            bad_row = found.with_lines_before(line_shift)
            if failure := self.recipe.policy.judge(bad_row, self.recorder):
                # Tasks of earlier groups run on, so that the error that is raised is the first in the input.
                self._failures[group] = failure
                for later in [each for each in self._running if each > group]:
                    self._running.pop(later)[0].cancel()
                return None
            skipped.append(bad_row.as_skipped())
        # A file that is listed twice has its bad records counted once here, but twice by the task, which then stopped.
        if reading.bad_rows and self.recipe.must_fail(reading.bad_rows):
            raise reading.bad_rows[-1].as_error()
        return tuple(skipped)

    def _receipt(
        self, group: int, start: Place, written: Written, is_guess: bool, skipped: tuple[Skipped, ...]
    ) -> Receipt:
        reading, step = written.reading, len(self.ledger.steps[group])
        tallies = [settled(each, start.offset, start.line) for each in reading.tallies] if is_guess else reading.tallies
        end, stored = end_place(start, tallies), stored_bytes(self.recipe.reader, tallies)
        return Receipt(group, step, start, end, not reading.rest, stored, skipped, reading.rows, tuple(written.parts))
