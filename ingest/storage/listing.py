"""Which files a URI means, and in what order. The rules are the same in every store."""

import difflib
import fnmatch
import os
import posixpath
import re
import urllib.parse
from collections.abc import Sequence

from ingest.errors import NotFoundError, UsageError, printable
from ingest.storage.backend import Backend, Entry
from ingest.storage.background import concurrently
from ingest.storage.files import File
from ingest.storage.options import Options
from ingest.storage.output_names import CONVERTED_PART
from ingest.storage.store import Store

Uri = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_Found = dict[str, Entry]
"""Files by their path below the URI's folder, or below its last folder before a wildcard."""

SHARD_SET = re.compile(r"(.*)@(\d{1,7})((?:\.[^/@]*)?)")

# Sidecars are the files that often lie beside data and are not data themselves.
_SIDECAR = re.compile(
    r"(readme|license|licence|citations?)(\.(md|txt|rst|bib))?|thumbs\.db|desktop\.ini|~\$.*|.*_\$folder\$"
    r"|(dataset_info|features|metadata|schema)\.(json|ya?ml)|.*[.-]metadata\.json|(.*\.)?(labels|vocab)\.txt"
    r"|.*\.(crc|md5|sha1|sha256|pbtxt|idx|index|tfindex)",
    re.IGNORECASE,
)
_WILDCARD = re.compile(r"[*?[]")


def list_files(uri: Uri, options: Options | None = None) -> list[File]:
    """The files of each URI, sorted by the bytes of their names; the URIs keep their order."""
    uris = [uri] if isinstance(uri, str | os.PathLike) else uri
    if not isinstance(uris, Sequence) or not uris or not all(isinstance(u, str | os.PathLike) and u for u in uris):
        raise UsageError("uri must be a path or URL, or a list of one or more, such as sorted(folder.glob(...))")
    stores: dict[str, Store] = {}
    places = [Store.locate(each, options, stores) for each in uris]
    listings = map(_list, places) if all(store.is_local for store, _ in places) else concurrently(_list, places)
    return [file for listing in listings for file in listing]


def _similar_name(path: str) -> str | None:
    """A name beside a local path, which starts as that does or nearly so."""
    folder, wanted = os.path.split(path)
    if not (start := _WILDCARD.split(wanted)[0]) or SHARD_SET.fullmatch(wanted):
        return None
    try:
        names = sorted(os.listdir(folder), reverse=True)
    except OSError:
        return None
    by_start = {name[: len(start)]: name for name in names if name != wanted}
    return next((by_start[each] for each in difflib.get_close_matches(start, by_start, 1, 0.75)), None)


def _list(place: tuple[Store, str]) -> list[File]:
    store, path = place
    url = store.url_of(path)
    try:
        with store.failures_named(url):
            root, found = _literal(store, path) or _shard_set(store, path) or _glob(store.backend, path)
        if not found:
            raise NotFoundError(f"{printable(url)}: no data files match")
    except NotFoundError as error:
        if store.is_local and (similar := _similar_name(path)):
            raise NotFoundError(f"{error}; its folder does have {similar!r}") from None
        raise
    files = []
    for name, entry in _without_conversions(found).items():
        each = posixpath.join(root, "") + name  # In `folder//key`, the name starts with a slash.
        # The query of a web address may be a signature, which is secret and differs from day to day.
        name = urllib.parse.unquote(name.partition("?")[0]) if "://" in root else name
        files.append(File.listed(store, each, name, entry))
    return sorted(files, key=lambda file: file.name.encode(errors="surrogateescape"))


def is_data(name: str) -> bool:
    """Whether a listing of a folder includes a file or subfolder of this name."""
    return not name.startswith(("_", ".")) and not _SIDECAR.fullmatch(name)


def _without_conversions(found: _Found) -> _Found:
    """Leave out a conversion's parts, unless there is nothing else, or there are other Parquet files too.

    A conversion may write inside its own source, and must list the same files when it is run again.
    """
    parts = {path for path in found if path.endswith(".parquet") and CONVERTED_PART.fullmatch(posixpath.basename(path))}
    others = {path: entry for path, entry in found.items() if path not in parts}
    return found if not others or any(path.endswith(".parquet") for path in others) else others


