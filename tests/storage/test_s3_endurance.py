"""What a long run meets on S3: throttling, stalls, and credentials that expire."""

import itertools
import json
import signal
import socket
import sys
import threading
import time
import uuid

import pytest
from support.ray_cluster import eventually
from support.records import blobs, example, framed, numbered
from support.s3 import DROP_REQUEST, KEY, RENEWED_KEY, RENEWED_SECRET, SECRET, STALL, TRICKLE, once, refusal
from support.streams import column

import ingest
from ingest.storage import retries

SCHEMA = {"id": "int64"}
USUAL_PAUSE = retries.FIRST_PAUSE_SECONDS
SLOW_DOWN = refusal(503, "SlowDown")


@pytest.fixture
def one(s3):
    s3.put("one", framed(numbered(range(30))))
    return s3.url("one")


@pytest.fixture
def usual_pauses(s3, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", USUAL_PAUSE)


def with_new_client(options):
    return options | {"config_kwargs": {"user_agent_extra": uuid.uuid4().hex}}


def test_ten_minutes_of_throttling_change_no_row(folder, url, s3, usual_pauses, clock, caplog, monkeypatch):
    monkeypatch.setattr(retries, "_last_notice", float("-inf"))
    stream = ingest.stream(f"{url}/part-000", storage_options=s3.options, workers=1).shuffle(seed=1, buffer="2KiB")
    stream.count()
    # A broken connection at the end is the first of its kind, and so is tried again too.
    last = once(DROP_REQUEST)
    s3.proxy.rule = lambda request: SLOW_DOWN if clock.now < 600 else last(request)
    assert column(stream) == column(ingest.stream(folder / "part-000").shuffle(seed=1, buffer="2KiB"))
    assert clock.now >= 600 and stream.stats.retries > 50
    assert caplog.text.count("is throttling") == 1


def test_throttling_that_never_ends_is_an_error(one, s3, usual_pauses, clock):
    stream = ingest.stream(one, SCHEMA, storage_options=s3.options)
    s3.proxy.rule = lambda request: refusal(400, "KMS.ThrottlingException")
    with pytest.raises(ingest.StorageError, match=r"one: .*400.*tried 75 times"):
        list(stream)
    assert 660 < clock.now < 700


@pytest.mark.parametrize(
    ("where", "attempts", "fault"),
    [("variable", 12, refusal(500, "InternalError")), ("file", 3, SLOW_DOWN), ("options", 2, SLOW_DOWN)],
    ids=["variable", "file", "options"],
)
def test_the_users_number_of_attempts_holds(one, s3, clock, monkeypatch, tmp_path, where, attempts, fault):
    # Each place wins over those before it.
    (tmp_path / "config").write_text("[default]\nmax_attempts = 3\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    if where != "file":
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "12")
    config = {"config_kwargs": {"retries": {"max_attempts": 1}}} if where == "options" else {}
    stream = ingest.stream(one, SCHEMA, storage_options=s3.options | config)
    s3.proxy.reset()
    s3.proxy.rule = lambda request: fault
    with pytest.raises(ingest.StorageError, match=f"tried {attempts} times"):
        list(stream)
    assert len(s3.proxy.requests) == attempts


def storage_threads():
    return {each for each in threading.enumerate() if each.name.startswith("ingest-")}


@pytest.mark.parametrize("waits_for", ["rows", "index"])
def test_closing_a_stream_ends_its_retries(url, s3, monkeypatch, waits_for):
    before = storage_threads()
    stream = ingest.stream(f"{url}/part-000", SCHEMA, storage_options=s3.options, index=s3.url("index"))
    stream = stream.shuffle(buffer="2KiB")
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 1000)
    s3.proxy.rule = lambda request: SLOW_DOWN if f"/{waits_for}/" in request.path else None
    interrupt_at_first_request(s3, lambda request: f"/{waits_for}/" in request.path)
    with pytest.raises(KeyboardInterrupt), stream:
        list(stream)
    eventually(lambda: storage_threads() <= before, 20)


def interrupt_at_first_request(s3, applies=lambda request: True):
    rule, first = s3.proxy.rule, once(True, applies)

    def interrupting(request):
        if first(request):
            time.sleep(0.1)  # Python misses a signal that comes just as the main thread begins to wait.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return rule(request)

    s3.proxy.rule = interrupting


@pytest.mark.timeout(60)
@pytest.mark.parametrize("writer", ["convert", "to_parquet"])
def test_ctrl_c_does_not_wait_for_a_throttled_writer(folder, s3, monkeypatch, writer):
    def is_publishing(request):
        return request.method == "POST" and "uploadId" in request.query and "/part-" in request.path

    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 1000)
    monkeypatch.setattr(retries, "_CLEANUP_SECONDS", 0.1)
    s3.proxy.rule = lambda request: SLOW_DOWN if any(map(is_publishing, s3.proxy.requests)) else None
    interrupt_at_first_request(s3, is_publishing)
    with pytest.raises(KeyboardInterrupt):
        if writer == "convert":
            ingest.convert(folder, s3.url("out"), storage_options=s3.options)
        else:
            ingest.stream(folder).to_parquet(s3.url("out"), storage_options=s3.options)
    assert "_SUCCESS" not in s3.names("out")


@pytest.mark.thorough
@pytest.mark.parametrize("fault", [STALL, TRICKLE], ids=["stalled", "slow"])
def test_a_body_is_fetched_again_unless_it_still_moves(one, s3, quick_stalls, fault):
    stream = ingest.stream(one, SCHEMA, storage_options=with_new_client(s3.options))
    # Every try is slow, so a client that cut a slow body off would fail.
    s3.proxy.rule = (lambda request: TRICKLE) if fault == TRICKLE else once(fault)
    assert column(stream) == list(range(30))
    assert stream.stats.retries > 0 or fault == TRICKLE


