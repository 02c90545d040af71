"""A stream can be closed from anywhere at any time, and a fork never waits for its parent's threads."""

import random
import threading
import time

import numpy as np
import pytest
from support.streams import column

import ingest

CHAINS = {
    "map": lambda rows, slow: rows.map(slow).batch(4),
    "map after batch": lambda rows, slow: rows.batch(4).map(slow),
    "prefetch": lambda rows, slow: rows.map(slow).prefetch(8).batch(4),
    "scan": lambda rows, slow: rows.scan(0, lambda state, row: (state, slow(row))).batch(4),
}


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("consume", [list, ingest.Stream.to_table])
def test_another_thread_may_close_a_stream(ids, chain, consume, monkeypatch):
    monkeypatch.setattr("ingest.engine.threads._GRACE_SECONDS", 0.01)
    working, released, outcome = threading.Event(), threading.Event(), []

    def slow(element):
        working.set()
        released.wait(60)
        return element

    def consumer():
        try:
            outcome.append(consume(batches))
        except ingest.WorkerError as error:
            outcome.append(str(error))

    batches = CHAINS[chain](ids(0, 8), slow)
    (thread := threading.Thread(target=consumer, daemon=True)).start()
    assert working.wait(10)
    batches.close()
    released.set()
    thread.join(10)
    # A loop just ends, but a table that lacks rows must not pass for whole.
    assert outcome == [[] if consume is list else "the stream was closed"]
    assert batches.current_epoch == 0
    assert column(batches) == list(range(8))


def test_a_signal_handler_may_close_a_stream(write, run):
    write("ids.tfrecord", id=np.arange(1))
    code = """
        import time

        def interrupted(row):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.5)
            return row

        batches = stream("ids.tfrecord").map(interrupted).batch(1)
        signal.signal(signal.SIGTERM, lambda *_: batches.close())
        print(list(batches), batches.current_epoch)
    """
    assert run(code) == "[] 0"


@pytest.mark.filterwarnings("ignore:This stream is built anew")
@pytest.mark.thorough
def test_closing_at_any_moment_ends_all_threads_and_keeps_the_position(ids, block_bytes):
    block_bytes(1024)
    before, rng = set(threading.enumerate()), random.Random(0)
    rows = ids(0, 8).concatenate(ids(8, 200).shuffle(buffer="2KiB").map(dict))
    expected = column(rows)
    for _ in range(20):
        batches, received = rows.prefetch(8).batch(4), []
        iterator = iter(batches)
        (closer := threading.Timer(rng.random() / 100, batches.close)).start()
        received.extend(iterator)
        closer.join()
        assert column(received) == expected[: 4 * len(received)]
        if 0 < len(received) < 50:
            assert batches.state_dict()["position"] in ([0, 4 * len(received)], [1, 4 * len(received) - 8])
    rows.close()
    deadline = time.monotonic() + 20
    while not set(threading.enumerate()) <= before:
        assert time.monotonic() < deadline, set(threading.enumerate()) - before
        time.sleep(0.01)


@pytest.mark.parametrize("chain", [".batch(4)", ".batch(4).prefetch(2)", ".prefetch(2).batch(4)"])
def test_an_iterator_raises_in_a_forked_child_and_a_new_pass_works(write, run, chain):
    write("ids.tfrecord", id=np.arange(4000))
    code = f"""
        batches = stream("ids.tfrecord"){chain}
        assert len(list(batches)) == 1000
        other = stream("ids.tfrecord"){chain}
        next(iterator := iter(other))
        if not (child := os.fork()):
            signal.alarm(60)
            try:
                list(iterator)
            except ingest.WorkerError as error:
                print("forked" in str(error), len(list(batches)), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """
    assert run(code) == "True 1000"
