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
from ingest import (
    CenterCrop,
    Columns,
    Fixed,
    Hashed,
    Image,
    Lookup,
    Ragged,
    RandomCrop,
    Raw,
    Rest,
    Stack,
    Steps,
    Tensor,
)
from ingest.cli import main
from ingest.formats.seek_points import SeekPoint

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


def documents():
    """Row n of 60 has n % 4 tokens. The file has two row groups, small pages and no page index."""
    return ingest.stream(STORED / "documents.parquet").select("tokens").shuffle(seed=7)


def sharded(rank, ranks):
    return documents().shard(rank, ranks, remainder="keep")


def length(row):
    return len(row["tokens"])


def noisy(row, rng):
    return {"tokens": row["tokens"] + 1000 * (rng.bit_generator.random_raw() % 9)}


def two_sources(*rank):
    return ingest.mix({"a": sharded(*rank), "b": sharded(*rank).map(noisy).repeat()}, {"a": 3, "b": 1})


LONG = pc.list_value_length(pc.field("tokens")) > 1
NEWER_CHAINS = {
    "parquet": lambda *rank: documents().shard(*rank).batch(3),
    "padded ranks": lambda *rank: documents().take(59).shard(*rank, remainder="pad").batch(3),
    "counted packs": lambda *rank: documents().filter(LONG).pack(3, separator=0).shard(*rank).map(noisy).batch(2),
    "mix in step": lambda *rank: ingest.mix(
        {"a": documents().pack(3).repeat().shard(*rank), "b": documents().pack(3).shard(*rank)}, [1, 2]
    ).batch(2),
    "pattern": lambda *rank: ingest.mix([sharded(*rank), sharded(*rank).filter(length)], pattern=[0, 1, 1]).batch(3),
    "zip": lambda *rank: documents().zip(documents().map(noisy)).shard(*rank).map(lambda _, second: second).batch(3),
    "uneven zip": lambda *rank: sharded(*rank).zip(sharded(*rank).filter(length)).map(lambda _, row: row).batch(3),
    "uncounted expression": lambda *rank: sharded(*rank).map(dict).filter(LONG).batch(2),
    "filter_batches": lambda *rank: (
        sharded(*rank).unbatch().filter_batches(lambda columns: columns["tokens"] % 3 > 0).batch(3)
    ),
    "random flat_map": lambda *rank: sharded(*rank).flat_map(lambda row, rng: [row, noisy(row, rng)]).batch(5),
    "random rows that wait": lambda *rank: sharded(*rank).batch(4).map(noisy).unbatch().pack(4).batch(1),
    "buckets": lambda *rank: sharded(*rank).bucket_by_sequence_length(
        length, [2, 4], [3, 2, 1], pad_to_bucket_boundary=True
    ),
    "best fit after a mix": lambda *rank: two_sources(*rank).pack(5, method="best_fit").batch(1),
    "a length for each column": lambda *rank: sharded(*rank).pack({"tokens": 4}, method="best_fit").batch(1),
    "concatenated": lambda *rank: sharded(*rank).take_while(length).concatenate(sharded(*rank)).repeat(2).batch(4),
}


@pytest.mark.parametrize("chain", NEWER_CHAINS)
def test_states_of_parquet_and_the_newer_steps(chain, block_bytes):
    """Three ranks saved after one, two and three batches or, where they keep step, after two."""
    block_bytes(128)
    saved = json.loads((STORED / "states-2-steps.json").read_text())[chain]
    cases = [(saved["states"][1], (1, 3), saved["rest"]), (saved["merged"], (0, 2), saved["rest of the merged"])]
    if saved["states"][0]["rank"]:
        # This is how the trainers' checkpoints hold them.
        cases += [({"version": 2, "ranks": saved["states"]}, rank, rest) for _, rank, rest in cases]
    for state, rank, rest in cases:
        (stream := NEWER_CHAINS[chain](*rank)).load_state_dict(state)
        assert column(stream, "tokens") == rest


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


def test_the_seek_points_of_an_index_are_used(tmp_path, block_bytes, monkeypatch):
    block_bytes(1024)
    monkeypatch.setattr("ingest.sources.reader.SMALLEST_FILE", 0)
    used, inflater = set(), SeekPoint.inflater
    monkeypatch.setattr(SeekPoint, "inflater", lambda point: used.add(point.start) or inflater(point))
    index = shutil.copytree(STORED / "index-1-starting", tmp_path / "index")
    rows = ingest.stream("stored://blocks.csv.gz", {"id": "int64"}, index=index)
    assert [each for rank in range(10) for each in column(rows.shard(rank, 10).batch(90))] == list(range(900))
    assert used == {0, 1, 2}


