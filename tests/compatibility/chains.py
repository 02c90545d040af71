"""One program of many chains, which uses only the release's public API. `test_release.py` runs it on both versions.

    python chains.py DATA RESULTS [RELEASE_RESULTS]

It records a digest of every element of two epochs, some states, and what comes after loading those states. Given the
release's results, it loads the release's states instead of its own.
"""

import hashlib
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa

import ingest

DATA = Path(sys.argv[1])
RECORDS = {"id": "int64", "tokens": ingest.Ragged("int64"), "score": ingest.Fixed("float32", default=-1)}


def files(name="large", schema=RECORDS, **options):
    return ingest.stream(DATA / name, schema, engine="local", workers=2, index=Path(sys.argv[2] + ".index"), **options)


def small():
    return files("small")


def shuffled(name="large", **options):
    return files(name, **options).shuffle(seed=3, buffer="2MiB")


def slices():
    return ingest.from_tensor_slices({"id": np.arange(90), "x": np.arange(180.0).reshape(90, 2)}, engine="local")


def generated():
    return ingest.from_generator(lambda: ({"id": n, "tokens": np.arange(n % 5)} for n in range(60)), engine="local")


def noisy(row, rng):
    return {"id": row["id"], "noise": rng.bit_generator.random_raw() >> 1}


def noisy_columns(columns, rng):
    return {"id": columns["id"], "noise": rng.bit_generator.random_raw(len(columns["id"]))}


def is_kept(row):
    return row["id"] % 3 > 0


def length(row):
    return len(row["tokens"])


def pictures(**options):
    return files("pictures", {"id": "int64", "image": ingest.Image(**options)})


