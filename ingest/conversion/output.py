"""The destination folder: what a conversion puts there, and in what order."""

import json
import posixpath
import re
import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace

from ingest import storage
from ingest.conversion.ledger import Steps
from ingest.conversion.manifest import Manifest, Receipt
from ingest.errors import NotFoundError, StorageError, printable
from ingest.storage.output_names import CONVERTED_PART, MANIFEST, SKIPPED, SUCCESS, WORK, WRONG_PARTS
from ingest.writing.partitions import escaped
from ingest.writing.publisher import Publisher

_INDEX_FOLDERS = ("_surveys", "_schemas")


def changed_meanwhile(folder: storage.Folder) -> StorageError:
    return StorageError(
        f"{printable(folder.url)} was changed by something else during the conversion; run it again, alone"
    )


class OutputFolder(Publisher):
    """A publisher that publishes step by step, and keeps a manifest and receipts so that a job can go on.

    A step counts as finished when its receipt and all its parts are there. The receipt is written first.
    """

    def __init__(self, folder: storage.Folder, partition_by: Sequence[str] = ()) -> None:
        super().__init__(folder, CONVERTED_PART)
        self.url = printable(folder.url)
        self.has_manifest = MANIFEST in self.entries
        self.manifest = self._read_manifest() if self.has_manifest else None
        self._publishing_many = threading.Lock()
        # Only folders of this job's keys and the earlier job's count. Others may hold conversions of their own.
        layouts = {keys for keys in (partition_by, self.manifest and self.manifest.options.partition_by) if keys}
        self._partition_prefixes = tuple(f"{escaped(keys[0])}=" for keys in layouts)
        if layouts:
            folders = ("".join(f"{re.escape(escaped(key))}=[^/]*/" for key in keys) for keys in layouts)
            self.include_partitions(re.compile(f"({'|'.join(folders)})?{CONVERTED_PART.pattern}"))

    @property
    def other_files(self) -> list[str]:
        """The entries of the folder itself that no conversion wrote."""
        names = self.entries.keys() - {WORK, *_INDEX_FOLDERS}
        if self.has_manifest:
            names -= {*self.own_files, MANIFEST, SKIPPED, SUCCESS, WRONG_PARTS}
            names = {name for name in names if not name.startswith(self._partition_prefixes)}
        return sorted(name for name in names if name[0] != "." and "/" not in name)

    def receipts(self) -> Steps:
        """All receipts of the job that is here, by group and step."""
        assert self.manifest is not None
        names = [name for name in self.folder.entries(WORK) if name.endswith(".json")]
        receipts = [*self.manifest.receipts, *filter(None, storage.concurrently(self._read_receipt, names))]
        return {(each.group, each.step): each for each in receipts}

    def finished_steps(self) -> Steps:
        """The receipts whose parts are there at the right size, and were not found wrong by `verify`."""
        wrong = self.wrong_parts()
        return {
            key: receipt
            for key, receipt in self.receipts().items()
            if all(self.entries.get(part.name) == part.size and part.name not in wrong for part in receipt.parts)
        }

    def wrong_parts(self) -> set[str]:
        try:
            return set(json.loads(self.folder.read(WRONG_PARTS) or b"")["parts"] if WRONG_PARTS in self.entries else ())
        except (ValueError, LookupError, TypeError):
            raise StorageError(f"{self.url}/{WRONG_PARTS} is damaged; remove it, and verify again") from None

    def note_wrong_parts(self, names: Collection[str]) -> None:
        """The next run makes these parts again."""
        if names:
            self.folder.write(WRONG_PARTS, json.dumps({"version": 1, "parts": sorted(names)}).encode())
        elif self.entries.pop(WRONG_PARTS, None) is not None:
            self.folder.remove(WRONG_PARTS)

    def start(self, manifest: Manifest) -> None:
        """Replace whatever job was here. The old manifest goes last, since it shows whose the old parts are."""
        self.mark_unfinished()
        if self.has_manifest:
            self.remove_own_files()
            self.folder.remove(SKIPPED)
            self.note_wrong_parts(())
        self._remove_work()
        self.folder.make(WORK)
        self._write(MANIFEST, manifest.encode())
        self.entries, self.manifest = {}, manifest

    def reopen(self, manifest: Manifest, kept: Collection[Receipt]) -> None:
        """Go on with the job that is here, as `manifest`, which may have other files at its end."""
        assert self.manifest is not None
        self.mark_unfinished()
        # If the job were killed between a new receipt and its part, an old part of that name could pass for the new.
        self.remove_own_files(keep=part_names(kept))
        self.note_wrong_parts(())
        self.discard_drafts()
        self.folder.make(WORK)
        if manifest.job != self.manifest.job:
            self._write(MANIFEST, manifest.encode())
            self.manifest = manifest
            in_manifest = set(manifest.receipts)
            storage.concurrently(self._write_receipt, [each for each in kept if each not in in_manifest])

    def commit(self, receipt: Receipt, drafts: Sequence[storage.Drafted]) -> None:
        self._write_receipt(receipt)
        if len(drafts) == 1:
            self._publish(drafts[0])
        else:
            with self._publishing_many:  # Each such call starts many threads.
                storage.concurrently(self._publish, drafts)

    def discard_drafts(self) -> None:
        for prefix in ("part-", MANIFEST, SKIPPED, *self._partition_prefixes):
            self.folder.discard_drafts(prefix, WORK)

    def finish(self, receipts: Sequence[Receipt]) -> None:
        assert self.manifest is not None
        self.list_again()
        sizes = {part.name: part.size for each in receipts for part in each.parts}
        stored = self._read_manifest()
        has_all_parts = sizes.items() <= self.entries.items()
        if stored is None or stored.job != self.manifest.job or not has_all_parts:
            raise changed_meanwhile(self.folder)
        if lines := [json.dumps(asdict(record)) + "\n" for each in receipts for record in each.skipped]:
            self._write(SKIPPED, "".join(lines).encode())
        self._write(MANIFEST, replace(self.manifest, receipts=list(receipts)).encode())
        self._remove_work()
        self.mark_finished(sizes)

    def _publish(self, drafted: storage.Drafted) -> None:
        if partition := posixpath.dirname(drafted.name):
            self.folder.make(partition)
        try:
            self.folder.publish(drafted)
        except NotFoundError:
            raise changed_meanwhile(self.folder) from None

    def _write(self, name: str, data: bytes) -> None:
        with self.folder.draft(name, WORK) as draft:
            draft.write(data)
            self.folder.publish(draft.finish())

    def _write_receipt(self, receipt: Receipt) -> None:
        assert self.manifest is not None
        document = {"job": self.manifest.job, **self.manifest.receipt_document(receipt)}
        self.folder.write(f"{WORK}/{receipt.group}-{receipt.step}.json", json.dumps(document).encode())

    def _remove_work(self) -> None:
        self.discard_drafts()
        self.folder.remove_folder(WORK)

    def _read_manifest(self) -> Manifest | None:
        return Manifest.decode(self.folder.read(MANIFEST) or b"", f"{self.url}/{MANIFEST}")

    def _read_receipt(self, name: str) -> Receipt | None:
        assert self.manifest is not None
        data = self.folder.read(f"{WORK}/{name}")
        try:
            document = json.loads(data or b"")
            return self.manifest.read_receipt(document) if document.pop("job") == self.manifest.job else None
        except (ValueError, LookupError, TypeError, AttributeError):
            return None


def part_names(receipts: Iterable[Receipt]) -> set[str]:
    return {part.name for receipt in receipts for part in receipt.parts}
