"""Which steps of a conversion are finished."""

from ingest.conversion.manifest import Manifest, Place, Receipt

Steps = dict[tuple[int, int], Receipt]
"""Receipts by the numbers of their group and step."""


class Ledger:
    """The receipts of each group's finished steps.

    A step of an earlier run is kept if it starts where the step before it ended.
    """

    def __init__(self, manifest: Manifest, earlier: Steps) -> None:
        self.manifest, self._earlier = manifest, earlier
        self.steps: list[list[Receipt]] = [[] for _ in manifest.groups]
        self.kept: list[Receipt] = []
        """The receipts that come from earlier runs."""
        for group in range(len(self.steps)):
            self._take_earlier(group)

    @property
    def receipts(self) -> list[Receipt]:
        return [receipt for steps in self.steps for receipt in steps]

    @property
    def bytes_left(self) -> int:
        """The stored bytes of the input that earlier runs left for this one."""
        return sum(size for _, size, _ in self.manifest.files) - sum(each.stored_bytes for each in self.kept)

    def unfinished_groups(self) -> list[int]:
        return [group for group in range(len(self.steps)) if not self.is_done(group)]

    def is_done(self, group: int) -> bool:
        return bool(self.steps[group]) and self.steps[group][-1].ends_group

    def next_place(self, group: int) -> Place | None:
        """Where the group's next step starts. It is None until the range before it in the same file is finished."""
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
