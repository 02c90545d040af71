import threading
import traceback

import numpy as np
import pytest
from support.elements import counted, typed
from support.ray_cluster import embedded_ray, ray_engine  # noqa: F401

import ingest

pytestmark = pytest.mark.usefixtures("ray_engine")


def test_closures_give_on_ray_what_they_give_on_threads(source):
    scale = np.float32(3)

    def build(rows):
        rows = rows.shuffle().filter(lambda row, rng: rng.random() < 0.8)
        rows = rows.map(
            lambda row, rng: (row["score"] * scale, {"t": row["tokens"], "r": rng.random((row["id"] % 2, 2))})
        )
        rows = rows.map_batches(lambda score, more: (score - score.mean(), more))
        return rows.batch(5).map(lambda score, more, rng: (score + rng.random(), more)).prefetch(2).numpy()

    with source(engine="ray", workers=2) as rows:
        batches = list(build(rows))
        plain = list(rows.batch(5).numpy())
    assert list(map(typed, batches)) == list(map(typed, build(source(engine="local"))))
    assert all(score.flags.writeable and more["t"][0].flags.writeable for score, more in batches)
    assert all(array.flags.writeable for batch in plain for array in batch.values())


def test_a_function_may_write_to_its_input_and_its_exception_arrives_whole():
    class Refusal(Exception):
        def __init__(self, row, why):
            super().__init__(f"{row}: {why}")
            self.lock = threading.Lock()

    def picky(row):
        row += 1
        if row[0] == 7:
            raise Refusal(row[0], "too large")
        return row

    received = []
    stream = ingest.from_tensor_slices(np.arange(9)[:, None], engine="ray", workers=1).map(picky)
    with pytest.raises(Refusal, match="7: too large") as caught:
        received.extend(stream.as_numpy_iterator())
    assert np.ravel(received).tolist() == [1, 2, 3, 4, 5, 6]
    assert 'raise Refusal(row[0], "too large")' in "".join(traceback.format_exception(caught.value))


def test_a_function_that_cannot_travel_is_named():
    lock = threading.Lock()
    with pytest.raises(ingest.IngestError, match="pickle"):
        list(counted(1, engine="ray", workers=1).map(lambda n: lock.locked()))
