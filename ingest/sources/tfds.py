"""TensorFlow Datasets folders: which of their files a split means, and their default schema."""

import itertools
import json
import os
import posixpath
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ingest import advice, storage
from ingest.errors import IngestWarning, NotFoundError, SchemaError, UsageError, printable
from ingest.schema import tfds_features
from ingest.schema.schema import Schema, some_names

_INFO = "dataset_info.json"
_FEATURES = "features.json"
_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_SHARD_NAME = re.compile(r"[^-]+-(?P<split>.+)\.tfrecord-\d{5,}-of-(?P<count>\d{5,})")
_VERSION = re.compile(r"\d+\.\d+\.\d+")


@dataclass(frozen=True)
class _Split:
    files: list[storage.File]
    expected: int


@dataclass(frozen=True)
class _Prepared:
    """One version of one data set."""

    folder: storage.Folder
    splits: dict[str, _Split]


def list_split(
    uri: storage.Uri, split: str | None, options: storage.Options | None
) -> tuple[list[storage.File], list[storage.Folder]]:
    """The files to read and, if each URI is a TFDS folder, the folders that describe them."""
    if not isinstance(split, str | None):
        raise UsageError(f'split must be a name such as "train", not {split!r}')
    listed = storage.list_files(uri, options)
    uris, names = [uri] if isinstance(uri, str | os.PathLike) else uri, {file.name for file in listed}
    named = (storage.Folder.at(each, options) for each in uris if os.path.basename(each) not in names)
    roots = {folder.path.rstrip("/"): folder for folder in named}
    files, folders = [], []
    # A name is relative to the folder that was listed. For a file or a glob, no URI names that folder.
    for root, group in itertools.groupby(listed, lambda file: file.path.removesuffix(file.name).rstrip("/")):
        chosen = list(group)
        if root in roots and (prepared := _find(roots[root], chosen, split is not None)):
            chosen = _choose(prepared, split)
            folders.append(prepared.folder)
        elif split is not None:
            raise UsageError(
                advice.argument("split")
                + f" needs a TensorFlow Datasets folder, and none was given for {printable(chosen[0].url)}; "
                f"elsewhere, choose the files with a pattern, such as {_pattern_for(split, chosen)!r}"
            )
        files += chosen
    return files, folders if len(folders) == len(uris) else []


def _pattern_for(split: str, files: Sequence[storage.File]) -> str:
    """A pattern for the files or folders whose names start with `split`."""
    file = next((each for each in files if f"/{split}" in f"/{each.name}"), None)
    if file is None:
        return f"{split}-*"
    return file.url.removesuffix(file.name) + file.name[: f"/{file.name}".index(f"/{split}")] + f"{split}*"


def default_schema(folders: Sequence[storage.Folder]) -> Schema | None:
    """What the folders' features.json say, if they all have one and agree."""
    schemas = []
    for folder in folders:
        if (text := folder.read(_FEATURES)) is None:
            return None
        try:
            schemas.append(tfds_features.from_document(json.loads(text), _FEATURES))
        except (SchemaError, ValueError, RecursionError) as error:
            reason = error.reason if isinstance(error, SchemaError) else f"is not valid JSON ({error})"
            message = f"{printable(folder.url)}/{_FEATURES} {reason}; the schema is inferred, and nothing is decoded"
            warnings.warn(message, IngestWarning, stacklevel=5)
            return None
    if any(each != schemas[0] for each in schemas):
        raise UsageError(
            "the features.json of these folders differ; pass a " + advice.argument("schema") + " that fits them all"
        )
    return Schema(schemas[0]) if schemas and schemas[0] else None


