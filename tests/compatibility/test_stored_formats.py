"""What a release stored opens in this one. The files in stored/ are never written again: a new version adds its own."""

import json
import shutil
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from support.streams import column

import ingest
from ingest import Columns, Fixed, Image, Ragged, Raw, Rest, Steps, Tensor
from ingest.cli import main

STORED = Path(__file__).with_name("stored")


def records():
    return ingest.stream(STORED / "records")


def table():
    return ingest.stream(STORED / "table.csv")


CHAINS = {
    "file order": lambda: records().batch(3),
    "shuffled": lambda: records().shuffle(seed=7).batch(3),
    "csv": lambda: table().shuffle(seed=7, buffer="1MiB").batch(3),
    "text": lambda: ingest.stream(STORED / "table.csv", format="text").map(lambda row: {"id": row["line"]}).batch(3),
    "sharded": lambda: records().shuffle().shard(1, 2).batch(3),
    "strided": lambda: records().shuffle().shard(2, 3, strided=True).batch(3),
    "kept and filtered": lambda: records().shard(0, 2, remainder="keep").filter(lambda row: row["id"] % 3).batch(2),
    "split and repeated": lambda: records().skip(4).take(5).shuffle().repeat(3).batch(3),
    "concatenated": lambda: records().take(4).concatenate(records().shuffle()).batch(3),
    "mixed": lambda: ingest.mix([records().shuffle(), records().repeat()], [3, 1], seed=2).batch(3),
    "windows": lambda: records().window(3, 2),
    "augmented": lambda: records().map(lambda row, rng: {"id": rng.bit_generator.random_raw() % 1000}).batch(3),
    "slices": lambda: ingest.from_tensor_slices({"id": list(range(20))}).shuffle().batch(3),
    "generator": lambda: ingest.from_generator(lambda: ({"id": n} for n in range(20))).batch(3),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_states_of_version_1(chain):
    saved, stream = json.loads((STORED / "states-1.json").read_text())[chain], CHAINS[chain]()
    stream.load_state_dict(saved["state"])
    assert stream.current_epoch == 3
    assert column(stream) == saved["rest"]


def tokens(row):
    return {"id": list(range(10 * row["id"], 10 * row["id"] + row["id"] % 4))}


def kept(rank, ranks):
    return records().shuffle(seed=7).shard(rank, ranks, remainder="keep")


UNEVEN_CHAINS = {
    "flat_map": lambda *rank: kept(*rank).flat_map(lambda row: [{"id": n} for n in tokens(row)["id"]]).batch(2),
    "unbatch": lambda *rank: kept(*rank).batch(3).unbatch().repeat(3).batch(2),
    "concatenated packs": lambda *rank: kept(*rank).map(tokens).pack(2).batch(1),
    "best-fit packs": lambda *rank: kept(*rank).map(tokens).pack(4, method="best_fit").batch(1),
    "groups": lambda *rank: kept(*rank).repeat(2).group_by_window(lambda row: row["id"] % 3, window_size=2),
    "expression": lambda *rank: records().filter(pc.field("id") > 2).shard(*rank, remainder="keep").batch(1),
    "mix": lambda *rank: ingest.mix(
        {"a": kept(*rank).repeat(2), "b": kept(*rank).filter(lambda row: row["id"] % 2).repeat(3)}
    ).batch(2),
}


@pytest.mark.parametrize("chain", UNEVEN_CHAINS)
def test_states_of_version_2(chain):
    """Each was merged from three ranks, loaded on two, and saved again."""
    saved = json.loads((STORED / "states-2.json").read_text())[chain]
    for state, rank, rest in (saved["states"][1], (1, 2), saved["rest"]), (saved["merged"], (0, 1), saved["all"]):
        (stream := UNEVEN_CHAINS[chain](*rank)).load_state_dict(state)
        assert column(stream) == rest


class Bucket(DirFileSystem):
    """The stored files under URLs and ETags that are the same in every checkout."""

    protocol = "stored"

    def __init__(self, **_):
        super().__init__(str(STORED), fsspec.filesystem("file"))

    def info(self, path, **options):
        return {**super().info(path, **options), "ETag": "1"}


fsspec.register_implementation("stored", Bucket, clobber=True)


@pytest.mark.parametrize("name", ["records/plain.tfrecord", "records/zipped.tfrecord.gz", "table.csv"])
def test_an_index_of_version_1_is_used_and_not_rebuilt(tmp_path, name):
    index = shutil.copytree(STORED / "index-1", tmp_path / "index")
    before = {path: path.stat().st_ino for path in index.glob("*/*")}
    indexed = ingest.stream(f"stored://{name}", index=index).shuffle().to_table()
    assert indexed == ingest.stream(STORED / name).shuffle().to_table()
    assert {path: path.stat().st_ino for path in index.glob("*/*")} == before


def test_an_index_of_version_1_gives_the_warnings_of_its_schema(tmp_path):
    index = shutil.copytree(STORED / "index-1", tmp_path / "index")
    before = {path: path.stat().st_ino for path in index.glob("_schemas/*")}
    with pytest.warns(ingest.IngestWarning, match="column 'day'.*day_first="):
        assert column(ingest.stream("stored://doubtful.csv", index=index).batch(1)) == [1]
    assert {path: path.stat().st_ino for path in index.glob("_schemas/*")} == before


SCHEMA = {
    "label": "int64",
    "seen": pa.timestamp("ms", "UTC"),
    "no": Fixed("string", default="007"),
    "mark": Fixed("binary", default=b"\xff\0"),
    "box": Fixed("float32", (2, 2), nullable=True, key="image/box"),
    "tokens": Ragged("int32"),
    "points": Ragged("float32", (3,)),
    "clicks": Steps(Ragged("int64"), required=True),
    "pixels": Raw("uint16", (None, 4), byte_order="big", compression="zlib"),
    "embedding": Tensor("float16", (8,), nullable=True),
    "frames": Steps(Image((32, 48), "L")),
    "crops": Ragged(Image()),
    "tags": Columns(1, -2, "string", default=""),
    "values": Rest("float32", default=0, names=("a", "b")),
    "message": pa.struct({"name": pa.string(), "counts": pa.map_(pa.string(), pa.list_(pa.int32()))}),
}


def test_a_schema_file_of_version_1():
    assert list(ingest.Schema.load(STORED / "schema-1.yaml").items()) == list(ingest.Schema(SCHEMA).items())


def test_a_job_file_of_version_1(tmp_path, monkeypatch):
    shutil.copy(STORED / "table.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    main(["run", str(STORED / "job-1.yaml")])
    converted = pq.read_table("parquet")
    assert converted.schema == pa.schema({"id": pa.int32(), "price": pa.float64()})
    assert converted.to_pydict() == {"id": list(range(20)), "price": [n / 4 if n % 5 else -1 for n in range(20)]}