# A chain that takes a rank and a world size is saved on rank 1 of 3, and also loaded on rank 0 of 2.
CHAINS = {
    "file order": lambda: files().batch(500),
    "inferred": lambda: files("small", None).batch(16),
    "shuffled": lambda: shuffled().batch(500),
    "gzip": lambda: shuffled("gzip").batch(500),
    "csv": lambda: files("table.csv", None).shuffle(seed=1, buffer="1MiB").batch(4000),
    "text": lambda: files("table.csv", None, format="text").shuffle().batch(9000),
    "records": lambda: files("small", None, format="records").shuffle().batch(16),
    "damaged": lambda: shuffled("damaged", on_error="skip").batch(16),
    "damaged ranks": lambda *ranks: shuffled("damaged", on_error="skip").shard(*ranks).batch(16),
    "sharded": lambda *ranks: shuffled().shard(*ranks).batch(200),
    "strided": lambda *ranks: shuffled().shard(*ranks, strided=True).batch(200, drop_remainder=True),
    "kept": lambda: shuffled().shard(2, 3, remainder="keep").batch(200),
    "split": lambda: files().skip(700).take(3000).shuffle(seed=2, buffer="1MiB").batch(400),
    "taken": lambda: shuffled().take(2500).skip(100).batch(400),
    "taken on a rank": lambda *ranks: shuffled().shard(*ranks).take(900).batch(200),
    "taken batches": lambda *ranks: small().shuffle().repeat().shard(*ranks).batch(16).take(12),
    "repeated": lambda: small().shuffle().repeat(3).batch(32),
    "repeated batches": lambda *ranks: small().shuffle().shard(*ranks).batch(8).repeat(2),
    "concatenated": lambda: small().take(20).concatenate(small().shuffle()).concatenate(small()).batch(32),
    "mixed": lambda: ingest.mix([shuffled(), small().shuffle().repeat()], [5, 1], seed=4).batch(700),
    "mixed ranks": lambda *ranks: ingest.mix([shuffled(), files()]).shard(*ranks).batch(400),
    "mixed and filtered": lambda: ingest.mix([small().filter(is_kept), small().shuffle()]).batch(16),
    "mapped": lambda *ranks: small().shuffle(seed=5).map(noisy).shard(*ranks).batch(8),
    "mapped columns": lambda *ranks: shuffled().map_batches(noisy_columns).shard(*ranks).batch(300),
    "mapped columns in file order": lambda: files().map_batches(noisy_columns).take(4000).batch(600),
    "mapped batches": lambda *ranks: small().shuffle().shard(*ranks).batch(8).map(noisy_columns),
    "filtered": lambda: small().shuffle().filter(is_kept).take(50).map(noisy).batch(8),
    "filtered columns": lambda: small().filter(is_kept).skip(3).map_batches(noisy_columns).batch(8),
    "filtered ranks": lambda: small().shuffle().repeat().shard(1, 2).filter(is_kept).batch(8).take(10),
    "filtered batches": lambda: small().batch(8).filter(lambda batch: batch["id"][0] % 16),
    "selected": lambda: shuffled().select("score", "id").batch(900).numpy(),
    "padded": lambda: small().shuffle().padded_batch(16).prefetch(2).numpy(),
    "buckets": lambda: small().shuffle().bucket_by_sequence_length(length, [2, 5], [8, 6, 4]),
    "random buckets": lambda: (
        small()
        .bucket_by_sequence_length(length, [2, 5], [8, 6, 4])
        .map(lambda batch, rng: {"id": batch["id"] + rng.bit_generator.random_raw() % 1000})
    ),
    "groups": lambda: small().group_by_window(lambda row: row["id"] % 3, lambda key, rows: rows.batch(4), 10),
    "windows": lambda: small().select("id").window(5, 3, drop_remainder=True).batch(4).numpy(),
    "scanned": lambda: small().scan(0, lambda total, row: (total + row["id"], {"sum": total})).batch(16),
    "taken while": lambda: small().take_while(lambda row: row["id"] < 70).batch(16),
    "slices": lambda *ranks: slices().skip(5).shuffle(seed=8).map_batches(noisy_columns).shard(*ranks).batch(8),
    "generator": lambda: generated().map(noisy).repeat(2).batch(16).prefetch(),
    "pictures": lambda: pictures().shuffle().batch(3),
    "resized pictures": lambda: pictures(size=(20, 24)).batch(3).numpy(),
    "grey pictures": lambda: pictures(size=(50, 70), mode="L").batch(3).numpy(),
}


def spelled(value):
    """Text that differs wherever the values, types or shapes do."""
    if isinstance(value, pa.RecordBatch):
        return f"{value.schema.names} {value.schema.types} {value.to_pydict()}"
    if isinstance(value, dict):
        return str({key: spelled(each) for key, each in value.items()})
    return f"{value.dtype} {value.shape} {[np.asarray(each).tolist() for each in value]}"


def digest(element):
    return hashlib.sha256(spelled(element).encode()).hexdigest()[:12]


def resumed(stream, state):
    stream.load_state_dict(state)
    return [stream.current_epoch, *map(digest, stream)]


def results_of(build, released):
    is_elastic = bool(build.__code__.co_varnames)
    ranks = (1, 3) if is_elastic else ()
    stream, states = build(*ranks), []
    epochs = [list(map(digest, stream)), []]
    for element in stream:
        epochs[1].append(digest(element))
        states.append(json.loads(json.dumps(stream.state_dict())))
    states = [states[0], states[len(states) // 2], states[-1], stream.state_dict()]
    loaded = released["states"] if released else states
    return {
        "epochs": epochs,
        "states": states,
        "resumed": [resumed(build(*ranks), state) for state in loaded],
        "resumed on other ranks": is_elastic and resumed(build(0, 2), loaded[1]),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", ingest.IngestWarning)
    release = json.loads(Path(sys.argv[3]).read_text()) if len(sys.argv) > 3 else {}
    results = {name: results_of(build, release.get(name)) for name, build in CHAINS.items()}
    Path(sys.argv[2]).write_text(json.dumps({**results, "package": ingest.__file__}))