def test_a_lazy_survey_goes_on_from_what_its_index_has(tmp_path, block_bytes):
    block_bytes(128)
    index = shutil.copytree(STORED / "index-1-starting", tmp_path / "index")
    rows = ingest.stream("stored://records/plain.tfrecord", format="records", index=index, survey="lazy")
    assert rows._node.source.lazy_loader().guesses.rows.sum() >= 12
    surveyed = ingest.stream(STORED / "records/plain.tfrecord", format="records")
    assert rows.shuffle(buffer="256B").to_table() == surveyed.shuffle(buffer="256B").to_table()
    assert not list(index.glob("_partials/*"))


def indexed_documents(index):
    rows = ingest.stream("stored://documents.parquet", index=index).select("tokens")
    return rows.filter(LONG).shuffle(buffer="300B").pack(4).batch(2)


def test_the_index_entries_of_footers_pages_and_counts_are_used_and_not_rebuilt(tmp_path, block_bytes):
    block_bytes(128)
    index = shutil.copytree(STORED / "index-1-parquet", tmp_path / "index")
    before = {path: path.stat().st_ino for path in index.glob("*/*")}
    assert {path.parent.name for path in before} == {"_footers", "_pages", "_counts"}
    assert list(indexed_documents(index)) == list(indexed_documents(tmp_path / "empty"))
    assert {path: path.stat().st_ino for path in index.glob("*/*")} == before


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


RECIPES = {
    "train": Image((32, 48), crop=RandomCrop((0.25, 1), (0.5, 2)), flip=True, resample="bicubic", antialias=False),
    "test": Image((8, 8), crop=CenterCrop(0.75), layout="CHW", dtype="float16", mean=(0.5, 0.25, 0), std=0.5),
    "mask": Image((8, 8), "P", RandomCrop()),
    "depth": Image(mode="L", dtype="uint16"),
    "dense": Stack(["a", "b"], "float32", default=0),
    "sparse": Stack(["c", "d"], Hashed(1000), default=""),
    "user": Hashed(2**40, default=-1, key="user/id"),
    "city": Lookup(["Oslo", "007", 7, b"\xff"], oov_buckets=0, nullable=True),
    "words": Ragged(Lookup(["no", "yes"]), default=[]),
}


def test_a_schema_file_with_crops_stacks_and_ids():
    loaded = ingest.Schema.load(STORED / "schema-1-recipes.yaml")
    assert list(loaded.items()) == list(ingest.Schema(RECIPES).items())


APPLIED = {
    "id": Hashed(1000),
    "known": Lookup([3, 1], key="id"),
    "tokens": Ragged(Hashed(50)),
    "number": Fixed("int32", key="id"),
}


def test_output_says_which_features_made_it_so_that_they_are_not_applied_twice():
    read = ingest.stream(STORED / "applied-features.parquet", APPLIED).to_table()
    assert read.to_pydict() == ingest.stream(STORED / "documents.parquet", APPLIED).to_table().to_pydict()


def test_applied_features_of_a_newer_version_are_refused_only_with_a_schema(tmp_path):
    table = pq.read_table(STORED / "applied-features.parquet")
    pq.write_table(table.replace_schema_metadata({"ingest.applied": "2 more"}), tmp_path / "newer.parquet")
    assert ingest.stream(tmp_path).to_table().num_rows == table.num_rows
    with pytest.raises(ingest.SchemaError, match="upgrade"):
        ingest.stream(tmp_path, APPLIED).to_table()


def test_a_job_file_of_version_2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAMPLES", str(STORED))
    main(["run", str(STORED / "job-2.yaml")])
    assert pq.read_table("${lake}").sort_by("id")["id"].to_pylist() == list(range(60))
    assert json.loads(Path("${lake}/_ingest_manifest.json").read_text())["options"] == {
        "to": "parquet",
        "partition_by": ["group"],
        "compression": "snappy",
        "part_size": 64 << 20,
        "row_group_size": 1 << 20,
        "compat": "spark",
        "round_floats": False,
    }


def test_a_job_file_of_version_1(tmp_path, monkeypatch):
    shutil.copy(STORED / "table.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    main(["run", str(STORED / "job-1.yaml")])
    converted = pq.read_table("parquet")
    assert converted.schema == pa.schema({"id": pa.int32(), "price": pa.float64()})
    assert converted.to_pydict() == {"id": list(range(20)), "price": [n / 4 if n % 5 else -1 for n in range(20)]}
