import logging
import os
import random
import re
import threading
import traceback
import urllib.parse
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow.dataset as ds
import pytest
from support.records import blobs, example, framed, ints, numbered, write, write_numbered
from support.s3 import KEY, SECRET, free_ports, now_and_then, options_for, refusal
from support.streams import column

import ingest

SCHEMA = {"id": "int64"}


def shuffled(uri, **options):
    return ingest.stream(uri, **options).shuffle(seed=1, buffer="4KiB")


def failure_of(call):
    """The message, having checked that nothing that would be printed holds a secret."""
    with pytest.raises(ingest.StorageError) as caught:
        call()
    printed = "".join(traceback.format_exception(caught.value)) + repr(caught.value)
    assert KEY not in printed and SECRET not in printed
    return str(caught.value)


def test_passing_faults_are_retried_and_change_no_row(folder, url, s3, engine):
    s3.proxy.rule = now_and_then()
    stream = shuffled(url, storage_options=s3.options, index=s3.url("index"), engine=engine, on_error="skip")
    assert column(stream) == column(shuffled(folder))
    assert stream.stats.retries > 0
    assert stream.stats.skipped == []
    assert column(ingest.stream(url, storage_options=s3.options, engine=engine)) == list(range(630))


def test_a_conversion_rides_out_passing_faults(url, s3, tmp_path, engine):
    s3.proxy.rule = now_and_then(4)
    summary = ingest.convert(url, s3.url("out"), storage_options=s3.options, engine=engine, workers=2)
    assert s3.names("out") == ["_SUCCESS", "_ingest_manifest.json", *summary.parts]
    assert ds.dataset(s3.download("out", tmp_path / "out")).to_table()["id"].to_pylist() == list(range(630))
    assert s3.unfinished_uploads() == []
    assert [each for each in s3.proxy.requests if each.method != "GET"][-1].path.endswith("/_SUCCESS")


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_lasting_faults_are_raised_after_a_bounded_number_of_tries(url, s3, on_error):
    stream = ingest.stream(f"{url}/part-001", SCHEMA, storage_options=s3.options, on_error=on_error)
    s3.proxy.reset()
    s3.proxy.rule = lambda request: refusal(500, "InternalError")
    message = failure_of(lambda: list(stream))
    assert f"{url}/part-001" in message and "InternalError" in message
    assert len(s3.proxy.requests) == 10


@pytest.mark.parametrize("change", ["same size", "shorter", "deleted"])
def test_an_object_that_is_replaced_in_mid_read_is_an_error(s3, block_bytes, change):
    block_bytes(256)
    s3.put("one", framed(numbered(range(1000, 3000))))
    batches = iter(ingest.stream(s3.url("one"), SCHEMA, storage_options=s3.options, on_error="skip", workers=1))
    seen = column([next(batches)])
    if change == "deleted":
        s3.delete("one")
    else:
        s3.put("one", framed(numbered(range(5000, 7000 if change == "same size" else 5001))))
    message = failure_of(lambda: [seen.extend(column([batch])) for batch in batches])
    assert s3.url("one") in message and ("no such file" if change == "deleted" else "changed") in message
    assert seen == list(range(1000, 1000 + len(seen)))


def test_an_epoch_lists_nothing_and_asks_only_for_ranges(url, s3):
    stream = shuffled(url, storage_options=s3.options)
    column(stream)
    s3.put("rows/late", framed(numbered([-1])))
    s3.proxy.reset()
    assert sorted(column(stream)) == list(range(630))
    assert all(request.is_read for request in s3.proxy.requests)
    assert -1 in column(ingest.stream(url, storage_options=s3.options))


def test_keys_that_are_no_plain_paths(s3):
    names = ["/doubled", "100%25", "a#b", "a?b", "marked/one", "trailing "]
    s3.put("rows/marked/", b"")
    for number, name in enumerate(names):
        s3.put(f"rows/{name}", framed(numbered([number])))
    assert sorted(column(ingest.stream(s3.url("rows"), storage_options=s3.options))) == list(range(len(names)))


@pytest.mark.slow
def test_a_listing_of_several_pages(s3):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: s3.put(f"rows/{n:04}", framed(numbered([n]))), range(1010)))
    for uri in s3.url("rows"), s3.url("rows/*"):
        assert column(ingest.stream(uri, SCHEMA, storage_options=s3.options)) == list(range(1010))