@pytest.mark.thorough
@pytest.mark.timeout(60)
@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="only Linux has this timeout")
def test_an_upload_that_stalls_is_sent_again(s3, quick_stalls, tmp_path, monkeypatch):
    value, is_first, is_over = bytes(7 << 20), iter([True]), threading.Event()
    (tmp_path / "rows").write_bytes(framed([example(blob=blobs(value))]))
    handler = s3.proxy.RequestHandlerClass
    relay = handler.do_PUT
    monkeypatch.setattr(handler, "do_PUT", lambda self: is_over.wait() if next(is_first, False) else relay(self))
    try:
        ingest.stream(tmp_path / "rows").to_tfrecord(
            s3.url("out.tfrecord"), storage_options=with_new_client(s3.options)
        )
    finally:
        is_over.set()
    assert s3.get("out.tfrecord") == (tmp_path / "rows").read_bytes()


class Credentials:
    """Keys in one of the places where AWS's clients look for them."""

    def __init__(self, where, s3, folder, monkeypatch):
        self._where, self._s3, self._file, self._setenv = where, s3, folder / "keys", monkeypatch.setenv
        self.options = with_new_client({"endpoint_url": s3.options["endpoint_url"]})
        if where == "file":
            self._setenv("AWS_SHARED_CREDENTIALS_FILE", str(self._file))
        elif where == "process":
            (folder / "config").write_text(f"[default]\ncredential_process = cat {self._file}\n")
            self._setenv("AWS_CONFIG_FILE", str(folder / "config"))
        self._write(KEY, SECRET)

    def expire(self, renewed_after=0):
        """The new keys appear when that many requests have been refused."""
        refusals = itertools.count()

        def rule(request):
            if f"={KEY}/" not in request.headers["Authorization"]:
                return None
            if next(refusals) == renewed_after:
                self._write(RENEWED_KEY, RENEWED_SECRET)
            return refusal(400, "ExpiredToken")

        self._s3.proxy.rule = rule

    def _write(self, key, secret):
        if self._where == "environment":
            self._setenv("AWS_SECRET_ACCESS_KEY", secret)
            self._setenv("AWS_ACCESS_KEY_ID", key)
        elif self._where == "file":
            self._file.write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key={secret}\n")
        else:
            self._file.write_text(json.dumps({"Version": 1, "AccessKeyId": key, "SecretAccessKey": secret}))


@pytest.fixture
def credentials(request, s3, tmp_path, monkeypatch):
    return Credentials(request.param, s3, tmp_path, monkeypatch)


def kept_in(*places):
    return pytest.mark.parametrize("credentials", places, indirect=True)


def read_through_an_expiry(url, credentials, **options):
    stream = ingest.stream(f"{url}/part-000", SCHEMA, storage_options=credentials.options, workers=1, **options)
    batches = iter(stream.shuffle(seed=1, buffer="1KiB").repeat(3))
    seen = column([next(batches)])
    credentials.expire(renewed_after=3)
    return seen + column(batches)


@kept_in("file", "environment", pytest.param("process", marks=pytest.mark.thorough))
def test_an_epoch_goes_on_with_renewed_credentials(folder, url, s3, credentials):
    expected = column(ingest.stream(folder / "part-000").shuffle(seed=1, buffer="1KiB").repeat(3))
    assert read_through_an_expiry(url, credentials) == expected
    assert RENEWED_KEY in s3.proxy.requests[-1].headers["Authorization"]


@kept_in("file", "environment")
def test_workers_go_on_with_renewed_credentials(folder, url, s3, credentials, embedded_ray):
    from ingest.actors import fleet

    fleet._end_all()  # New workers get this test's environment.
    expected = column(ingest.stream(folder / "part-000").shuffle(seed=1, buffer="1KiB").repeat(3))
    assert read_through_an_expiry(url, credentials, engine="ray") == expected
    assert RENEWED_KEY in s3.proxy.requests[-1].headers["Authorization"]


@kept_in("file")
@pytest.mark.parametrize("renewed_after", [0, 2])
def test_a_new_stream_finds_renewed_credentials(one, credentials, renewed_after):
    ingest.stream(one, storage_options=credentials.options)
    credentials.expire(renewed_after)
    assert ingest.stream(one, storage_options=credentials.options).count() == 30


@pytest.mark.thorough
@kept_in("file")
def test_an_upload_goes_on_with_renewed_credentials(folder, s3, credentials):
    s3.proxy.rule = lambda request: credentials.expire(1) if request.method == "PUT" else None
    (written,) = ingest.stream(folder).to_parquet(s3.url("out.parquet"), storage_options=credentials.options)
    assert column(ingest.stream(written, storage_options=credentials.options)) == list(range(630))
    assert RENEWED_KEY in s3.proxy.requests[-1].headers["Authorization"]


@kept_in("file")
def test_credentials_that_are_never_renewed(one, s3, credentials):
    stream = ingest.stream(one, SCHEMA, storage_options=credentials.options)
    credentials.expire(sys.maxsize)
    with pytest.raises(ingest.StorageError, match=r"one: the credentials have expired.*tried 10 times"):
        list(stream)


@kept_in("file")
def test_keys_in_the_options_are_never_swapped_for_others(one, s3, credentials):
    stream = ingest.stream(one, SCHEMA, storage_options=s3.options)
    s3.proxy.reset()
    credentials.expire()
    with pytest.raises(ingest.StorageError, match="one: the credentials have expired"):
        list(stream)
    assert len(s3.proxy.requests) == 1
