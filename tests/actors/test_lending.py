"""A task that gets only its rows of some pieces gives what it gives with whole ones.

The threads here are told that every other piece is on another node. test_fleet_nodes.py has real nodes.
"""

import collections
import contextlib
import pickle
import random

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.records import blobs, example, flipped, framed, ints, write_numbered

import ingest
from ingest.actors import lending
from ingest.engine.protocol import WholePiecesNeeded
from ingest.engine.threads import Threads

pytestmark = pytest.mark.thorough

ROWS = 400


@contextlib.contextmanager
def with_other_nodes():
    """Yields how many tasks ran on parts, and how many had to run again."""
    counts, pieces, submit = collections.Counter(), {}, Threads.submit

    def fetch(wanted):
        return pickle.loads(pickle.dumps({key: pieces[key].part(n.astype("i8")) for key, n in wanted["it"].items()}))

    def on_parts(task, picks_of, *args):
        given = list(args)
        for number in [number for number, arg in enumerate(args) if hasattr(arg, "part")][::2]:
            pieces[id(args[number])] = args[number]
            given[number] = lending.Elsewhere(id(args[number]), args[number].rows, "it")
        try:
            result = lending.with_parts(task, given, picks_of)()
        except WholePiecesNeeded:
            counts["again"] += 1
            return task(*args)
        counts["parts"] += 1
        return result

    def submit_on_parts(self, task, *args, picks_of=None, **options):
        return submit(self, *((on_parts, task, picks_of) if picks_of else (task,)), *args, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lending, "_fetch", lambda wanted: fetch(wanted) if wanted else {})
        patch.setattr(Threads, "submit", submit_on_parts)
        yield counts


def tfrecord(folder, first):
    ids = range(first, first + ROWS)
    records = [example(id=ints(n) if n % 97 else blobs(b"no"), tokens=ints(*range(n % 7))) for n in ids]
    (folder / "rows").write_bytes(flipped(framed(records), len(framed(records[:60])) + 14))
    return {"id": "int64", "tokens": ingest.Ragged("int64")}


def csv(folder, first):
    """Its files differ in the order of their columns."""
    rows = [("id", "note"), *(("no" if n == 555 else n, f'"{n}\n"' * (n % 2)) for n in range(first, first + ROWS))]
    (folder / "rows.csv").write_text("\n".join("{},{}".format(*row[:: -1 if first else 1]) for row in rows))
    return {"id": "int64", "note": ingest.Fixed("string", nullable=True)}


def parquet(folder, first):
    draw, ids = random.Random(first), range(first, first + ROWS)

    def column(make):
        return [None if draw.random() < 0.1 else make(n) for n in ids]

    columns = {
        "id": ids,
        "score": column(float),
        "text": column(lambda n: "é" * (n % 5)),
        "tokens": column(lambda n: [None if k == 2 else k for k in range(n % 6)]),
        "empty": pa.array([[]] * ROWS, pa.list_(pa.int64())),
        "flag": column(lambda n: n % 3 == 0),
        "nested": column(lambda n: {"words": [str(n)]}),
    }
    pq.write_table(pa.table(columns), folder / "rows.parquet", row_group_size=90)
    if first:
        (folder / "rows_cut.parquet").write_bytes((folder / "rows.parquet").read_bytes()[:-9])


CHAINS = {
    "file order": lambda rows: rows.shard(1, 3, strided=True).batch(7),
    "shuffled": lambda rows: rows.shuffle(seed=1).batch(50),
    "some columns": lambda rows: rows.select("id").shuffle(seed=1).shard(1, 3).batch(50),
    "filtered": lambda rows: rows.filter(pc.field("id") > 99).shuffle(seed=2).batch(50),
}


@pytest.mark.filterwarnings("ignore::ingest.IngestWarning")
@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("write", [tfrecord, csv, parquet])
def test_rows_origins_and_bad_rows_are_the_same(tmp_path, block_bytes, monkeypatch, write, chain):
    block_bytes(256)
    monkeypatch.setattr("ingest.sources.parquet.loader.ParquetLoader.piece_bytes", 2000)
    monkeypatch.setattr("ingest.runtime.tasks.task_rows", lambda *_: 50)
    for number in range(2):
        (folder := tmp_path / f"day={number}").mkdir()
        schema = write(folder, number * ROWS)

    def read():
        rows = ingest.stream(tmp_path, schema, engine="local", origin=True, partitions=True, on_error="skip")
        return list(CHAINS[chain](rows)), [vars(each) for each in rows.stats.skipped]

    expected = read()
    with with_other_nodes() as counts:
        assert read() == expected
    assert counts["parts"] > 1
    assert expected[1] or chain != "shuffled"
    assert write is csv or not counts["again"], "only the number of a line takes the whole piece to find"


@pytest.mark.parametrize(("padding", "options"), [(10, {"survey": "lazy"}), (30_000, {})], ids=["lazy", "large rows"])
def test_pieces_that_were_loaded_in_another_way_are_lent_too(tmp_path, block_bytes, padding, options):
    block_bytes(8 * padding)
    data = write_numbered(tmp_path / "data", [100, 100], padding=padding)

    def read(index):
        schema = {"id": "int64", "pad": "binary"}
        rows = ingest.stream(data, schema, engine="local", origin=True, index=tmp_path / index, **options)
        return list(rows.shuffle(seed=1, buffer=f"{160 * padding}B").batch(20))

    with with_other_nodes() as counts:
        lent = read("lent")
    assert lent == read("whole")
    assert counts["parts"] and not counts["again"]