def test_pages_of_a_listing_that_are_empty_but_not_the_last(url, s3):
    def rule(request):
        if not request.is_listing:
            return None
        query = dict(urllib.parse.parse_qsl(request.query))
        page = int(query.get("continuation-token", 0))
        keys = sorted(key for key in sizes if key.startswith(query["prefix"])) if page == 2 else []
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{page + 1}</NextContinuationToken>"
        found = "".join(f"<Contents><Key>{key}</Key><Size>{sizes[key]}</Size></Contents>" for key in keys)
        return 200, f"<ListBucketResult>{more if page < 3 else ''}{found}</ListBucketResult>".encode()

    sizes = {f"{url.split('/', 3)[3]}/{name}": len(s3.get(f"rows/{name}")) for name in s3.names("rows")}
    s3.proxy.rule = rule
    for uri in (url, f"{url}/part-*"):
        assert column(ingest.stream(uri, SCHEMA, storage_options=s3.options)) == list(range(630))
    assert "no such file" in failure_of(lambda: ingest.stream(s3.url("none"), storage_options=s3.options))


def test_a_directory_bucket_is_listed_by_folder(folder, s3):
    bucket = "data--use1-az4--x-s3"

    def rule(request):
        query = dict(urllib.parse.parse_qsl(request.query, keep_blank_values=True))
        if "session" in query:
            keys = f"<AccessKeyId>{KEY}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey>"
            keys += "<SessionToken>token</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>"
            return 200, f"<CreateSessionResult><Credentials>{keys}</Credentials></CreateSessionResult>".encode()
        return refusal(400, "InvalidRequest") if query.get("prefix", "")[-1:] not in ("", "/") else None

    if s3.server.checks_credentials:
        pytest.skip("SeaweedFS does not know the signatures of directory buckets")
    rows, options = ingest.stream(folder), {"storage_options": s3.options}
    s3.proxy.rule, start = rule, f"{uuid.uuid4().hex}/"

    # A client would ask for a session here too, and moto has none.
    def request(method, path):
        url = f"http://127.0.0.1:{s3.server.port}/{bucket}{path}"
        headers = {"Authorization": f"AWS4-HMAC-SHA256 Credential={KEY}/20240101/us-east-1/s3/aws4_request"}
        return urllib.request.urlopen(urllib.request.Request(url, method=method, headers=headers)).read().decode()

    request("PUT", "")
    for name in "train-00000-of-00002.tfrecord", "other.tfrecord":
        request("POST", f"/{start}{name}?uploads")
    rows.take(5).to_tfrecord(f"s3://{bucket}/{start}test.tfrecord", **options)
    rows.to_tfrecord(f"s3://{bucket}/{start}train@2.tfrecord", **options)
    for name in "train-*", "train@2.tfrecord":
        assert column(ingest.stream(f"s3://{bucket}/{start}{name}", **options)) == list(range(630))
    assert re.findall(f"<Key>{start}(.*?)</Key>", request("GET", "?uploads")) == ["other.tfrecord"]


def test_many_small_files_are_each_fetched_once(tmp_path, s3, block_bytes):
    block_bytes(64)
    stream = ingest.stream(
        s3.upload(write_numbered(tmp_path / "rows", [2] * 40), "rows"), SCHEMA, storage_options=s3.options
    )
    s3.proxy.reset()
    assert stream.count() == 80
    assert len(s3.proxy.requests) == 40


def needing_company(count, applies):
    """A rule under which the requests that it applies to wait until that many different ones are in flight."""
    waiting, met = set(), threading.Event()

    def rule(request):
        if applies(request) and not met.is_set():
            waiting.add((request.path, request.headers["Range"]))
            if len(waiting) >= count:
                met.set()
            return None if met.wait(12) else refusal(400, "TooFewAtOnce")
        return None

    return rule, met


def test_the_ranges_of_a_window_are_read_at_once(url, s3):
    stream = ingest.stream(f"{url}/part-000", SCHEMA, storage_options=s3.options, workers=1).shuffle(buffer="7KiB")
    stream.count()
    s3.proxy.rule, met = needing_company(3, lambda request: request.is_read)
    assert sorted(column(stream)) == list(range(400))
    assert met.is_set()


