"""Small servers that speak as much of Cloud Storage, the Hugging Face Hub, Azure Blob Storage and HTTP as ingest uses.

They are written from each service's documentation and client. Each keeps its files in memory, and takes a `rule` for
faults, as the proxy in front of S3 does.
"""

import base64
import contextlib
import email.parser
import gzip
import hashlib
import http.server
import itertools
import json
import threading
import urllib.parse
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import escape

from support.s3 import Request, send_body

_DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


@dataclass
class Stored:
    data: bytes
    generation: int
    encoding: str | None = None
    etag: str = field(default_factory=lambda: uuid.uuid4().hex)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def respond(self):
        url, body = urllib.parse.urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.title().replace("X-Ms-Range", "Range"): value for name, value in self.headers.items()}
        request = Request(self.command, urllib.parse.unquote(url.path), url.query, headers)
        self.server.requests.append(request)
        if isinstance(fault := self.server.rule(request), tuple):
            status, headers, answer = fault[0], {}, fault[1]
        else:
            status, headers, answer = self.server.answer(request, dict(urllib.parse.parse_qsl(url.query)), body)
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(answer)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        send_body(self, b"" if self.command == "HEAD" else answer, fault)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


class Cloud(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.endpoint, self.files = f"http://127.0.0.1:{self.server_port}", {}
        self._generations = itertools.count(1_700_000_000_000_000)
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reset(self):
        self.requests, self.rule = [], lambda request: None

    def put(self, name, data, encoding=None):
        self.files[name] = Stored(data, next(self._generations), encoding)
        return self.url(name)

    def upload(self, folder, name):
        for path in Path(folder).iterdir():
            self.put(f"{name}/{path.name}", path.read_bytes())
        return self.url(f"{name}/")

    def listing(self, prefix, by_folder=True):
        """The files that start with `prefix`, and the folders that stand for those that lie deeper."""
        names = [name for name in sorted(self.files.copy()) if name.startswith(prefix)]
        deeper = [name for name in names if by_folder and "/" in name[len(prefix) :]]
        folders = {name[: name.index("/", len(prefix)) + 1] for name in deeper}
        return [name for name in names if name not in deeper], sorted(folders)


def _range_of(request, data, headers):
    if "Range" not in request.headers:
        return 200, headers, data
    first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
    if first >= len(data):
        return 416, {}, b""
    last = min(last, len(data) - 1)
    return 206, headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1]


