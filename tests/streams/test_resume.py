import itertools
import random
import subprocess
import sys

import pytest
from support.records import flipped, numbered, write, write_numbered
from support.streams import check_resumes_at_every_step, column, through_json

import ingest

ID = {"id": "int64"}
KINDS = {"plain": None, "gzip": "gzip", "mixed": [None, "gzip", "zstd"]}

pytestmark = pytest.mark.filterwarnings("ignore::ingest.IngestWarning")


def shuffled(stream, seed=3):
    return stream.shuffle(seed=seed, buffer="600B")


CHAINS = {
    "file order": lambda s: s,
    "file order, batched": lambda s: s.batch(6),
    "shuffled": shuffled,
    "shuffled, batched": lambda s: shuffled(s).batch(5),
    "dropped remainder": lambda s: shuffled(s).batch(9, drop_remainder=True),
    "contiguous": lambda s: shuffled(s).shard(1, 3).batch(4),
    "contiguous, unbatched": lambda s: shuffled(s).shard(1, 3),
    "strided": lambda s: shuffled(s).shard(2, 3, strided=True).batch(4),
    "kept": lambda s: s.shard(0, 4, remainder="keep").batch(3),
    "split": lambda s: shuffled(s.skip(11).take(40)).batch(7),
    "sliced per rank": lambda s: shuffled(s).shard(0, 2).skip(3).take(20).batch(3),
    "sliced batches": lambda s: shuffled(s).batch(4).skip(2).take(6),
    "repeated": lambda s: shuffled(s).repeat(2).batch(17),
    "repeated batches": lambda s: shuffled(s).shard(1, 2).batch(11).repeat(2),
    "repeated, then sharded": lambda s: shuffled(s).repeat(3).shard(1, 2).batch(13),
    "endless": lambda s: shuffled(s).repeat().shard(1, 2).batch(13).take(9),
    "concatenated": lambda s: s.take(9).concatenate(shuffled(s)).batch(8),
    "concatenated, then sharded": lambda s: s.take(9).concatenate(shuffled(s)).shard(0, 2).batch(8),
    "mixed": lambda s: ingest.mix([shuffled(s), s.take(5).repeat()], [3, 1]).shard(1, 2).batch(8),
}


@pytest.fixture(params=KINDS)
def folder(request, tmp_path, block_bytes):
    block_bytes(128)
    return write_numbered(tmp_path / "data", [25, 0, 1, 30, 15], KINDS[request.param])


@pytest.mark.parametrize("chain", CHAINS)
def test_resuming_at_every_step_gives_the_unbroken_run(folder, chain):
    check_resumes_at_every_step(lambda: CHAINS[chain](ingest.stream(folder, ID)))


