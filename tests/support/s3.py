"""A real S3 server on loopback, behind a proxy that injects faults.

The server is SeaweedFS where `weed` is on the path, and else moto, which does not check credentials.
"""

import contextlib
import http.client
import http.server
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.parse
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from ingest.storage import retries

KEY, SECRET = "ingest-test-key", "ingest/test+secret"
RENEWED_KEY, RENEWED_SECRET = "ingest-renewed-key", "ingest/renewed+secret"


def free_ports(count):
    """Ports that stay free until a server binds them, whatever other tests are running.

    They lie below those that the system hands out, and each process starts its search at a place of its own.
    """
    candidates = range(20_000 + os.getpid() % 1000 * 12, 32_768)
    return list(itertools.islice(filter(_is_free, candidates), count))


def _is_free(port):
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def options_for(port):
    return {"key": KEY, "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{port}"}


def _seaweed_command(folder, port, other_ports):
    credentials = [{"accessKey": KEY, "secretKey": SECRET}, {"accessKey": RENEWED_KEY, "secretKey": RENEWED_SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    return [
        *["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"],
        *["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.preStopSeconds=0"],
        *["-s3", f"-s3.port={port}", "-s3.port.iceberg=0", f"-s3.config={folder}/s3.json"],
        *(f"-{name}={each}" for name, each in zip([*names, "s3.port.grpc"], other_ports, strict=True)),
    ]


@dataclass(frozen=True)
class Server:
    port: int
    client: object
    """A botocore client that does not go through the proxy."""
    checks_credentials: bool
    bucket: str = "data"


@contextlib.contextmanager
def running_server(folder):
    import botocore.config
    import botocore.session

    (port, *other_ports), is_seaweed = free_ports(8), shutil.which("weed") is not None
    moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with open(folder / "server.log", "wb") as log:
        command = _seaweed_command(folder, port, other_ports) if is_seaweed else moto
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        config = botocore.config.Config(retries={"total_max_attempts": 1}, proxies={})
        client = botocore.session.Session().create_client(
            "s3", "us-east-1", None, False, None, options_for(port)["endpoint_url"], KEY, SECRET, None, config
        )
        server, deadline = Server(port, client, is_seaweed), time.monotonic() + 120
        while True:
            try:
                with contextlib.suppress(
                    client.exceptions.BucketAlreadyOwnedByYou, client.exceptions.BucketAlreadyExists
                ):
                    client.create_bucket(Bucket=server.bucket)
                # A new SeaweedFS holds up one of its first writes for about as long as a reader's timeout.
                for _ in range(3):
                    client.put_object(Bucket=server.bucket, Key="ready", Body=b"yes")
                break
            except Exception:
                assert process.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()
                time.sleep(0.1)
        yield server
    finally:
        process.kill()
        process.wait()


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    headers: dict

    @property
    def is_listing(self):
        return "list-type" in self.query

    @property
    def is_read(self):
        return self.method == "GET" and "Range" in self.headers

    @property
    def is_write(self):
        return self.method in ("PUT", "POST", "DELETE")

    @property
    def bytes_asked(self):
        first, last = self.headers.get("Range", "bytes=1-0").removeprefix("bytes=").split("-")
        return int(last) + 1 - int(first)


def refusal(status, code, message="Refused by the test."):
    """A fault: answer with this error, and do not ask the server."""
    return status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


CUT_BODY = "cut the body"
DROP_REQUEST = "hang up before the server is asked"
DROP_ANSWER = "hang up after the server has acted"
STALL = "send half of the body, and then nothing until the client hangs up"
TRICKLE = "send the body bit by bit, for longer than a stall may last"
PASSING_FAULTS = [refusal(500, "InternalError"), refusal(503, "SlowDown"), CUT_BODY, DROP_REQUEST, DROP_ANSWER]


def send_body(handler, body, fault):
    if fault == TRICKLE:
        for step in range(30):
            handler.wfile.write(body[len(body) * step // 30 : len(body) * (step + 1) // 30])
            time.sleep(retries.STALL_SECONDS / 25)
    else:
        handler.wfile.write(body[: len(body) // 2] if fault in (CUT_BODY, STALL) else body)
    if fault == STALL:
        handler.rfile.read(1)
    handler.close_connection = fault in (CUT_BODY, STALL)


def once(fault, applies=lambda request: request.is_read):
    """A rule that gives the fault to the first request that it applies to."""
    left = iter([fault])
    return lambda request: next(left, None) if applies(request) else None


def now_and_then(period=3):
    """A rule that gives each of the passing faults in turn, but never to a request that has had two."""
    counter, faults, tries = itertools.count(), itertools.cycle(PASSING_FAULTS), {}

    def rule(request):
        same = request.method, request.path, request.query, request.headers.get("Range")
        if next(counter) % period == 0 and tries.get(same, 0) < 2:
            tries[same] = tries.get(same, 0) + 1
            return next(faults)
        return None

    return rule


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        with contextlib.closing(self.upstream), contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def relay(self):
        url, length = urllib.parse.urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError
        request = Request(self.command, urllib.parse.unquote(url.path), url.query, dict(self.headers))
        fault = None
        # A stream of a test that has ended may still be loading its next epoch.
        if not request.path.startswith(self.server.ended):
            self.server.requests.append(request)
            fault = self.server.rule(request)
        if fault == DROP_REQUEST:
            raise ConnectionError
        if isinstance(fault, tuple):
            status, headers, answer = fault[0], [("Content-Length", len(fault[1]))], fault[1]
        else:
            self.upstream.request(
                self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"}
            )
            response = self.upstream.getresponse()
            status, headers, answer = response.status, response.getheaders(), response.read()
        if fault == DROP_ANSWER:
            raise ConnectionError
        self.send_response_only(status)
        headers = {k.title(): v for k, v in headers if k.lower() not in ("connection", "transfer-encoding")}
        for name, value in ({"Content-Length": len(answer)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        send_body(self, b"" if self.command == "HEAD" else answer, fault)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


class Proxy(http.server.ThreadingHTTPServer):
    """`rule` is called with each request, on a thread of its own, and gives a fault or None."""

    request_queue_size = 512

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port, self.port = upstream_port, self.server_address[1]
        self.ended = ()
        """The paths of the tests that have ended."""
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reset(self):
        self.requests, self.rule = [], lambda request: None

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Prefix:
    """One test's own part of the bucket. Its methods go straight to the server; `options` lead through the proxy."""

    def __init__(self, server, proxy):
        self.server, self.proxy, self.options = server, proxy, options_for(proxy.port)
        self._client, self._bucket, self._start = server.client, server.bucket, f"{uuid.uuid4().hex}/"

    def url(self, name=""):
        return f"s3://{self._bucket}/{self._start}{name}"

    def put(self, name, data):
        self._client.put_object(Bucket=self._bucket, Key=self._start + name, Body=data)

    def get(self, name):
        return self._client.get_object(Bucket=self._bucket, Key=self._start + name)["Body"].read()

    def delete(self, name):
        self._client.delete_object(Bucket=self._bucket, Key=self._start + name)

    def upload(self, folder, name):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{name}/{path.relative_to(folder)}", path.read_bytes())
        return self.url(name)

    def download(self, name, folder):
        folder.mkdir(parents=True)
        for each in self.names(name):
            (folder / each).parent.mkdir(exist_ok=True)
            (folder / each).write_bytes(self.get(f"{name}/{each}"))
        return folder

    def names(self, name):
        start = f"{self._start}{name}/"
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=start)
        keys = (each["Key"] for page in pages for each in page.get("Contents", ()))
        return sorted(key.removeprefix(start) for key in keys if not key.endswith("/"))

    def unfinished_uploads(self):
        uploads = self._client.list_multipart_uploads(Bucket=self._bucket, Prefix=self._start).get("Uploads", ())
        return [each["Key"] for each in uploads if each["Key"].startswith(self._start)]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.importorskip("moto.server")
    with running_server(tmp_path_factory.mktemp("s3")) as server, Proxy(server.port) as proxy:
        yield server, proxy


@pytest.fixture
def s3(s3_server, monkeypatch):
    monkeypatch.setattr("ingest.storage.retries.FIRST_PAUSE_SECONDS", 0.001)
    yield (prefix := Prefix(*s3_server))
    s3_server[1].ended += (prefix.url().removeprefix("s3:/"),)
    s3_server[1].reset()
