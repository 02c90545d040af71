"""The driver's side: running the steps that are missing, and making each part visible once it is sure to be right."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from ingest import storage
from ingest.conversion.manifest import Manifest, Place, Receipt
from ingest.conversion.output import Output, part_name
from ingest.conversion.task import Setup, Written, write_part
from ingest.engine.future import Future as Job
from ingest.engine.protocol import Engine
from ingest.errors import DataError
from ingest.formats.rows import Head
from ingest.plan.positions import ENDLESS
from ingest.progress import Progress
from ingest.sources.scan import is_right, settled, stored_bytes
from ingest.sources.unsurveyed import Extent
from ingest.stats import Recorder, Skipped

_POLL_SECONDS = 0.005
_COMMITS_AT_ONCE = 32


class Ledger:
    """The finished steps of each group. Steps of earlier runs count where they join up."""

    def __init__(self, manifest: Manifest, earlier: Mapping[tuple[int, int], Receipt]) -> None:
        self.manifest, self._earlier = manifest, earlier
        self.steps: list[list[Receipt]] = [[] for _ in manifest.groups]
        self.kept: list[Receipt] = []
        for group in range(len(self.steps)):
            self._take_earlier(group)

    @property
    def receipts(self) -> list[Receipt]:
        return [receipt for steps in self.steps for receipt in steps]

    def is_done(self, group: int) -> bool:
        return bool(self.steps[group]) and self.steps[group][-1].ends_group

    def next_place(self, group: int) -> Place | None:
        """Where the group's next step starts. None until the range before it in the same file is finished."""
        if self.steps[group]:
            return self.steps[group][-1].end
        if not self.manifest.groups[group].start:
            return Place(self.manifest.groups[group].first_file, 0, 0, 0)
        return self.steps[group - 1][-1].end if self.is_done(group - 1) else None

    def add(self, receipt: Receipt) -> None:
        self.steps[receipt.group].append(receipt)
        self._take_earlier(receipt.group)

    def _take_earlier(self, group: int) -> None:
        while not self.is_done(group) and (receipt := self._earlier.get((group, len(self.steps[group])))):
            if self.next_place(group) not in (None, receipt.start):
                return
            self.steps[group].append(receipt)
            self.kept.append(receipt)


@dataclass
class Schedule:
    """Groups run side by side and the steps of one in turn, since a compressed file can only be read forwards."""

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
        self._commits: deque[Future[None]] = deque()
        self._pool = ThreadPoolExecutor(_COMMITS_AT_ONCE, "ingest-commit")
        self._failures: dict[int, DataError] = {}

    def run(self) -> None:
        waiting = deque(group for group in range(len(self.ledger.steps)) if not self.ledger.is_done(group))
        try:
            while self._running or (waiting and not self._failures):
                while waiting and not self._failures and len(self._running) < 2 * self.engine.slots:
                    self._submit(waiting.popleft())
                if not [group for group in sorted(self._running) if self._take(group)]:
                    time.sleep(_POLL_SECONDS)
                    self.progress.advance(0)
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
        name = part_name(self.ledger.manifest, number, len(self.ledger.steps[number]))
        url = extents[0].file.url
        # The worker that holds a compressed file's inflater should go on with it.
        affinity = number if group.stop is None else None
        job = self.engine.submit(write_part, self._shared, extents, name, about=url, affinity=affinity)
        self._running[number] = job, place is None

    def _take(self, group: int) -> bool:
        """Deal with the group's task if it has ended and can be judged."""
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
        elif (skipped := self._judge(group, written, place.line if is_guess else 0)) is not None:
            receipt = self._receipt(group, place, written, is_guess, skipped)
            self._commits.append(self._pool.submit(self.output.commit, receipt, written.drafted))
            self.progress.advance(receipt.stored_bytes)
            self.ledger.add(receipt)
            if not self.ledger.is_done(group) and not self._failures:
                self._submit(group, written.rest[0].head if self.ledger.steps[group][-1] is receipt else None)
        return True

    def _judge(self, group: int, written: Written, line_shift: int) -> tuple[Skipped, ...] | None:
        """The skipped records, or None where the job must fail."""
        skipped = []
        for fault in written.faults:
            bad_row = fault.with_lines_before(line_shift)
            if failure := self.setup.policy.judge(bad_row, self.recorder):
                # Earlier tasks may still end, so that the error that is raised is the first in the input.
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