@pytest.mark.parametrize("chain", ["file order", "shuffled, batched", "contiguous", "kept", "sliced per rank"])
def test_resuming_among_skipped_records(tmp_path, block_bytes, chain):
    block_bytes(128)
    path = write(tmp_path / "a", numbered(range(60)))
    data = path.read_bytes()
    for row in (0, 7, 8, 31, 59):
        data = flipped(data, row * len(data) // 60 + 14)
    path.write_bytes(data)
    check_resumes_at_every_step(lambda: CHAINS[chain](ingest.stream(path, ID, on_error="skip")))


def run_stage(build, world_size, state, steps):
    """The rows of each rank, and the state that all of them end with."""
    shares, states = [], []
    for rank in range(world_size):
        stream = build(rank, world_size)
        if state is not None:
            stream.load_state_dict(state)
        batches = list(itertools.islice(stream, steps))
        shares.append([column([batch]) for batch in batches])
        states.append(through_json(stream.state_dict()))
    assert all(each == states[0] for each in states)
    assert len({tuple(map(len, share)) for share in shares}) == 1, "the ranks took different steps"
    return [row for share in shares for batch in share for row in batch], states[0]


@pytest.mark.parametrize("strided", [False, True])
def test_an_epoch_moves_from_3_to_2_to_5_ranks(folder, strided):
    def build(rank, world_size):
        return shuffled(ingest.stream(folder, ID)).shard(rank, world_size, strided=strided).batch(world_size + 1)

    first, state = run_stage(build, 3, None, 2)
    second, state = run_stage(build, 2, state, 3)
    third, state = run_stage(build, 5, state, None)
    seen = first + second + third
    assert (len(first), len(second)) == (24, 18)
    assert len(set(seen)) == len(seen) == 71 - (71 - 42) % 5
    assert state["epoch"] == 1
    assert len(set(run_stage(build, 5, state, None)[0])) == 70


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.thorough
def test_any_history_of_world_sizes_delivers_each_row_once(tmp_path, block_bytes, seed):
    rng = random.Random(seed)
    block_bytes(rng.choice([40, 300]))
    counts = [rng.choice([0, 1, 7, 60]) for _ in range(rng.randint(1, 40 if seed % 5 == 0 else 6))]
    write_numbered(tmp_path, counts, rng.choice(list(KINDS.values())))
    source, strided = ingest.stream(tmp_path, ID), rng.random() < 0.3
    source = source.shuffle(seed=seed, buffer=rng.choice(["1B", "500B", "1MiB"]))
    seen, state = [], None
    for steps in [rng.randint(0, 3) for _ in range(rng.randint(0, 4))] + [None]:
        world_size, size = rng.randint(1, 6), rng.randint(1, 4)
        if state is None or state["epoch"] == 0:
            rows, state = run_stage(
                lambda rank, ranks, size=size: source.shard(rank, ranks, strided=strided).batch(size),
                world_size,
                state,
                steps,
            )
            seen, left_at_most = seen + rows, world_size - 1
    assert len(set(seen)) == len(seen)
    assert sum(counts) - left_at_most <= len(seen) <= sum(counts)


def test_an_endless_stream_changes_its_world_size_without_repeating_a_row(folder):
    def build(rank, world_size):
        return shuffled(ingest.stream(folder, ID)).repeat().shard(rank, world_size).batch(2)

    first, state = run_stage(build, 3, None, 4)
    second, state = run_stage(build, 2, state, 3)
    third, _ = run_stage(build, 1, state, 53)
    assert sorted(first + second + third) == sorted([*range(71)] * 2)


def test_a_state_opens_in_a_new_process_with_the_files_moved(tmp_path):
    stream = ingest.stream(write_numbered(tmp_path / "here", [20, 20]), ID).shuffle().batch(8)
    batches = iter(stream)
    next(batches)
    state, rest = stream.state_dict(), column(batches)
    (tmp_path / "here").rename(tmp_path / "there")
    program = f"""
import ingest
stream = ingest.stream({str(tmp_path / "there")!r}, workers=1).shuffle().batch(5)
stream.load_state_dict({state!r})
print([row for batch in stream for row in batch["id"].to_pylist()])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == str(rest)


@pytest.fixture
def saved(tmp_path):
    stream = ingest.stream(write_numbered(tmp_path, [9, 9]), ID).shuffle(seed=1).batch(2)
    next(iter(stream))
    return stream.state_dict()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda folder: write(folder / "new", numbered([50])), "number of files: 2 then, 3 now"),
        (lambda folder: write(folder / "part-001", numbered([50])), "total size"),
        (lambda folder: (folder / "part-001").rename(folder / "other"), "names"),
    ],
)
def test_a_state_from_other_files_is_refused(tmp_path, saved, change, named):
    change(tmp_path)
    with pytest.raises(ingest.StateError, match=named):
        ingest.stream(tmp_path, ID).shuffle(seed=1).batch(2).load_state_dict(saved)


@pytest.mark.parametrize(
    ("chain", "named"),
    [
        (lambda s: s.shuffle(seed=2), "seed: 1 then, 2 now"),
        (lambda s: s.shuffle(seed=1, buffer="1MiB"), "buffer"),
        (lambda s: s.skip(1).shuffle(seed=1), r"source.shuffle then, source.skip\(1\).shuffle now"),
        (lambda s: s, "order steps"),
    ],
)
def test_a_state_from_another_chain_is_refused(tmp_path, saved, chain, named):
    with pytest.raises(ingest.StateError, match=named):
        chain(ingest.stream(tmp_path, ID)).batch(2).load_state_dict(saved)


def test_a_damaged_or_newer_state_is_refused(tmp_path, saved):
    stream = ingest.stream(tmp_path, ID).shuffle(seed=1).batch(2)
    lacking = [{key: value for key, value in saved.items() if key != missing} for missing in saved]
    for state in [
        None,
        "",
        {},
        [],
        saved | {"position": 3},
        saved | {"epoch": -1},
        saved | {"rank": object()},
        *lacking,
    ]:
        with pytest.raises(ingest.StateError, match="damaged"):
            stream.load_state_dict(state)
    with pytest.raises(ingest.StateError, match="version 3, newer"):
        stream.load_state_dict(saved | {"version": 3})
    assert len(column(stream)) == 18


def test_uneven_ranks_each_need_their_own_state(tmp_path):
    source = ingest.stream(write_numbered(tmp_path, [9]), ID)
    state = source.shard(0, 2, remainder="keep").state_dict()
    for other in source.shard(1, 2, remainder="keep"), source.shard(0, 3, remainder="keep"):
        with pytest.raises(ingest.StateError, match="from rank 0 of 2"):
            other.load_state_dict(state)


def test_where_passes_start_after_a_load(tmp_path):
    source = ingest.stream(write_numbered(tmp_path, [12]), ID).shuffle()
    epochs = [column(source.epoch(n)) for n in range(4)]
    saving = source.batch(2)
    list(itertools.islice(saving.epoch(2), 2))

    stream = source.batch(2)
    stream.load_state_dict(saving.state_dict())
    with pytest.raises(ingest.UsageError, match="load_state_dict"):
        stream.take(1)
    assert column([next(iter(stream))]) == epochs[2][4:6]
    assert column(stream.epoch(1)) == epochs[1]
    assert column(stream) == epochs[2][4:]
    assert column(stream) == epochs[3]
    assert column(stream.epoch(2)) == epochs[2]
