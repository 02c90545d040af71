"""The first release gave files on Cloud Storage and the Hub other versions, and some on Azure other URLs."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow.dataset as ds
import pytest
from support.records import framed, numbered
from support.streams import column

import ingest

RELEASE = Path(__file__).parents[2] / "build" / "release"
SCHEMA = {"id": "int64"}
PROGRAM = """
import json, sys, ingest
assert "release" in ingest.__file__
for name, (url, options) in json.loads(sys.argv[1]).items():
    options = {"schema": {"id": "int64"}, "storage_options": options, "index": f"{name}/index"}
    stream = ingest.stream(url, **options).shuffle(seed=1).batch(10)
    batches = iter(stream)
    next(batches)
    state, rest = stream.state_dict(), [n for batch in batches for n in batch["id"].to_pylist()]
    ingest.convert(url, f"{name}/out", **options)
    with open(f"{name}/state", "w") as file:
        json.dump([state, rest], file)
"""


@pytest.mark.frameworks
@pytest.mark.slow
def test_states_indexes_and_conversions_go_on(gs, hf, abfs, tmp_path):
    assert RELEASE.is_dir(), "run `make build/release` first"
    clouds = {"gs": gs, "hf": hf, "abfs": abfs}
    for cloud in clouds.values():
        cloud.put("rows/a", framed(numbered(range(30))))
    places = json.dumps({name: [cloud.url("rows"), cloud.options] for name, cloud in clouds.items()})
    environment = os.environ | {"PYTHONPATH": str(RELEASE.resolve())}
    subprocess.run([sys.executable, "-c", PROGRAM, places], cwd=tmp_path, env=environment, check=True)

    for name, cloud in clouds.items():
        url, out = cloud.url("rows"), tmp_path / name / "out"
        options = {"storage_options": cloud.options, "index": tmp_path / name / "index"}
        stream = ingest.stream(url, SCHEMA, **options)
        cloud.reset()
        assert stream.count() == 30
        assert bool(cloud.requests) == (name == "hf"), "the release indexed all but the Hub's files"
        state, rest = json.loads((tmp_path / name / "state").read_text())
        (stream := stream.shuffle(seed=1).batch(10)).load_state_dict(state)
        assert column(stream) == rest

        assert ingest.verify(out, against=url, **options)
        warns = pytest.warns(ingest.IngestWarning, match="had no ETag") if name == "hf" else contextlib.nullcontext()
        with warns:
            assert ingest.convert(url, out, SCHEMA, **options).parts_kept == 1
            cloud.put("rows/b", framed(numbered([30])))
            assert ingest.convert(url, out, SCHEMA, append=True, **options).parts_kept == 1
        assert column([ds.dataset(out).to_table()]) == list(range(31))
        cloud.put("rows/a", framed(numbered(range(1, 31))))
        with pytest.raises(ingest.UsageError, match="rows/a has changed since"):
            ingest.convert(url, out, SCHEMA, append=True, **options)
