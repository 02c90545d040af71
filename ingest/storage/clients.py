"""The instances of an fsspec file system, and which thread may use which."""

import contextlib
import queue
import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import aiohttp
import fsspec
from fsspec.archive import AbstractArchiveFileSystem

from ingest.storage import retries
from ingest.storage.client_failures import is_dropped_connection, status_of
from ingest.storage.options import Options, protocol_of

T = TypeVar("T")

MAX_CLIENTS = 8
"""OpenSSH begins to turn connections away when ten are being opened at once."""
_WITH_ONE_CONNECTION = {"sftp", "ssh", "ftp"}


class Clients:
    """Only the asynchronous file systems promise that threads may share them. The others get an instance for each read.

    All else is done by the first instance. It is the one in fsspec's cache, which the user may have set up.
    """

    _by_first: ClassVar["weakref.WeakValueDictionary[int, Any]"] = weakref.WeakValueDictionary()
    _finding = threading.Lock()

    @classmethod
    def of(cls, url: str, options: Options) -> tuple[Self, str]:
        """The clients for `url`, and its path. URLs that fsspec gives the same instance also get the same lock."""
        arguments = {"skip_instance_cache": "::" in url} | _with_defaults(url, options)
        first, path = _connect(url, arguments)
        made = cls(first, lambda: _connect(url, arguments | {"skip_instance_cache": True})[0], url)
        with cls._finding:
            return cls._by_first.setdefault(id(first), made), path

    def __init__(self, first: Any, connect: Callable[[], Any], url: str) -> None:
        self.first = self._cached = first  # `_cached` stays, so that no other object gets its id.
        self._connect, self._has_one_connection = connect, protocol_of(url) in _WITH_ONE_CONNECTION
        self.lock: Any = contextlib.nullcontext() if first.async_impl else threading.RLock()
        # Another instance of a cache would download each file again, and one of an archive would scan it again.
        self._stays_alone = first.async_impl or "::" in url or isinstance(first, AbstractArchiveFileSystem)
        self._idle: queue.LifoQueue[Any] = queue.LifoQueue()
        """The idle instances, and below them a None for each that may still be made."""
        for each in [None] * (MAX_CLIENTS - 1) + [first]:
            self._idle.put(each)

    def on_first(self, request: Callable[[Any], T]) -> T:
        with self.lock:
            system = self.first
            try:
                return request(system)
            except Exception as error:
                # gcsfs and adlfs read the user's credentials once, and SFTP and FTP connect once.
                is_lost = self._has_one_connection and is_dropped_connection(error)
                if not is_lost and not (status_of(error) == 401 and "http" not in system.protocol):
                    raise
            if self.first is system:
                self.first = self._connect()
            retries.note_retries()
            return request(self.first)

    def on_any(self, request: Callable[[Any], T]) -> T:
        """For requests that only read."""
        if self._stays_alone:
            return self.on_first(request)
        taken = self._idle.get()
        back = [taken]
        try:
            if taken is self._cached:
                return self.on_first(request)
            with contextlib.suppress(Exception):
                back = [None]
                result = request(system := self._connect() if taken is None else taken)
                back = [system]
                return result
            result = self.on_first(request)
            if taken is None:
                back = []  # The server takes no more connections, or only the first instance knows the files.
            return result
        finally:
            for each in back:
                self._idle.put(each)


def _connect(url: str, arguments: dict[str, Any]) -> tuple[Any, str]:
    try:
        system, path = fsspec.url_to_fs(url, **{"use_listings_cache": False} | arguments)
    except TypeError as error:
        if "use_listings_cache" not in str(error):
            raise
        system, path = fsspec.url_to_fs(url, **arguments)  # That of SFTP hands all its arguments on to paramiko.
    if "::" not in url and protocol_of(url) in ("sftp", "ssh"):
        system.ftp.get_channel().settimeout(retries.STALL_SECONDS)
    return system, path


def _with_defaults(url: str, options: Options) -> dict[str, Any]:
    if "::" not in url:
        return _for_link(url, options)
    links = {link.partition("://")[0]: link for link in url.split("::") if "://" in link}
    return {**options, **{name: _for_link(link, options.get(name, {})) for name, link in links.items()}}


def _for_link(link: str, options: Options) -> dict[str, Any]:
    """The user's options for one file system, and what it needs to notice a stall or a replaced file."""
    silence = aiohttp.ClientTimeout(None, sock_connect=retries.STALL_SECONDS, sock_read=retries.STALL_SECONDS)
    match protocol_of(link):
        case "http":
            return {**options, "client_kwargs": {"timeout": silence, **(options.get("client_kwargs") or {})}}
        case "gs" if "timeout" not in (options.get("session_kwargs") or ()):
            return {"requests_timeout": silence, **options}
        case "abfs" | "abfss" | "az":
            return {"read_timeout": retries.STALL_SECONDS, **options}
        case "hf":
            # It keeps its listings for ever, whatever `use_listings_cache` says.
            return {"skip_instance_cache": True, **options}
    return dict(options)