def _find(root: storage.Folder, listed: list[storage.File], is_expected: bool) -> _Prepared | None:
    groups: dict[str, list[storage.File]] = {"": listed}
    for file in listed:
        if home := _home(file.name):
            groups.setdefault(home, []).append(replace(file, name=file.name[len(home) + 1 :]))
    found = {}
    for home, files in groups.items():
        folder = replace(root, path=posixpath.join(root.path, home)) if home else root
        # TFDS prepares a version in a folder of such a name, and leaves it behind when it is interrupted.
        if "incomplete" not in home and (splits := _splits(folder, files, is_expected)):
            found[home] = _Prepared(folder, splits)
            if not home:
                return found[home]
    if not found:
        return None
    others = [f.name for f in listed if not f.name.startswith(tuple(f"{home}/" for home in found))]
    others = [name for name in others if "incomplete" not in name]
    if len(found) > 1 or others:
        besides = f", and other files such as {others[0]!r}" if others else ""
        raise UsageError(
            f"{printable(root.url)} holds TensorFlow Datasets in {some_names(found)}{besides}; "
            "name the one subfolder to read"
        )
    return found.popitem()[1]


def _home(name: str) -> str:
    """The subfolder that would describe a file, if it is a shard. Only these are looked into."""
    *folders, base = name.split("/")
    for depth, folder in enumerate(folders):
        if _VERSION.fullmatch(folder):
            return "/".join(folders[: depth + 1])
    return "/".join(folders) if _SHARD_NAME.fullmatch(base) else ""


def _splits(folder: storage.Folder, files: list[storage.File], is_expected: bool) -> dict[str, _Split]:
    text = folder.read(_INFO)
    try:
        info = json.loads(text or b"")
        described = {each["name"]: _described_split(info, each, files) for each in info["splits"]}
    except (ValueError, LookupError, TypeError, RecursionError):
        described = {}  # Hugging Face, for one, gives this name to another kind of file.
    if any(split.files for split in described.values()):
        if (file_format := info.get("fileFormat") or "tfrecord") != "tfrecord":
            raise UsageError(
                f"{printable(folder.url)} was prepared as {file_format!r}, which ingest does not read; "
                'prepare it with file_format="tfrecord"'
            )
        return described
    named: dict[str, _Split] = {}
    for file in files:
        if "/" not in file.name and (match := _SHARD_NAME.fullmatch(file.name)):
            named.setdefault(match["split"], _Split([], int(match["count"]))).files.append(file)
    return named if named and (is_expected or text is not None or folder.read(_FEATURES)) else {}


def _described_split(info: Any, split: Any, files: list[storage.File]) -> _Split:
    parts = {
        "{DATASET}": re.escape(info["name"]),
        "{SPLIT}": re.escape(split["name"]),
        "{FILEFORMAT}": re.escape(info.get("fileFormat") or "tfrecord"),
        "{SHARD_X_OF_Y}": r"\d+-of-\d+",
        "{SHARD_INDEX}": r"\d+",
        "{NUM_SHARDS}": r"\d+",
    }
    template = re.split(r"(\{\w+})", split.get("filepathTemplate") or _USUAL_TEMPLATE)
    pattern = re.compile("".join(parts.get(part) or re.escape(part) for part in template))
    expected = len(split.get("shardLengths", ())) or int(split.get("numShards", 0))
    return _Split([file for file in files if pattern.fullmatch(file.name)], expected)


def _choose(prepared: _Prepared, split: str | None) -> list[storage.File]:
    url, splits = printable(prepared.folder.url), prepared.splits
    if split is None and len(splits) > 1:
        raise UsageError(
            f"{url} has the splits {some_names(splits)}; choose one with "
            + advice.argument("split")
            + ", or join some with +"
        )
    if split is not None and "[" in split:
        raise UsageError(f"split takes whole splits, not the slice {split!r}; use take(n) and skip(n) on the stream")
    files = []
    for name in splits if split in (None, "all") else map(str.strip, str(split).split("+")):
        if name not in splits:
            raise UsageError(f"{url} has no split {name!r}; it has {some_names(splits)}")
        chosen = splits[name]
        if not chosen.files or len(chosen.files) != (chosen.expected or len(chosen.files)):
            raise NotFoundError(
                f"{url} has {len(chosen.files)} files of the split {name!r}, which should have {chosen.expected}; "
                f"to read those that are there, pass a glob, and the folder's {_FEATURES} as the schema"
            )
        files += chosen.files
    return files
