"""Web servers, Cloud Storage, the Hugging Face Hub and Azure, through their real clients and against local servers."""

import gzip
import json

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import clouds
from support.records import framed, numbered, write_numbered
from support.s3 import CUT_BODY, STALL, TRICKLE, once, refusal
from support.streams import column

import ingest

SCHEMA = {"id": "int64"}
frameworks = pytest.mark.frameworks


def on(*names):
    stores = [pytest.param(name, marks=() if name == "web" else frameworks) for name in names]
    return pytest.mark.parametrize("cloud", stores, indirect=True)


@pytest.fixture
def cloud(request):
    return request.getfixturevalue(request.param)


def stream_of(cloud, name, schema=SCHEMA, **options):
    return ingest.stream(cloud.url(name), schema, storage_options=cloud.options, **options)


def rows(start, count=300):
    return framed(numbered(range(start, start + count)))


@on("web", "gs", "hf", "abfs")
def test_the_order_is_as_on_disk_and_the_survey_is_indexed(cloud, folder):
    expected = column(ingest.stream(folder).shuffle(seed=1, buffer="4KiB"))
    cloud.upload(folder, "rows")
    assert column(stream_of(cloud, "rows/").shuffle(seed=1, buffer="4KiB")) == expected
    again = stream_of(cloud, "rows/part-*")
    cloud.reset()
    assert again.count() == 630
    assert cloud.requests == []


@on("gs", "hf")
def test_parquet_at_the_root_and_in_partitions(cloud, tmp_path):
    pq.write_table(pa.table({"id": [1, 2]}), tmp_path / "rows")
    for name in "top.parquet", "data/day=1/a b+%.parquet":
        cloud.put(name, (tmp_path / "rows").read_bytes())
    for name, count in {"": 2, "top.parquet": 1, "data": 1, "**/*.parquet": 2, "data/day=1/a b+%.parquet": 1}.items():
        assert column(stream_of(cloud, name, partitions=False)) == count * [1, 2], name
    assert column(stream_of(cloud, "data", None), "day") == ["1", "1"]
    with pytest.raises(ingest.StorageError, match="none: no such file"):
        stream_of(cloud, "none")


@on("web", "gs", "hf")
def test_a_range_is_one_request_for_just_that_range(cloud, block_bytes):
    block_bytes(1024)
    cloud.put("one", data := rows(1000))
    stream = stream_of(cloud, "one").shuffle(buffer="2KiB")
    stream.count()
    cloud.reset()
    assert sorted(column(stream.take(300))) == list(range(1000, 1300))
    assert len(cloud.requests) > 3 and all(each.is_read for each in cloud.requests)
    assert max(each.bytes_asked for each in cloud.requests) < len(data) / 3
    assert len({each.path for each in cloud.requests}) == 1


@on("web", "gs", "hf", "abfs")
@pytest.mark.parametrize("count", [30, 300])
def test_a_replacement_of_the_same_size_is_noticed(cloud, tmp_path, block_bytes, count):
    block_bytes(256)
    url, options = cloud.put("one", rows(1000, count)), {"storage_options": cloud.options}
    stream = stream_of(cloud, "one")
    ingest.convert(url, tmp_path / "out", **options)
    cloud.put("one", rows(5000, count))
    with pytest.raises(ingest.StorageError, match="one changed after it was listed"):
        list(stream)
    with pytest.raises(ingest.UsageError, match="one has changed since"):
        ingest.convert(url, tmp_path / "out", **options)
    stream = stream_of(cloud, "one")
    assert column(stream) == list(range(5000, 5000 + count))
    del cloud.files["one"]
    with pytest.raises(ingest.StorageError, match="one: no such file"):
        list(stream.shuffle())


@on("web", "gs", "hf")
def test_ten_minutes_of_throttling(cloud, clock):
    cloud.put("one", rows(0))
    stream = stream_of(cloud, "one")
    cloud.rule = lambda request: refusal(429, "TooMany") if clock.now < 600 else None
    assert column(stream) == list(range(300))
    assert clock.now >= 600 and stream.stats.retries > 50


@on("web", "gs", "hf")
@pytest.mark.parametrize("fault", [STALL, CUT_BODY, TRICKLE], ids=["stalled", "cut", "slow"])
def test_a_body_is_fetched_again_unless_it_still_moves(cloud, quick_stalls, fault):
    cloud.put("one", rows(0, 30))
    stream = stream_of(cloud, "one")
    # Every try is slow, so a client that cut a slow body off would fail.
    cloud.rule = (lambda request: TRICKLE) if fault == TRICKLE else once(fault)
    assert column(stream) == list(range(30))
    assert stream.stats.retries > 0 or fault == TRICKLE


