"""Repositories on the Hugging Face Hub. `HfFileSystem` lists them, and a range is one request of our own.

The Hub serves a small file itself. For a large one, which lies in Git LFS or Xet, it redirects to a signed address of
that very content. The address is kept, so later ranges go straight there, and do not count against the Hub's limits.
"""

import hashlib
import posixpath
import threading
import urllib.parse
from collections.abc import Callable
from typing import Any, TypeVar

import fsspec
import numpy as np
from numpy.typing import NDArray

from ingest.storage import retries
from ingest.storage.backend import Changed, Entry
from ingest.storage.client_failures import Answered
from ingest.storage.generic import Generic
from ingest.storage.options import Options

T = TypeVar("T")

_MAX_REDIRECTS = 10
_LINKED_TAG = "X-Linked-Etag"

_this_thread = threading.local()


def _limit_silence(request: Any) -> None:
    """An httpx hook. The client's listings have no timeout, and its session is shared with the user's own calls."""
    if getattr(_this_thread, "is_ours", False):
        request.extensions["timeout"] = dict.fromkeys(("connect", "read", "write"), retries.STALL_SECONDS)


def _pointer_id(sha256: str, size: int) -> str:
    """The blob id of a large file. Git holds only a pointer to it, whose text the specification of Git LFS fixes."""
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256}\nsize {size}\n".encode()
    return hashlib.sha1(b"blob %d\0%s" % (len(pointer), pointer), usedforsecurity=False).hexdigest()


class Hub(Generic):
    def __init__(self, url: str, options: Options) -> None:
        fsspec.get_filesystem_class("hf")  # Where the package is missing, this says what to install.
        import huggingface_hub.utils

        super().__init__(url, options)
        self._library = huggingface_hub
        self._has_httpx = not huggingface_hub.__version__.startswith("0.")
        self._addresses: dict[tuple[str, str], str] = {}
        """By path and version."""
        self._known_tags: set[tuple[str, str]] = set()
        """Pairs of a version and another name of its content, which a listing has confirmed."""

    def path_of(self, url: str) -> str:
        return self._system._strip_protocol(url)

    def read_into(self, path: str, listed: Entry, offset: int, out: NDArray[np.uint8]) -> None:
        if not self._has_httpx:
            return super().read_into(path, listed, offset, out)
        wanted = {"Range": f"bytes={offset}-{offset + len(out) - 1}"}
        self._fill(path, listed, offset, out, self._retried(lambda: self._get(path, listed, wanted)))

    def get(self, path: str) -> bytes:
        self._call("invalidate_cache", posixpath.dirname(path))  # Another process may have written it.
        return super().get(path)

    def _list(self, folder: str, prefix: str) -> list[dict[str, Any]]:
        return self._call("ls", folder, detail=True, refresh=True)

    def _retried(self, request: Callable[[], T]) -> T:
        if self._has_httpx and _limit_silence not in (hooks := self._library.get_session().event_hooks["request"]):
            hooks.append(_limit_silence)
        was_ours, _this_thread.is_ours = getattr(_this_thread, "is_ours", False), True
        try:
            return super()._retried(request)
        finally:
            _this_thread.is_ours = was_ours

    def _get(self, path: str, listed: Entry, wanted: dict[str, str]) -> bytes:
        key = path, listed.version
        if (address := self._addresses.get(key)) is not None:
            response = self._send("GET", address, wanted, follow_redirects=True)
            if response.status_code not in (400, 401, 403, 404, 410):
                return _body(response)
            # It has expired, or was signed for one range alone. An address that was asked for with no range serves all.
            self._addresses.pop(key, None)
            response = self._ask_hub("HEAD", path, listed, {})
        if address is None or not response.is_redirect:
            response = self._ask_hub("GET", path, listed, wanted)
        if response.is_redirect:
            address = self._addresses[key] = str(response.next_request.url)
            response = self._send("GET", address, wanted, follow_redirects=True)
        return _body(response)

    def _ask_hub(self, method: str, path: str, listed: Entry, wanted: dict[str, str]) -> Any:
        """The Hub's answer, which is the content or a redirect to it, once it is known to be of the listed version."""
        place = self._system.resolve_path(path)
        where = {"repo_type": place.repo_type, "revision": place.revision, "endpoint": self._system.endpoint}
        response = self._send(method, self._library.hf_hub_url(place.repo_id, place.path_in_repo, **where), wanted)
        for _ in range(_MAX_REDIRECTS):  # A repository may have been renamed.
            if response.is_redirect and _LINKED_TAG not in response.headers:
                response = self._send(method, str(response.next_request.url), wanted)
        if not response.is_redirect:
            _body(response)
        tag = (response.headers.get(_LINKED_TAG) or response.headers.get("ETag", "")).removeprefix("W/").strip('"')
        if listed.version not in (tag, _pointer_id(tag, listed.size)) and (listed.version, tag) not in self._known_tags:
            if not self._is_listed_as(path, listed):
                raise Changed
            if tag:
                self._known_tags.add((listed.version, tag))
        return response

    def _send(self, method: str, url: str, wanted: dict[str, str], follow_redirects: bool = False) -> Any:
        is_hub = urllib.parse.urlsplit(url)[:2] == urllib.parse.urlsplit(self._system.endpoint)[:2]
        headers = self._library.utils.build_hf_headers(token=self._system.token if is_hub else False)
        headers |= wanted | {"Accept-Encoding": "identity"}
        return self._library.get_session().request(method, url, headers=headers, follow_redirects=follow_redirects)


def _body(response: Any) -> bytes:
    if response.status_code == 404:
        raise FileNotFoundError
    if response.status_code == 416:
        raise Changed
    if not response.is_success:
        raise Answered(response.status_code, response.headers.get("X-Error-Message") or response.reason_phrase)
    return response.content
