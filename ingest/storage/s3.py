"""S3, and the stores that speak its protocol."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.storage.backend import FOLDER, Changed, Entry
from ingest.storage.background import Pending, concurrently
from ingest.storage.options import Options
from ingest.storage.remote import Remote
from ingest.storage.s3_client import Client, Refused

_UPLOAD_PART_BYTES = 8 << 20
_PARTS_IN_FLIGHT = 3


def _entry(size: int, response: dict[str, Any]) -> Entry:
    return Entry("file", size, str(response.get("ETag", "")).strip('"'))


def _listable(bucket: str, prefix: str) -> str:
    """A directory bucket (S3 Express One Zone), or an access point of one, lists only whole folders."""
    return prefix[: prefix.rfind("/") + 1] if bucket.endswith(("--x-s3", "--xa-s3")) else prefix


class _Upload:
    """A multipart upload. Readers see no object until it is completed."""

    def __init__(self, client: Client, place: dict[str, str]) -> None:
        self._client = client
        self._place = place | {"UploadId": client.call("create_multipart_upload", None, **place)["UploadId"]}
        self._buffer = bytearray()
        self._sending: deque[Pending[str]] = deque()
        self._tags: list[str] = []

    def write(self, data: memoryview) -> None:
        self._buffer += data
        # An upload has 10,000 parts at most, so later parts are larger.
        while len(self._buffer) >= (size := _UPLOAD_PART_BYTES * (1 + len(self._tags) // 500)):
            self._send(size)

    def finish(self) -> tuple[str, list[str]]:
        if self._buffer or not self._sending:
            self._send(len(self._buffer))
        return self._place["UploadId"], self._tags + [each.result() for each in self._sending]

    def abandon(self) -> None:
        self._client.call("abort_multipart_upload", None, **self._place)

    def _send(self, size: int) -> None:
        if len(self._sending) == _PARTS_IN_FLIGHT:
            self._tags.append(self._sending.popleft().result())
        body, number = bytes(memoryview(self._buffer)[:size]), len(self._tags) + len(self._sending) + 1
        del self._buffer[:size]
        arguments = {"Body": body, "PartNumber": number, **self._place}
        self._sending.append(Pending(lambda: self._client.call("upload_part", None, **arguments)["ETag"]))


class S3(Remote):
    def __init__(self, options: Options, has_environment_keys: bool) -> None:
        self._client = Client(options, has_environment_keys)
        self._call = self._client.call

    def url_of(self, path: str, as_first_released: bool = False) -> str:
        return f"s3://{path}"

    def info(self, path: str, is_repeated: bool = False) -> Entry | None:
        place, found, denial = self._place(path), None, None
        system = self._client.system
        try:
            if place["Key"]:
                response = self._call("head_object", None, **place)
                found = _entry(response["ContentLength"], response)
        except FileNotFoundError:
            pass
        except Refused as refused:
            if refused.status not in (400, 403):
                raise
            denial = refused
        if found is not None and found.size:
            return found
        # List below the path, since an empty object may only mark a folder. A refused listing also says why it was
        # refused, which the answer to a HEAD request cannot.
        with contextlib.suppress(*([] if found is None else [Refused])):
            # A page may be empty although more follow.
            if any(page.get("Contents") or not place["Key"] for _, page in self._pages(path, "", MaxKeys=1)):
                return FOLDER
        if denial is not None and self._client.system is not system and not is_repeated:
            return self.info(path, is_repeated=True)  # The credentials had expired, and have been renewed since.
        # A policy may forbid asking for a pattern as if it were a key. It seldom is one, so that is no error.
        if denial is not None and not set("*?[@") & set(path):
            raise denial
        return found

    def children(self, folder: str, prefix: str = "", wanted: Callable[[str], Any] = bool) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for folder_length, page in self._pages(folder, prefix, Delimiter="/"):
            found |= {each["Key"][folder_length:]: _entry(each["Size"], each) for each in page.get("Contents", ())}
            found |= {each["Prefix"][folder_length:-1]: FOLDER for each in page.get("CommonPrefixes", ())}
        names = (name for name in found if name and "/" not in name and name.startswith(prefix) and wanted(name))
        return {name: found[name] for name in names}

    def descendants(self, folder: str, wanted: Callable[[str], Any]) -> dict[str, Entry]:
        return {
            path: _entry(each["Size"], each)
            for folder_length, page in self._pages(folder, "")
            for each in page.get("Contents", ())
            if (path := each["Key"][folder_length:]) and not path.endswith("/") and all(map(wanted, path.split("/")))
        }

    def read_into(self, path: str, listed: Entry, offset: int, out: NDArray[np.uint8]) -> None:
        async def read_body(response: Any) -> None:
            async with response["Body"] as _:
                # Every answer carries the ETag, so a changed object is noticed with no further request.
                size = int(response.get("ContentRange", f"/{response['ContentLength']}").rpartition("/")[2])
                if size != listed.size or (listed.version and _entry(size, response).version != listed.version):
                    raise Changed
                if response["ContentLength"] != len(out):
                    raise OSError("the server does not support reading a range of an object")
                view, filled = out.data, 0
                while data := await response["Body"].read(len(out) - filled or 1):
                    view[filled : (filled := filled + len(data))] = data
                if filled < len(out):
                    raise ConnectionError("the answer was cut short")

        try:
            self._call("get_object", read_body, Range=f"bytes={offset}-{offset + len(out) - 1}", **self._place(path))
        except Refused as refused:
            raise (Changed() if refused.status == 416 else refused) from None

    def get(self, path: str) -> bytes:
        return self._call("get_object", lambda response: response["Body"].read(), **self._place(path))

    def put(self, path: str, data: bytes) -> None:
        self._call("put_object", None, Body=data, **self._place(path))

    def remove(self, path: str) -> None:
        self._call("delete_object", None, **self._place(path))

    def make_folder(self, path: str) -> None:
        pass

    def remove_folder(self, path: str) -> None:
        concurrently(self.remove, [f"{path}/{name}" for name in self.descendants(path, bool)])

    def upload(self, path: str, scratch: str) -> _Upload:
        return _Upload(self._client, self._place(path))

    def publish(self, path: str, handle: tuple[str, list[str]], size: int) -> None:
        parts = {"Parts": [{"PartNumber": number, "ETag": tag} for number, tag in enumerate(handle[1], 1)]}
        try:
            self._call(
                "complete_multipart_upload", None, UploadId=handle[0], MultipartUpload=parts, **self._place(path)
            )
        except FileNotFoundError:
            # An earlier attempt may have succeeded, and only its answer been lost.
            if self._call("head_object", None, **self._place(path))["ContentLength"] != size:
                raise

    def discard(self, path: str, handle: tuple[str, list[str]]) -> None:
        self._call("abort_multipart_upload", None, UploadId=handle[0], **self._place(path))

    def discard_uploads(self, prefix: str, scratch: str) -> None:
        bucket, key = self._place(prefix).values()

        def abort(upload: dict[str, Any]) -> None:
            with contextlib.suppress(FileNotFoundError):
                self._call(
                    "abort_multipart_upload", None, Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"]
                )

        # Failing to drop them is no error: nobody can read unfinished uploads, so they only cost their storage.
        with contextlib.suppress(Refused, FileNotFoundError):
            after: dict[str, str] = {}
            while True:
                page = self._call("list_multipart_uploads", None, Bucket=bucket, Prefix=_listable(bucket, key), **after)
                concurrently(abort, [each for each in page.get("Uploads", ()) if each["Key"].startswith(key)])
                markers = {name: page.get(f"Next{name}") for name in ("KeyMarker", "UploadIdMarker")}
                after = {name: at for name, at in markers.items() if at}
                if not after or not page.get("IsTruncated"):
                    return

    def _place(self, path: str) -> dict[str, Any]:
        bucket, key, version = self._client.system.split_path(path)
        return {"Bucket": bucket, "Key": key} | ({"VersionId": version} if version else {})

    def _pages(self, folder: str, prefix: str, **arguments: Any) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each page of a listing, with the length of the folder's part of the keys. Names may lack the `prefix`."""
        place = self._place(folder)
        start = place["Key"] + "/" if place["Key"] else ""
        arguments |= {"Bucket": place["Bucket"], "Prefix": _listable(place["Bucket"], start + prefix)}
        while True:
            page = self._call("list_objects_v2", None, **arguments)
            yield len(start), page
            if not page.get("IsTruncated"):
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]
