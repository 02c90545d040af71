"""The data that the trainers' tests train on, and checks of the batches that reached a model."""

from pathlib import Path

import numpy as np

import ingest
import ingest.plan.blocks
from support.records import blobs, example, ints, write

STORED = Path(__file__).parents[1] / "compatibility" / "stored"
ROWS, BATCH, EPOCHS = 96, 8, 3
WINDOW_BYTES = 8 << 10
"""The data fills 12 windows."""


def write_data(folder):
    for part in range(3):
        ids = range(part * ROWS // 3, (part + 1) * ROWS // 3)
        write(folder / f"part-{part}", [example(id=ints(n), ballast=blobs(bytes(950))) for n in ids])
    return folder


def features(row):
    return {"id": row["id"], "x": np.float32([row["id"] / ROWS]), "y": np.float32([row["id"] % 2])}


def shuffled(data):
    ingest.plan.blocks.BLOCK_BYTES = 2 << 10
    return (
        ingest.stream(data, {"id": "int64"}, engine="local", workers=2)
        .shuffle(seed=5, buffer=f"{WINDOW_BYTES >> 10}KiB")
        .map(features)
    )


def packs(rows):
    """Row n has n % 4 tokens, as it has that many copies in the kind "uneven"."""
    documents = rows.shard(remainder="keep").map(lambda row: {"id": np.full(row["id"] % 4, row["id"])})
    return documents.pack(4, padding=-1).select("id")


def batches(data, kind="plain"):
    """A stream whose ranks have one state and a `len`, or of another kind."""
    rows = shuffled(data)
    return {
        "plain": lambda: rows.shard().batch(BATCH),
        "no len": lambda: rows.shard(remainder="keep").filter(lambda row: True).batch(BATCH),
        "uneven": lambda: rows.shard(remainder="keep").flat_map(lambda row: [row] * (row["id"] % 4)).batch(BATCH),
        "packed": lambda: packs(rows).map(lambda pack: features({"id": pack["id"][0]}) | pack).batch(2),
        "endless": lambda: rows.repeat().shard().batch(BATCH),
    }[kind]()


def expected(data, rank, count, epochs=EPOCHS):
    """The batches of a bare loop, which has every row once in each epoch, in a new order."""
    whole = ingest.stream(data, {"id": "int64"})
    block_bytes = ingest.plan.blocks.BLOCK_BYTES
    try:
        orders = [
            [n for batch in shuffled(data).epoch(epoch) for n in batch["id"].to_pylist()] for epoch in range(epochs)
        ]
    finally:
        ingest.plan.blocks.BLOCK_BYTES = block_bytes
    assert len(set(map(tuple, orders))) == epochs
    assert all(sorted(order) == whole.to_table()["id"].to_pylist() for order in orders)
    return [batch for order in orders for batch in np.reshape(order, (count, -1, BATCH))[rank].tolist()]


def check_each_row_once_an_epoch(before, after, epochs=EPOCHS):
    """Of the ranks' logs before and after a resume. Rows are counted step by step, so epochs must not overlap."""
    steps = [step for logs in (before, after) for step in zip(*logs, strict=True)]
    rows = [n for step in steps for batch in step for n in batch]
    assert [sorted(rows[start : start + ROWS]) for start in range(0, len(rows), ROWS)] == [list(range(ROWS))] * epochs


def check_each_copy_once(runs, steps, resumed):
    """Of the kinds "uneven" and "packed", where `runs` were saved after `steps` and `resumed` ended that epoch."""
    logs = [*(run["log"][:steps] for run in runs), resumed["log"]]
    seen = [n for log in logs for batch in log for n in np.ravel(batch) if n >= 0]
    assert sorted(seen) == [n for n in range(ROWS) for _ in range(n % 4)]


def check_no_replay(run):
    """Of a run that was resumed two batches before its end. A batch is a window, and getting there may cost one more.

    A trainer that looks at the first batch of another pass reads as much again.
    """
    assert run["rows"] in (2 * BATCH, 3 * BATCH)
    passes = 1 if run["rows"] == 2 * BATCH else 2
    assert 0 < run["bytes"] <= passes * 3 * WINDOW_BYTES


def outcome(log, stream, **more):
    return {"log": log, "rows": stream.stats.rows, "bytes": stream.stats.bytes, **more}
