"""An endless stream never hangs, and never ends on one rank alone."""

import itertools

import numpy as np
import pytest
from support.records import flipped, framed, numbered

import ingest


def ids(count=100):
    return ingest.from_tensor_slices({"id": np.arange(count)}, workers=2)


def never(element):
    return False


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_rank_goes_on_after_a_pass_with_no_match(batch_first):
    def steps(rank):
        rows = ids(20).shuffle(seed=1).shard(rank, 2).repeat()
        if batch_first:
            return rows.batch(5).filter(lambda batch: batch["id"].min() < 1).take(30).count()
        return rows.filter(lambda row: row["id"] < 1).batch(2).take(30).count()

    assert [steps(0), steps(1)] == [30, 30]


@pytest.mark.parametrize(
    "chain",
    [
        lambda: ids(4).repeat().filter(never),
        lambda: ids(4).repeat().shard(0, 2).filter(never).batch(4),
        lambda: ids(4).shard(0, 2, remainder="keep").batch(4).filter(never).repeat(),
        lambda: ids().repeat().batch(4).filter(never),
        lambda: ingest.mix([ids(4).repeat(), ids(4).repeat()]).filter(never).batch(4),
        lambda: ingest.from_generator(lambda: range(4)).repeat().filter(never).batch(2),
    ],
)
def test_a_filter_that_keeps_nothing_is_an_error(chain):
    with pytest.raises(ingest.DataError, match="gave no row"):
        next(iter(chain()))


def test_skipping_every_record_is_an_error(tmp_path):
    (tmp_path / "bad").write_bytes(flipped(framed(numbered([1])), 14))
    rows = ingest.stream(tmp_path / "bad", {"id": "int64"}, on_error="skip").repeat().shard(0, 1, remainder="keep")
    with pytest.raises(ingest.DataError, match="gave no row"):
        next(iter(rows.batch(2)))


def test_one_match_in_a_long_pass_is_enough():
    rows = ids(3000).shuffle().repeat().batch(2).filter(lambda batch: batch["id"].min() == 0)
    assert len(list(itertools.islice(rows, 2))) == 2


def test_a_rank_with_no_rows_to_repeat_gives_a_warning():
    rows = ingest.from_tensor_slices([1, 2]).shard(2, 3, remainder="keep").repeat()
    with pytest.warns(ingest.IngestWarning, match="repeat before shard"):
        assert list(rows) == []
