"""Google Cloud Storage, through gcsfs. A range costs one request, which names the generation that was listed."""

import contextlib
import json
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
import numpy as np
from numpy.typing import NDArray

from ingest.storage import retries
from ingest.storage.backend import Changed, Entry
from ingest.storage.client_failures import Answered, Hidden
from ingest.storage.generic import Generic
from ingest.storage.options import Options


async def _around_requests(request: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
    """An aiohttp middleware. It takes the retries of reads from gcsfs, whose own are few and cannot be interrupted."""
    # Unless gzip is accepted, the server inflates an object that has `Content-Encoding: gzip`, and ignores the range.
    # So ranges are of the stored bytes, as the listed size is, and are inflated like those of any gzip file.
    request.headers["Accept-Encoding"] = "gzip" if "Range" in request.headers else "identity"
    if request.method != "GET":
        return await send(request)
    try:
        response = await send(request)
        body = await response.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Hidden from error
    if response.status == 401 or retries.attempts_for_status(response.status) > 1:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            raise Answered(response.status, json.loads(body)["error"]["message"])
        raise Answered(response.status, response.reason)
    return response


class Gcs(Generic):
    def __init__(self, url: str, options: Options) -> None:
        session = dict(options.get("session_kwargs") or {})
        if hasattr(aiohttp, "ClientMiddlewareType"):  # It came with aiohttp 3.12.
            session |= {"auto_decompress": False, "middlewares": (_around_requests, *session.get("middlewares", ()))}
        super().__init__(url, {**options, "session_kwargs": session})

    def read_into(self, path: str, listed: Entry, offset: int, out: NDArray[np.uint8]) -> None:
        if not listed.version.isdecimal():  # An emulator may have no generations.
            return super().read_into(path, listed, offset, out)
        try:
            data = self._call("cat_file", path, start=offset, end=offset + len(out), generation=listed.version)
        except FileNotFoundError:
            if self.info(path) is None:
                raise
            raise Changed from None
        self._fill(path, listed, offset, out, data)

    def _list(self, folder: str, prefix: str) -> list[dict[str, Any]]:
        return self._call("ls", folder, detail=True, prefix=prefix)
