"""Which files a writer's `uri` stands for."""

import os
import posixpath
import re
from dataclasses import dataclass
from typing import Self

from ingest import storage
from ingest.arguments import true_or_false, whole_number
from ingest.errors import UsageError, printable
from ingest.schema.schema import some_names
from ingest.storage.output_names import ANY_OUTPUT, MANIFEST
from ingest.writing.publisher import Publisher

_MAX_SHARDS = 99_999


@dataclass(frozen=True)
class Target:
    """A folder of parts, one file, or a set of shards with one stem."""

    folder: storage.Folder
    stem: str | None
    """None where the whole folder is the target."""
    suffix: str
    shards: int | None

    @classmethod
    def at(
        cls, uri: str | os.PathLike[str], suffixes: str, shards: int | None, options: storage.Options | None
    ) -> Self:
        """`suffixes` is a regular expression. A `uri` that ends in a match names a file rather than a folder."""
        if not isinstance(uri, str | os.PathLike) or not uri:
            raise UsageError("uri must be the path or URL of a file or folder")
        shards = None if shards is None else whole_number("shards", shards, 1, _MAX_SHARDS)
        folder = storage.Folder.at(uri, options)
        parent, name = posixpath.split(folder.path)
        if os.fspath(uri).endswith("/") or (folder.store.is_local and os.path.isdir(folder.path)):
            return cls(folder, None, "", shards)
        if match := storage.SHARD_SET.fullmatch(name):
            if shards not in (None, count := whole_number("the number after @", int(match[2]), 1, _MAX_SHARDS)):
                raise UsageError(f"{printable(name)} names {count} shards, but shards={shards}")
            return cls(storage.Folder(folder.store, parent), match[1], match[3], count)
        if match := re.fullmatch(rf"(.+?)({suffixes}|-\d{{5}}-of-\d{{5}})", name, re.IGNORECASE):
            return cls(storage.Folder(folder.store, parent), match[1], match[2], shards)
        return cls(folder, None, "", shards)

    @property
    def is_one_file(self) -> bool:
        return self.stem is not None and self.shards is None

    def name(self, number: int, default_suffix: str) -> str:
        place = "" if self.is_one_file else f"-{number:05}" + (f"-of-{self.shards:05}" if self.shards else "")
        return f"part{place}{default_suffix}" if self.stem is None else f"{self.stem}{place}{self.suffix}"

    def claim(self, overwrite: bool) -> Publisher:
        """Make the folder, after checking that nothing is in the way or that it may be overwritten."""
        true_or_false("overwrite", overwrite)
        if self.stem is None:
            publisher = Publisher(self.folder, ANY_OUTPUT)
            in_the_way = [name for name in publisher.entries if not name.startswith(".")]
            if MANIFEST in publisher.entries:
                publisher.include_partitions(ANY_OUTPUT)
        else:
            own = re.escape(self.stem) + (r"-\d{5}-of-\d{5}" if self.shards else "") + re.escape(self.suffix)
            publisher = Publisher(self.folder, re.compile(own), self.stem)
            in_the_way = publisher.own_files
        if in_the_way and not overwrite:
            raise UsageError(
                f"{printable(self.folder.url)} already holds {some_names(sorted(in_the_way), 3)}. "
                "Choose another place, or pass overwrite=True, which replaces only what a writer wrote"
            )
        self.folder.make()
        # A run that was killed has left its drafts. Those of other writers that share the folder have other names.
        self.folder.discard_drafts(self.name(0, "") if self.is_one_file else f"{self.stem or 'part'}-0", "")
        return publisher