@on("web", "gs", "hf")
def test_a_listing_that_stalls(cloud, quick_stalls, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The Hub's client pauses before it tries again.
    cloud.put("rows/one", rows(0, 30))
    cloud.rule = once(STALL, lambda request: request.method == "GET" and "rows" in request.path + request.query)
    assert stream_of(cloud, "rows/").count() == 30


@on("web", "gs", "hf")
def test_a_refusal_is_prompt_and_holds_no_secret(cloud):
    cloud.put("one", rows(0, 30))
    stream = stream_of(cloud, "one")
    cloud.reset()
    cloud.rule = lambda request: refusal(403, "Forbidden")
    with pytest.raises(ingest.StorageError, match=r"one: .*Forbidden") as caught:
        list(stream)
    assert len(cloud.requests) == 1 and "hf_secret" not in str(caught.value)


@frameworks
def test_cloud_storage_gets_a_new_client_when_its_credentials_are_refused(gs, monkeypatch):
    import gcsfs.credentials

    # Each client reads the token once, as it reads the file that `gcloud auth` writes.
    token, credentials = ["old"], gcsfs.credentials.GoogleCredentials
    monkeypatch.setattr(credentials, "connect", lambda self, method: self.heads.update(Authorization=token[0]))
    monkeypatch.setattr(credentials, "apply", lambda self, headers: headers.update(self.heads))
    gs.put("one", rows(0))
    stream = stream_of(gs, "one")
    refused = 401, b'{"error": {"message": "Invalid Credentials"}}'
    gs.rule = lambda request: refused if request.headers["Authorization"] == "old" else None
    with pytest.raises(ingest.StorageError, match="one: the server answered 401 Invalid Credentials"):
        list(stream)
    token[0] = "new"
    assert column(stream) == column(stream_of(gs, "one")) == list(range(300))


@frameworks
def test_an_edit_of_an_objects_metadata_changes_nothing(gs, tmp_path):
    url, options = gs.put("one", rows(0)), {"storage_options": gs.options}
    stream = stream_of(gs, "one")
    ingest.convert(url, tmp_path / "out", **options)
    gs.files["one"].etag = "edited"
    gs.reset()
    assert column(stream) == list(range(300))
    assert all(f"generation={gs.files['one'].generation}" in each.query for each in gs.requests)
    assert ingest.convert(url, tmp_path / "out", **options).parts_kept == 1


@frameworks
def test_objects_that_are_stored_with_a_content_encoding(gs):
    text = "id,digest\n" + "".join(f"{n},{pow(3, n, 2**127 - 1):x}\n" for n in range(20_000))
    gs.put("rows.csv", gzip.compress(text.encode(), 1), "gzip")
    assert column(stream_of(gs, "rows.csv", None)) == list(range(20_000))
    gs.always_inflates = True
    with pytest.raises(ingest.StorageError, match=r"rows\.csv: it is stored with Content-Encoding: gzip"):
        list(stream_of(gs, "rows.csv"))


@frameworks
def test_a_blob_that_is_stored_with_a_content_encoding(abfs):
    abfs.put("one", gzip.compress(rows(0)), "gzip")
    with pytest.raises(ingest.StorageError, match="one: it is stored with Content-Encoding: gzip"):
        list(stream_of(abfs, "one"))


@frameworks
def test_writing_to_cloud_storage(gs, folder):
    source, options = gs.upload(folder, "rows"), {"storage_options": gs.options, "index": gs.url("index")}
    for is_repeated in (False, True):
        summary = ingest.convert(source, gs.url("run[1]"), **options)
        assert summary.parts_kept == is_repeated * len(summary.parts)
    names = [name.removeprefix("run[1]/") for name in sorted(gs.files) if name.startswith("run")]
    assert names == ["_SUCCESS", "_ingest_manifest.json", *summary.parts]
    assert column(ingest.stream(gs.url("run[1]"), **options)) == list(range(630))


@frameworks
@pytest.mark.parametrize("signs_ranges", [False, True])
def test_large_files_of_the_hub_come_from_addresses_that_expire(hf, block_bytes, signs_ranges):
    block_bytes(1024)
    with clouds.Hub() as cdn:
        hf.put("one", rows(0))
        hf.cdn, cdn.files, hf.signs_ranges = cdn, hf.files, signs_ranges
        stream = stream_of(hf, "one", workers=1).shuffle(buffer="1KiB")
        for signature in "first", "second":
            hf.signature = cdn.signature = signature
            assert sorted(column(stream)) == list(range(300))
        assert sum("/tree/" in each.path for each in hf.requests) == 1
        hf.reset()
        assert sorted(column(stream)) == list(range(300))
        assert hf.requests == []
        assert not any("Authorization" in each.headers for each in cdn.requests)


@frameworks
def test_the_hub_lists_a_folder_once_for_many_of_its_files(hf, tmp_path):
    hf.upload(write_numbered(tmp_path / "rows", [2] * 70), "rows")
    stream = ingest.stream(list(map(hf.url, sorted(hf.files))), SCHEMA, storage_options=hf.options)
    assert column(stream) == list(range(140))
    assert sum("/api/" in each.path for each in hf.requests) == 2
    assert all(each.headers["Authorization"] == "Bearer hf_secret" for each in hf.requests)


@frameworks
@pytest.mark.parametrize(
    "start", ["abfs://cont@acct.dfs.core.windows.net", "abfs://acct.dfs.core.windows.net/cont", "az://cont"]
)
def test_reported_urls_reopen_the_same_blob(abfs, tmp_path, start):
    abfs.put("d/x.csv", b"id\n7\n")
    for number, uri in enumerate([f"{start}/d/x.csv", f"{start}/d", f"{start}/d/*.csv", f"simplecache::{start}/d"]):
        ingest.convert(uri, dest := tmp_path / str(number), storage_options=abfs.options)
        ((url, *_),) = json.loads((dest / "_ingest_manifest.json").read_text())["files"]
        assert url == f"{start}/d/x.csv"
        assert fsspec.url_to_fs(url, **abfs.options)[1] == "cont/d/x.csv"