def test_a_compressed_file_is_read_ahead_and_a_large_part_is_uploaded_in_pieces(tmp_path, s3):
    rng = random.Random(0)
    values = [rng.randbytes(1 << 20) for _ in range(10)]
    path = write(tmp_path / "big", [example(id=ints(n), blob=blobs(each)) for n, each in enumerate(values)], "zstd")
    s3.put("big", path.read_bytes())
    schema = SCHEMA | {"blob": "binary"}
    s3.proxy.rule, met = needing_company(3, lambda request: request.bytes_asked > 1 << 20)
    ingest.convert(s3.url("big"), s3.url("out"), schema, storage_options=s3.options, workers=1)
    assert met.is_set()
    assert any("partNumber=2" in request.query for request in s3.proxy.requests)
    assert ds.dataset(s3.download("out", tmp_path / "out")).to_table()["blob"].to_pylist() == values

    (url,) = ingest.stream(path).to_tfrecord(s3.url("again.tfrecord"), storage_options=s3.options)
    assert column(ingest.stream(url, storage_options=s3.options), "blob") == values


@pytest.mark.parametrize("path", ["", "/one", "/folder/", "/*.tfrecord", "/set@2"])
def test_a_missing_bucket(s3, folder, path):
    url, options = f"s3://no-such-bucket{path}", {"storage_options": s3.options}
    for call in (
        lambda: ingest.stream(url, **options),
        lambda: ingest.convert(folder, url, **options),
        lambda: ingest.stream(folder, index=url, **options).count(),
    ):
        message = failure_of(call)
        assert url.rstrip("/") in message and "the bucket does not exist" in message


@pytest.mark.parametrize("path", ["", "/part-000", "/part-*"])
@pytest.mark.parametrize("code", ["InvalidAccessKeyId", "SignatureDoesNotMatch", "AccessDenied", "Unheard"])
def test_refusals_are_prompt_and_name_their_cause(s3, path, code):
    s3.proxy.rule = lambda request: refusal(403, code, f"We do not know {KEY} with {SECRET}")
    message = failure_of(lambda: ingest.stream(s3.url("rows") + path, storage_options=s3.options))
    assert s3.url("rows") + path in message and code in message
    assert len(s3.proxy.requests) <= 2


def test_credentials_that_the_server_itself_refuses(url, s3):
    if not s3.server.checks_credentials:
        pytest.skip("needs SeaweedFS")
    for wrong, cause in [
        ({"key": "nobody"}, "access key"),
        ({"secret": SECRET + "x"}, "secret key"),
        ({"anon": True}, "denied"),
    ]:
        assert cause in failure_of(lambda wrong=wrong: ingest.stream(url, storage_options=s3.options | wrong))


def test_one_denied_object_is_never_skipped(url, s3):
    s3.proxy.rule = lambda request: refusal(403, "AccessDenied") if request.path.endswith("part-003") else None
    for uri in (url, f"{url}/part-003"):
        message = failure_of(lambda uri=uri: list(ingest.stream(uri, storage_options=s3.options, on_error="skip")))
        assert f"{url}/part-003" in message and "denied" in message


def test_one_object_needs_no_right_to_list(url, s3):
    s3.proxy.rule = lambda request: refusal(403, "AccessDenied") if request.is_listing else None
    assert ingest.stream(f"{url}/part-001", storage_options=s3.options).count() == 30


def test_mistakes_in_the_options(s3):
    def message(options, url="s3://data/x"):
        return failure_of(lambda: ingest.stream(url, storage_options=options))

    assert "no AWS credentials" in message({"endpoint_url": s3.options["endpoint_url"]})
    assert "'endpoint'" in message(s3.options | {"endpoint": "x"})
    assert "Could not connect" in message(options_for(free_ports(1)[0]))
    assert "starts with http://" in message(s3.options | {"endpoint_url": f"127.0.0.1:{s3.proxy.port}"})
    assert "no bucket can have this name" in message(s3.options, "s3://my bucket/x")
    assert message(s3.options | {"key": KEY + "\nx"})
    with pytest.raises(ingest.UsageError, match="storage_options") as caught:
        ingest.stream(f"s3://{KEY}:{SECRET}@data/x")
    assert SECRET not in str(caught.value)
    with pytest.raises(ingest.UsageError, match="mapping"):
        ingest.stream("s3://data/x", storage_options="anon")


