"""Rows of tokens in which no token occurs twice, and runs that stop and resume on other numbers of ranks."""

import itertools
import json
import random

import pyarrow as pa
import pyarrow.parquet

import ingest
from support.records import example, ints, write

SCHEMA = {"id": "int64", "tokens": ingest.Ragged("int32")}


class Documents:
    """Call it for a stream. Row n has the tokens 100 * n + 1, 100 * n + 2 and so on, and some rows have none."""

    def __init__(self, folder, count=90, first=0, format="tfrecord", longest=12):
        draw = random.Random(first)
        self.ids = list(range(first, first + count))
        self.rows = {n: [100 * n + k + 1 for k in range(draw.randrange(longest + 1))] for n in self.ids}
        self.tokens, self.folder = sorted(token for row in self.rows.values() for token in row), folder
        folder.mkdir(parents=True)
        for number, part in enumerate((self.ids[: count // 3], [], self.ids[count // 3 :])):
            if format == "parquet":
                columns = {"id": part, "tokens": [self.rows[n] for n in part]}
                table = pa.table(columns, pa.schema({"id": pa.int64(), "tokens": pa.list_(pa.int32())}))
                pyarrow.parquet.write_table(table, folder / f"part-{number}.parquet", row_group_size=11)
            else:
                write(folder / f"part-{number}", [example(id=ints(n), tokens=ints(*self.rows[n])) for n in part])

    def __call__(self, **options):
        return ingest.stream(self.folder, SCHEMA, **options)

    def shuffled(self, **options):
        return self(**options).shuffle(seed=3, buffer="1KiB")


def real_tokens(packs):
    return [
        token for pack in packs for token, segment in zip(pack["tokens"], pack["segment_ids"], strict=True) if segment
    ]


def run_on_ranks(build, world_size, steps, state=None):
    """Each rank's rows of that many batches (a list gives each its own number), and the merged state after them."""
    rows, states = [], []
    for rank in range(world_size):
        stream = build(rank, world_size)
        if state is not None:
            stream.load_state_dict(state)
        count = steps[rank % len(steps)] if isinstance(steps, list) else steps
        rows.append([row for batch in itertools.islice(stream, count) for row in batch.to_pylist()])
        states.append(json.loads(json.dumps(stream.state_dict())))
    return rows, json.loads(json.dumps(ingest.merge_states(states[::-1])))


def run_in_stages(build, stages):
    """All rows of a run that is stopped and resumed. Each stage is a number of ranks, and their steps."""
    rows, state = [], None
    for world_size, steps in stages:
        each, state = run_on_ranks(build, world_size, steps, state)
        rows += itertools.chain(*each)
    return rows
