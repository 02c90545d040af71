"""Web servers. The answer for a range says which version it is of, so a range costs one request."""

from typing import Any

import numpy as np
from fsspec.asyn import sync
from numpy.typing import NDArray

from ingest.storage.backend import Changed, Entry
from ingest.storage.generic import LARGEST_WITHOUT_RANGES, NO_RANGES, Generic, is_same


class Web(Generic):
    def read_into(self, path: str, listed: Entry, offset: int, out: NDArray[np.uint8]) -> None:
        data, is_confirmed = self._retried(lambda: sync(self._system.loop, self._get, path, listed, offset, len(out)))
        # Some servers describe a file in one way for HEAD, which listed it, and in another for GET.
        if not is_confirmed and not is_same(self.info(path), listed):
            raise Changed
        self._fill(path, listed, offset, out, data)

    async def _get(self, path: str, listed: Entry, offset: int, size: int) -> tuple[bytes, bool]:
        """The body, and whether the answer shows that the file is as it was listed."""
        options: dict[str, Any] = dict(self._system.kwargs)
        # Where compression is allowed, the range may count compressed bytes.
        wanted = {"Range": f"bytes={offset}-{offset + size - 1}", "Accept-Encoding": "identity"}
        options["headers"] = {**(options.get("headers") or {}), **wanted}
        session = await self._system.set_session()
        async with session.get(self._system.encode_url(path), **options) as response:
            if response.status == 404:
                raise FileNotFoundError(path)
            if response.status == 416:
                raise Changed
            response.raise_for_status()
            if response.status == 200 and listed.size > max(LARGEST_WITHOUT_RANGES, size):
                raise OSError(NO_RANGES)
            data, headers = await response.read(), response.headers
        whole_size = headers.get("Content-Range", f"/{len(data)}").rpartition("/")[2]
        version = headers.get("ETag") or headers.get("Last-Modified") or ""
        return data, (whole_size, version) == (str(listed.size), listed.version)