def test_credentials_from_the_environment_and_from_a_profile(url, s3, monkeypatch, tmp_path, engine):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.options["endpoint_url"])
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        assert column(ingest.stream(url, engine=engine)) == list(range(630))
    assert "no AWS credentials" in failure_of(lambda: ingest.stream(url))
    (tmp_path / "credentials").write_text(f"[work]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert column(ingest.stream(url)) == list(range(630))


def test_each_store_gets_its_own_options(url, s3):
    direct = options_for(s3.server.port)
    ingest.convert(url, s3.url("out"), storage_options={"s3": direct, s3.url("out"): s3.options})
    assert s3.proxy.requests and all("/out" in each.path or "%2Fout" in each.query for each in s3.proxy.requests)


def test_a_schema_file_and_a_shared_index(folder, url, s3, tmp_path):
    ingest.stream(folder, {"id": "int16"}).schema.save(s3.url("schema.yaml"), s3.options)
    options = {"schema": s3.url("schema.yaml"), "storage_options": s3.options, "index": s3.url("rows/index")}
    expected = column(shuffled(url, **options))
    stream = shuffled(url, **options)
    s3.proxy.reset()
    assert stream.count() == 630
    assert ["/index/" in each.path for each in s3.proxy.requests] == [True]
    assert column(stream) == expected
    assert next(iter(stream)).schema.types == ["int16"]


def test_an_index_that_may_only_be_read_warns_once(url, s3):
    s3.proxy.rule = lambda request: refusal(403, "AccessDenied") if request.method == "PUT" else None
    with pytest.warns(ingest.IngestWarning, match="index cannot be written") as caught:
        assert ingest.stream(url, storage_options=s3.options, index=s3.url("index")).count() == 630
    assert len(caught) == 1


def test_no_secret_is_shown_or_stored(url, s3, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "ingest")
    s3.put("rows/part-009", b"\0" * 9)
    options = {"storage_options": s3.options, "index": tmp_path / "kept/index", "on_error": "skip"}
    stream = shuffled(url, **options)
    column(stream)
    summary = ingest.convert(url, tmp_path / "kept/out", **options)
    texts = [repr(stream), repr(stream.stats), str(stream.state_dict()), repr(summary), str(summary), caplog.text]
    texts += [path.read_text("latin-1") for path in (tmp_path / "kept").rglob("*") if path.is_file()]
    assert summary.rows_skipped == 1
    assert not [text for text in texts if KEY in text or SECRET in text]


def test_an_object_is_no_destination(url, s3):
    shards = [f"{url}/part-000", f"{url}/part-001"]
    assert "a file where a folder" in failure_of(lambda: ingest.convert(*shards, storage_options=s3.options))


def test_only_a_conversions_own_objects_are_overwritten(url, s3):
    options, kept = {"storage_options": s3.options}, ["more/part-00000-00000.parquet", "notes.txt"]
    ingest.convert(url, s3.url("out"), workers=4, **options)
    s3.put("out-2/part-00000-00000.parquet", b"mine")
    for name in kept:
        s3.put(f"out/{name}", b"mine")
    with pytest.raises(ingest.UsageError, match=r"another conversion.*overwrite=True"):
        ingest.convert(f"{url}/part-001", s3.url("out"), **options)
    summary = ingest.convert(f"{url}/part-001", s3.url("out"), overwrite=True, **options)
    assert s3.names("out") == ["_SUCCESS", "_ingest_manifest.json", *kept, *summary.parts]
    assert s3.get("out-2/part-00000-00000.parquet") == b"mine"


def test_a_failed_conversion_leaves_no_upload_behind(url, s3):
    s3.proxy.rule = lambda r: refusal(403, "AccessDenied") if r.path.endswith(".json") and "_work" in r.path else None
    assert "denied" in failure_of(lambda: ingest.convert(url, s3.url("out"), storage_options=s3.options, workers=1))
    assert s3.names("out") == ["_ingest_manifest.json"]
    assert s3.unfinished_uploads() == []


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_and_leaves_the_parents_connections_alone(url, s3):
    stream = ingest.stream(url, storage_options=s3.options, engine="local")
    assert column(stream) == list(range(630))
    if not (child := os.fork()):
        try:
            os._exit(column(stream) != list(range(630)))
        finally:
            os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    assert column(stream) == list(range(630))
    assert stream.stats.retries == 0