def _literal(store: Store, path: str) -> tuple[str, _Found] | None:
    if (entry := store.backend.info(path)) is None:
        return None
    if entry.kind == "folder":
        return path, store.backend.descendants(path, is_data)
    if entry.kind != "file":
        raise UsageError(f"{printable(store.url_of(path))} is not a regular file; pipes and devices cannot be read")
    folder = posixpath.dirname(path.partition("?")[0] if "://" in path else path)
    return folder, {path.removeprefix(folder).lstrip("/"): entry}


def _shard_set(store: Store, path: str) -> tuple[str, _Found] | None:
    folder, name = posixpath.split(path)
    if not (match := SHARD_SET.fullmatch(name)):
        return None
    stem, count, suffix = match[1], int(match[2]), match[3]
    present = store.backend.children(folder, f"{stem}-", lambda name: name.endswith(f"-of-{count:05d}{suffix}"))
    found = {}
    for shard in range(count):
        name = f"{stem}-{shard:05d}-of-{count:05d}{suffix}"
        # A web server need not list its folders.
        entry = present.get(name) or store.backend.info(posixpath.join(folder, name))
        if entry is None or entry.kind != "file":
            url = store.url_of(posixpath.join(folder, name))
            raise NotFoundError(f"{printable(url)}: this shard of {count} is missing")
        found[name] = entry
    return folder, found


def _glob(backend: Backend, pattern: str) -> tuple[str, _Found]:
    if (wildcard := _WILDCARD.search(pattern)) is None or ("://" in pattern and wildcard[0] == "?"):
        raise FileNotFoundError(pattern)
    root = posixpath.dirname(pattern[: wildcard.start()])
    # A folder such as `run[1]` is taken literally where it exists.
    parts = pattern.removeprefix(root).strip("/").split("/")
    while len(parts) > 1 and "*" not in parts[0] and backend.info(posixpath.join(root, parts[0])):
        root = posixpath.join(root, parts.pop(0))
    # As in a folder, a wildcard passes over sidecars, unless they are all that the pattern asks for.
    found = _matches(backend, root, parts, False)
    return root, found or ({} if parts[-1] in ("*", "**") else _matches(backend, root, parts, True))


def _matches(backend: Backend, folder: str, parts: list[str], with_sidecars: bool) -> _Found:
    """The files that `parts` match, with the contents of the folders that they match."""
    if not parts:
        return backend.descendants(folder, is_data)
    if parts[0] == "**":
        found = backend.descendants(folder, bool if with_sidecars else is_data)
        return {path: entry for path, entry in found.items() if _fits(path.split("/"), parts)}
    part, rest = parts[0], parts[1:]
    prefix = _WILDCARD.split(part, maxsplit=1)[0]
    is_asked_for = with_sidecars or prefix == part or prefix.startswith(("_", "."))

    def is_wanted(name: str) -> bool:
        return (name == part or fnmatch.fnmatchcase(name, part)) and (is_asked_for or is_data(name))

    children = backend.children(folder, prefix, is_wanted)
    found = {name: entry for name, entry in children.items() if entry.kind == "file" and not rest}
    folders = [name for name, entry in children.items() if entry.kind == "folder"]
    below = concurrently(lambda name: _matches(backend, posixpath.join(folder, name), rest, with_sidecars), folders)
    for name, each in zip(folders, below, strict=True):
        found |= {f"{name}/{path}": entry for path, entry in each.items()}
    return found


def _fits(names: list[str], parts: list[str]) -> bool:
    """Whether the pattern matches the path of `names`, or a folder above it."""
    ends = {0}
    for part in parts:
        if part == "**":
            ends = set(range(min(ends, default=len(names) + 1), len(names) + 1))
        else:
            ends = {at + 1 for at in ends if at < len(names) and fnmatch.fnmatchcase(names[at], part)}
    return bool(ends)