def _json(document, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(document).encode()


class Web(Cloud):
    """Like many a CDN, it compresses what it may, and then counts a range in the compressed bytes."""

    options = None

    def url(self, name):
        return f"{self.endpoint}/{name}"

    def answer(self, request, query, body):
        if (name := request.path[1:]).endswith("/"):
            links = "".join(f'<a href="{each.removeprefix(name)}">' for each in self.listing(name)[0])
            return 200, {"Content-Type": "text/html"}, links.encode()
        if (file := self.files.get(name)) is None:
            return 404, {}, b""
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            return _range_of(request, gzip.compress(file.data), {"Content-Encoding": "gzip"})
        return _range_of(request, file.data, {"ETag": f'"{file.etag}"'})


class Gcs(Cloud):
    """The JSON API, for one bucket that keeps no old generations."""

    always_inflates = False

    def __init__(self):
        super().__init__()
        self.options, self._uploads = {"token": "anon", "endpoint_url": self.endpoint}, {}

    def url(self, name):
        return f"gs://bucket/{name}"

    def answer(self, request, query, body):
        api, _, name = request.path.partition("/b/bucket/o")
        name, _, target = name[1:].partition("/moveTo/o/")
        if api.startswith("/upload"):
            return self._upload(request, query, body)
        if not name:
            names, folders = self.listing(query.get("prefix", ""), "delimiter" in query)
            return _json({"kind": "storage#objects", "items": list(map(self._resource, names)), "prefixes": folders})
        if (file := self.files.get(name)) is None or int(query.get("generation", file.generation)) != file.generation:
            return _json({"error": {"code": 404, "message": "No such object"}}, 404)
        if request.method == "DELETE":
            del self.files[name]
            return 204, {}, b""
        if target:
            self.put(target, self.files.pop(name).data)
        if query.get("alt") != "media":
            return _json(self._resource(target or name))
        if file.encoding and (self.always_inflates or "gzip" not in request.headers.get("Accept-Encoding", "")):
            return 200, {}, gzip.decompress(file.data)
        return _range_of(request, file.data, {"Content-Encoding": file.encoding} if file.encoding else {})

    def _upload(self, request, query, body):
        if query.get("uploadType") == "multipart":
            head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
            about, content = email.parser.BytesParser().parsebytes(head + body).get_payload()
            name, body = json.loads(about.get_payload())["name"], content.get_payload(decode=True)
        elif "upload_id" not in query:
            self._uploads[key := uuid.uuid4().hex] = json.loads(body)["name"]
            return 200, {"Location": f"{self.endpoint}{request.path}?upload_id={key}"}, b""
        else:
            name = self._uploads.pop(query["upload_id"])
        self.put(name, body)
        return _json(self._resource(name))

    def _resource(self, name):
        file, when = self.files[name], "2024-01-01T00:00:00.000Z"
        resource = {"bucket": "bucket", "name": name, "size": str(len(file.data)), "updated": when, "etag": file.etag}
        return resource | {"generation": str(file.generation), "contentEncoding": file.encoding}


def _blob_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Hub(Cloud):
    """One data set. Files of `large_bytes` or more lie in Git LFS, behind a signed address on `cdn` or here."""

    large_bytes = 2000
    cdn = None
    signature = "first"
    signs_ranges = False
    """Whether an address that was asked for with a range is good for that range alone."""

    def __init__(self):
        super().__init__()
        self.options = {"endpoint": self.endpoint, "token": "hf_secret"}

    def url(self, name):
        return f"hf://datasets/org/set/{name}"

    def answer(self, request, query, body):
        missing = 404, {"X-Error-Code": "EntryNotFound"}, b""
        if request.path == "/api/datasets/org/set":
            return _json({"id": "org/set"})
        if request.path.startswith(tree := "/api/datasets/org/set/tree/main"):
            names, folders = self.listing((request.path.removeprefix(tree) + "/").lstrip("/"))
            entries = [{"type": "directory", "path": each[:-1], "oid": "0" * 40} for each in folders]
            return _json(entries + list(map(self._entry, names))) if names or folders else missing
        if request.path.startswith("/content/"):
            is_signed = query["signature"] == self.signature and query.get("range") in (None, request.headers["Range"])
            found = [
                each for each in self.files.values() if request.path.endswith(hashlib.sha256(each.data).hexdigest())
            ]
            return (
                _range_of(request, found[0].data, {"ETag": '"of-the-cdn"'}) if is_signed and found else (403, {}, b"")
            )
        if (name := request.path.removeprefix("/datasets/org/set/resolve/main/")) not in self.files:
            return missing if name != request.path else (404, {"X-Error-Code": "RepoNotFound"}, b"")
        if "lfs" not in (entry := self._entry(name)):
            return _range_of(request, self.files[name].data, {"ETag": f'"{entry["oid"]}"'})
        address = f"{(self.cdn or self).endpoint}/content/{entry['lfs']['oid']}?signature={self.signature}"
        address += f"&range={request.headers['Range']}" if self.signs_ranges and request.is_read else ""
        return 302, {"Location": address, "X-Linked-Etag": f'"{entry["lfs"]["oid"]}"'}, b""

    def _entry(self, name):
        data = self.files[name].data
        entry = {"type": "file", "path": name, "size": len(data), "oid": _blob_id(data)}
        if len(data) < self.large_bytes:
            return entry
        digest = hashlib.sha256(data).hexdigest()
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(data)}\n".encode()
        return entry | {
            "oid": _blob_id(pointer),
            "lfs": {"oid": digest, "size": len(data), "pointerSize": len(pointer)},
        }


class Azure(Cloud):
    """One container, for reading. It checks no signature."""

    def __init__(self):
        super().__init__()
        key = base64.b64encode(b"not a key").decode()
        address = f"DefaultEndpointsProtocol=http;AccountName=acct;AccountKey={key};BlobEndpoint={self.endpoint}/acct;"
        self.options = {"connection_string": address}

    def url(self, name):
        return f"abfs://cont@acct.dfs.core.windows.net/{name}"

    def answer(self, request, query, body):
        if query.get("comp") == "list":
            names, folders = self.listing(prefix := query.get("prefix", ""), "delimiter" in query)
            entries = [f"<BlobPrefix><Name>{escape(each)}</Name></BlobPrefix>" for each in folders]
            entries += map(self._blob, names)
            start = f'<EnumerationResults ServiceEndpoint="{self.endpoint}" ContainerName="cont">'
            page = f"{start}<Prefix>{escape(prefix)}</Prefix><Blobs>{''.join(entries)}</Blobs><NextMarker/>"
            return 200, {"Content-Type": "application/xml"}, f"{page}</EnumerationResults>".encode()
        if (file := self.files.get(request.path.removeprefix("/acct/cont/"))) is None:
            return 404, {"x-ms-error-code": "BlobNotFound"}, b""
        headers = {"ETag": f'"{file.etag}"', "Last-Modified": _DATE, "x-ms-blob-type": "BlockBlob"}
        return _range_of(request, file.data, headers | ({"Content-Encoding": file.encoding} if file.encoding else {}))

    def _blob(self, name):
        file = self.files[name]
        about = f"<Last-Modified>{_DATE}</Last-Modified><Etag>{file.etag}</Etag><BlobType>BlockBlob</BlobType>"
        about += f"<Content-Length>{len(file.data)}</Content-Length>"
        return f"<Blob><Name>{escape(name)}</Name><Properties>{about}</Properties></Blob>"
