"""The destination folder: what a conversion puts there, and in what order."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace

from ingest import storage
from ingest.conversion.manifest import Manifest, Receipt
from ingest.errors import NotFoundError, StorageError, printable
from ingest.storage.output_names import CONVERTED_PART, MANIFEST, SKIPPED, SUCCESS, WORK
from ingest.writing.publisher import Publisher

_INDEX_FOLDERS = ("_surveys", "_schemas")


def changed_meanwhile(folder: storage.Folder) -> StorageError:
    return StorageError(
        f"{printable(folder.url)} was changed by something else during the conversion; run it again, alone"
    )


class Output(Publisher):
    """A publisher that publishes parts one by one, and keeps a manifest and receipts so that a job can go on.

    A part counts as finished when both its receipt and its file are there. The receipt is written first.
    """

    def __init__(self, folder: storage.Folder) -> None:
        super().__init__(folder, CONVERTED_PART)
        self.url = printable(folder.url)
        self.has_manifest = MANIFEST in self.entries
        self.manifest = self._read_manifest() if self.has_manifest else None
        self._job = "" if self.manifest is None else self.manifest.job

    @property
    def other_files(self) -> list[str]:
        """The files that no conversion wrote."""
        own = {*self.own_files, MANIFEST, SKIPPED, SUCCESS} if self.has_manifest else set()
        return sorted(name for name in self.entries.keys() - {*own, WORK, *_INDEX_FOLDERS} if name[0] != ".")

    def finished_steps(self, manifest: Manifest) -> dict[tuple[int, int], Receipt]:
        """The receipts, by group and step, whose parts are there at the right size."""
        names = [name for name in self.folder.entries(WORK) if name.endswith(".json")]
        receipts = [*manifest.receipts, *filter(None, storage.concurrently(self._read_receipt, names))]
        return {
            (each.group, each.step): each
            for each in receipts
            if not each.size or self.entries.get(manifest.part_name(each.group, each.step)) == each.size
        }

    def start(self, manifest: Manifest) -> None:
        """Replace whatever job was here. The old manifest goes last, since it shows whose the old parts are."""
        self.mark_unfinished()
        if self.has_manifest:
            self.remove_own_files()
            self.folder.remove(SKIPPED)
        self._remove_work()
        self.folder.make(WORK)
        self._write(MANIFEST, manifest.encode())
        self.entries, self.manifest, self._job = {}, manifest, manifest.job

    def reopen(self) -> None:
        self.mark_unfinished()
        self.discard_drafts()
        self.folder.make(WORK)

    def commit(self, receipt: Receipt, drafted: storage.Drafted | None) -> None:
        document = {"job": self._job, **asdict(receipt)}
        self.folder.write(f"{WORK}/{receipt.group}-{receipt.step}.json", json.dumps(document).encode())
        if drafted is not None:
            try:
                self.folder.publish(drafted)
            except NotFoundError:
                raise changed_meanwhile(self.folder) from None

    def discard_drafts(self) -> None:
        for prefix in ("part-", MANIFEST, SKIPPED):
            self.folder.discard_drafts(prefix, WORK)

    def finish(self, manifest: Manifest, receipts: Sequence[Receipt]) -> None:
        self.list_again()
        sizes = {manifest.part_name(each.group, each.step): each.size for each in receipts if each.size}
        stored = self._read_manifest()
        has_all_parts = sizes.items() <= self.entries.items()
        if stored is None or stored.job != self._job or not has_all_parts:
            raise changed_meanwhile(self.folder)
        if lines := [json.dumps(asdict(record)) + "\n" for each in receipts for record in each.skipped]:
            self._write(SKIPPED, "".join(lines).encode())
        self._write(MANIFEST, replace(manifest, receipts=list(receipts)).encode())
        self._remove_work()
        self.mark_finished(sizes)

    def _write(self, name: str, data: bytes) -> None:
        with self.folder.draft(name, WORK) as draft:
            draft.write(data)
            self.folder.publish(draft.finish())

    def _remove_work(self) -> None:
        self.discard_drafts()
        self.folder.remove_folder(WORK)

    def _read_manifest(self) -> Manifest | None:
        return Manifest.decode(self.folder.read(MANIFEST) or b"", f"{self.url}/{MANIFEST}")

    def _read_receipt(self, name: str) -> Receipt | None:
        data = self.folder.read(f"{WORK}/{name}")
        try:
            document = json.loads(data or b"")
            return Receipt.from_document(document) if document.pop("job") == self._job else None
        except (ValueError, LookupError, TypeError, AttributeError):
            return None
