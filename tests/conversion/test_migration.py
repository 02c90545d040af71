"""A whole migration as a data engineer runs it: on S3 and Ray, day by day, with the command."""

import pyarrow as pa
import pytest
from support.conversions import COUNTRIES, read, write_day
from support.killing import killed_on_s3
from support.records import blobs

JOB = """
version: 2
source: ${ROOT}/events/
destination: ${ROOT}/lake/
engine: ray
workers: 2
append: true
partition_by: [country]
compat: spark
schema: schema.yaml
storage_options: {key: "${KEY}", secret: "${SECRET}", endpoint_url: "${ENDPOINT}"}
"""
SCHEMA = "id: int64\ncountry: string\nscore: float32\ndevice: {dtype: string, nullable: true}\n"


@pytest.mark.frameworks
def test_a_daily_migration(s3, ray_engine, cli, tmp_path, monkeypatch, block_bytes):
    duckdb, polars = pytest.importorskip("duckdb"), pytest.importorskip("polars")
    block_bytes(2048)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.yaml").write_text(JOB)
    (tmp_path / "schema.yaml").write_text(SCHEMA)
    options, events, lake = s3.options, s3.url("events"), s3.url("lake")
    monkeypatch.setenv("ROOT", events.removesuffix("/events"))
    for name, key in {"KEY": "key", "SECRET": "secret", "ENDPOINT": "endpoint_url"}.items():
        monkeypatch.setenv(name, options[key])
    flags = [f"--storage-option={key}={options[key]}" for key in ("key", "secret", "endpoint_url")]

    wanted = []
    for day in (1, 2, 3, 4):
        ids = write_day(tmp_path / str(day), day, 300, **{"device": blobs(b"phone")} if day >= 3 else {})
        device = "phone" if day >= 3 else None
        wanted += [{"id": n, "score": n / 4, "device": device, "country": COUNTRIES[n % 3]} for n in ids]
        s3.upload(tmp_path / str(day), "events")
        if day == 3:
            settings = {"append": True, "partition_by": "country", "compat": "spark"}
            settings["schema"] = str(tmp_path / "schema.yaml")
            killed_on_s3(s3, 2048, events, lake, 30, None, engine="local", workers=2, **settings)
            assert "_SUCCESS" not in s3.names("lake")
            assert cli("verify", lake, "--against", events, *flags).status == 1
        # Each run on Ray starts actors of its own, which takes seconds, so the ordinary days run on threads.
        result = cli("run", "job.yaml", "--json", *["--engine=local"] * (day != 3))
        assert (result.json()["rows_written"], result.json()["warnings"]) == (len(wanted), [])
        assert options["secret"] not in result.out + result.err

    verdict = cli("verify", lake, "--against", events, "--engine=ray", "--json", *flags).json()
    assert (verdict["ok"], verdict["rows"], verdict["files"]) == (True, 1200, 8)
    assert s3.unfinished_uploads() == []
    copy = s3.download("lake", tmp_path / "lake")
    assert read(copy, "country").to_pylist() == wanted
    assert (
        pa.table(duckdb.read_parquet(f"{copy}/*/*.parquet", hive_partitioning=True).order("id")).to_pylist() == wanted
    )
    assert polars.read_parquet(copy / "**/*.parquet", hive_partitioning=True).sort("id").to_dicts() == wanted
