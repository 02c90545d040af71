"""The one way in which new output takes the place of old, for `convert`, `to_parquet` and `to_tfrecord`."""

import posixpath
import re
from collections.abc import Collection, Sequence

from ingest import storage
from ingest.storage.output_names import SUCCESS


class Publisher:
    """Files are written as hidden drafts, and each becomes visible whole. `_SUCCESS` goes first and comes back last.

    Args:
        own_names: The files that this kind of writer makes. It removes no others.
        prefix: What all those names start with. With one, the files share their folder, which gets no `_SUCCESS`.
    """

    def __init__(self, folder: storage.Folder, own_names: re.Pattern[str], prefix: str | None = None) -> None:
        self.folder, self._own_names, self._prefix = folder, own_names, prefix
        self._has_partitions = False
        self.list_again()

    def include_partitions(self, own_names: re.Pattern[str]) -> None:
        """Also list the parts in `key=value` folders. `own_names` then matches paths below the folder."""
        self._own_names, self._has_partitions = own_names, True
        self.list_again()

    def list_again(self) -> None:
        self.entries = self.folder.entries(prefix=self._prefix or "")
        if self._has_partitions and any("=" in name for name in self.entries):
            below = self.folder.files(lambda name: "=" in name or name.startswith("part-"))
            self.entries |= {name: file.size for name, file in below.items()}

    @property
    def own_files(self) -> list[str]:
        """The listed files that an earlier run of this kind of writer may have left."""
        return sorted(filter(self._own_names.fullmatch, self.entries))

    @property
    def is_finished(self) -> bool:
        return self._prefix is None and SUCCESS in self.entries

    def mark_unfinished(self) -> None:
        """Call it before the first change that readers can see."""
        if self.is_finished:
            self.folder.remove(SUCCESS)
            del self.entries[SUCCESS]

    def publish_together(self, drafts: Sequence[storage.Drafted]) -> None:
        """If any draft cannot be published, the files with new names are taken back."""
        try:
            storage.concurrently(self.folder.publish, drafts)
        except BaseException:
            storage.concurrently(self._take_back, list({draft.name for draft in drafts} - self.entries.keys()))
            raise

    def _take_back(self, name: str) -> None:
        with storage.cleaning_up():
            self.folder.remove(name)

    def remove_own_files(self, keep: Collection[str] = ()) -> None:
        names = [name for name in self.own_files if name not in keep]
        storage.concurrently(self.folder.remove, names)
        while names := [folder for folder in {posixpath.dirname(name) for name in names} if folder]:
            for folder in names:
                self.folder.remove_if_empty(folder)

    def mark_finished(self, names: Collection[str]) -> None:
        """Remove what is left of earlier output, so that the files `names` are all there is, and write `_SUCCESS`."""
        self.remove_own_files(keep=names)
        if self._prefix is None:
            self.folder.write(SUCCESS, b"")
