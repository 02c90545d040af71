"""`survey="lazy"` gives a surveyed stream's rows and states, or an error."""

import contextlib
import itertools
import os
import pickle
import random

import pyarrow.compute as pc
import pytest
from support.counting import bytes_fetched, bytes_read, files_in, needs_io_counts, size_of
from support.records import blobs, example, flipped, framed, ints, numbered, write, write_numbered
from support.streams import column

import ingest

ID = {"id": "int64"}
BLOCK = 1024


@pytest.fixture
def pair(tmp_path, block_bytes):
    """Call it for the files in `data` twice: lazily with an empty index, and surveyed with another."""
    block_bytes(BLOCK)
    numbers = itertools.count()

    def pair(**options):
        options = {"schema": ID, "workers": 2} | options
        lazy = ingest.stream(tmp_path / "data", index=tmp_path / f"index-{next(numbers)}", survey="lazy", **options)
        return lazy, ingest.stream(tmp_path / "data", index=tmp_path / "surveyed", **options)

    return pair


def write_uneven(folder, seed):
    """Files that are empty, tiny or of many blocks, with records from far smaller to far larger than a block."""
    rng, ids = random.Random(seed), itertools.count()
    for number in range(rng.randint(2, 6)):
        sizes = rng.choices([1, 60, 400, 3 * BLOCK], [9, 9, 3, 1], k=rng.choice([0, 1, 9, 40, 90]) if number else 60)
        sizes += [2 * BLOCK] * (rng.random() < 0.4)
        write(folder / f"part-{number}", [example(id=ints(next(ids)), pad=blobs(rng.randbytes(n))) for n in sizes])


def shuffled(rows):
    return rows.shuffle(seed=3, buffer="6KiB")


CHAINS = {
    "alone": lambda rows: shuffled(rows).batch(7),
    "one window": lambda rows: rows.shuffle().batch(7),
    "less than a block": lambda rows: rows.shuffle(buffer="500B").batch(7),
    "lone shard": lambda rows: shuffled(rows).repeat(2).shard().batch(7),
    "take": lambda rows: shuffled(rows).take(40).repeat().shard(1, 3, strided=True).batch(7),
    "repeat and shard": lambda rows: shuffled(rows).repeat().shard(5, 8, strided=True).batch(3),
    "shard and repeat": lambda rows: shuffled(rows).shard(0, 8, strided=True).batch(3).repeat(),
    "keep": lambda rows: shuffled(rows).shard(1, 3, strided=True, remainder="keep").repeat().batch(3),
    "functions": lambda rows: shuffled(rows).map_batches(lambda b: {"id": b["id"] - b["id"][0]}).batch(7),
    "filter": lambda rows: shuffled(rows).filter(pc.field("id") > 9).shard().batch(7),
    "flat_map": lambda rows: shuffled(rows).flat_map(lambda row: [row] * 2).batch(7),
    "concatenate": lambda rows: shuffled(rows).concatenate(rows.shuffle(seed=9)).shard().batch(7),
    "mix": lambda rows: (
        ingest.mix([shuffled(rows).repeat(), rows.shuffle(buffer="9KiB").repeat()]).shard(1, 2, strided=True).batch(9)
    ),
    "named mix": lambda rows: ingest.mix({"a": shuffled(rows).repeat().shard(1, 2, strided=True)}).batch(9),
    "file order": lambda rows: rows.batch(7),
}


def first(stream, steps=40):
    return [batch["id"].to_pylist() for batch in itertools.islice(stream, steps)]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.thorough] * (name not in ("alone", "repeat and shard"))) for name in CHAINS],
)
def test_batches_and_states_are_those_of_a_surveyed_stream(tmp_path, pair, name):
    write_uneven(tmp_path / "data", name)
    chain = CHAINS[name]
    lazy, surveyed = map(chain, pair())
    assert [first(lazy), first(lazy)] == [first(surveyed), first(surveyed)]
    saved = [(first(stream, 25), stream.state_dict()) for stream in map(chain, pair())]
    assert saved[0] == saved[1]
    lazy, surveyed = map(chain, pair())
    lazy.load_state_dict(saved[0][1]), surveyed.load_state_dict(saved[0][1])
    assert first(lazy, 15) == first(surveyed, 15)


@pytest.mark.parametrize(
    "shard",
    [lambda rows, n: rows.repeat().shard(0, n, strided=True), lambda rows, n: rows.shard(0, n, strided=True).repeat()],
)
def test_a_state_loads_on_another_number_of_ranks(tmp_path, pair, shard):
    write_uneven(tmp_path / "data", 0)
    first(saving := shard(shuffled(pair()[0]), 8).batch(2), 2)
    lazy, surveyed = (shard(shuffled(rows), 3).batch(2) for rows in pair())
    lazy.load_state_dict(saving.state_dict()), surveyed.load_state_dict(saving.state_dict())
    assert first(lazy, 80) == first(surveyed, 80)


def test_a_lone_rank_takes_over_from_ranks_with_contiguous_shares(tmp_path, pair):
    write_uneven(tmp_path / "data", 0)
    first(saving := shuffled(pair()[1]).shard(0, 4).batch(2), 3)
    lazy, surveyed = (shuffled(rows).shard().batch(2) for rows in pair())
    lazy.load_state_dict(saving.state_dict()), surveyed.load_state_dict(saving.state_dict())
    assert column(lazy) == column(surveyed)


def test_a_whole_pass_leaves_the_index_that_a_survey_makes(tmp_path, pair, engine):
    write_uneven(tmp_path / "data", 1)
    lazy, surveyed = (shuffled(rows).batch(7) for rows in (pair(engine=engine)[0], pair()[1]))
    with pytest.raises(TypeError, match="ingest index"):
        len(lazy)
    assert column(list(lazy)) == column(surveyed)
    assert len(lazy) == len(surveyed)
    assert {p.name: p.read_bytes() for p in files_in(tmp_path / "index-0")} == {
        p.name: p.read_bytes() for p in files_in(tmp_path / "surveyed")
    }


def test_count_surveys_and_a_stream_can_be_pickled_in_mid_survey(tmp_path, pair):
    write_uneven(tmp_path / "data", 0)
    lazy, surveyed = (shuffled(rows).batch(7) for rows in pair())
    next(iter(lazy))
    assert column(pickle.loads(pickle.dumps(lazy))) == column(surveyed)
    assert shuffled(pair()[0]).batch(7).count() == len(surveyed)


@pytest.mark.parametrize(
    "chain",
    [
        lambda rows: shuffled(rows).shard(0, 2),
        lambda rows: shuffled(rows).repeat().shard(0, 2),
        lambda rows: shuffled(rows).shard(0, 2, strided=True),
        lambda rows: rows.repeat().shard(0, 2, strided=True),
        lambda rows: shuffled(rows.skip(5)),
        lambda rows: ingest.mix([shuffled(rows), rows.shuffle()]),
    ],
)
def test_what_needs_all_counts_is_refused_until_the_index_has_them(tmp_path, pair, cli, chain):
    write_uneven(tmp_path / "data", 0)
    lazy, surveyed = pair()
    with pytest.raises(ingest.UsageError, match="ingest index"):
        first(chain(lazy).batch(2))
    assert files_in(tmp_path / "index-0") == []
    cli("index", tmp_path / "data", "--index", tmp_path / "index-0")
    assert first(chain(lazy).batch(2), 5) == first(chain(surveyed).batch(2), 5)


def test_other_files_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    for path in tmp_path / "a.csv", write_numbered(tmp_path / "few", [3, 3], [None, "gzip"]):
        with pytest.raises(ingest.UsageError, match=r"only plain TFRecord.*ingest index"):
            ingest.stream(path, survey="lazy")
    # Among many files, one that is not looked at beforehand is refused when it is read.
    many = write_numbered(tmp_path / "many", [1] * 130)
    write(many / "part-001", numbered([1]), "gzip")
    with pytest.raises(ingest.UsageError, match=r"part-001 is compressed.*ingest index"):
        list(ingest.stream(many, ID, survey="lazy", on_error="skip").shuffle(buffer="1KiB"))
    with pytest.raises(ingest.UsageError, match='"first" or "lazy"'):
        ingest.stream(many, survey=True)


def write_nested(folder, inner_rows):
    """One of 300 records holds a TFRecord file, whose rows have ids from 1000."""
    records = numbered(range(300), 50)
    records[150] = example(id=ints(150), pad=blobs(framed(numbered(range(1000, 1000 + inner_rows), 50))))
    write(folder / "part-0", records)


def outcome(stream, steps):
    try:
        return first(stream, steps)
    except ingest.DataError as error:
        assert "guessed wrongly" in str(error) and "ingest index" in str(error)
        return None


@pytest.mark.thorough
@pytest.mark.parametrize(("inner_rows", "on_error"), [(9, "raise"), (100, "skip")])
def test_a_tfrecord_inside_a_record_never_passes_for_rows(tmp_path, pair, inner_rows, on_error):
    write_nested(tmp_path / "data", inner_rows)
    errors = 0
    for seed, ranks in itertools.product(range(5), (1, 3)):
        lazy, surveyed = (
            rows.shuffle(seed=seed, buffer="2KiB").repeat().shard(ranks - 1, ranks, strided=True).batch(100)
            for rows in pair(on_error=on_error)
        )
        found = outcome(lazy, 3 // ranks)
        assert found in (None, first(surveyed, 3 // ranks))
        errors += found is None
    # Only a record that is longer than a block can mislead a guess unnoticed.
    assert bool(errors) == (inner_rows == 100)


def test_a_wrong_guess_is_an_error_after_a_resume_too_and_spoils_no_index(tmp_path, pair):
    write_nested(tmp_path / "data", 100)

    def build(index, seed, survey="lazy"):
        rows = ingest.stream(tmp_path / "data", ID, index=tmp_path / index, survey=survey, on_error="skip", workers=1)
        return rows.shuffle(seed=seed, buffer="1KiB").batch(5)

    def saved_after_false_row(seed):
        stream = build(f"seed-{seed}", seed)
        with contextlib.suppress(ingest.DataError):
            return next(((seed, stream.state_dict()) for batch in stream if max(column([batch])) >= 1000), None)

    seed, state = next(filter(None, map(saved_after_false_row, range(20))))
    for index in f"seed-{seed}", f"seed-{seed}", "empty":
        (resumed := build(index, seed)).load_state_dict(state)
        assert outcome(resumed, 999) is None
    assert sorted(column(build(f"seed-{seed}", seed, "first"))) == list(range(300))
    assert sorted(column(build(f"seed-{seed}", seed))) == list(range(300))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: flipped(data, 5000),
        lambda data: flipped(data, data.index(framed(numbered([200], 5))) + 1),
        lambda data: flipped(
            data, next(at for n in range(300) if (at := data.index(framed(numbered([n], 5)))) >= 4096)
        ),
        lambda data: flipped(data, 0),
        lambda data: data[:3000] + bytes(4000) + data[7000:],
        lambda data: data[:-9],
        lambda data: data + bytes(5000),
    ],
    ids=["payload", "header", "first header of a block", "first byte", "zeros", "cut", "padded"],
)
def test_damage_is_skipped_or_raised_as_in_a_surveyed_stream(tmp_path, pair, damage):
    path = write(tmp_path / "data" / "part-1", numbered(range(300), 5))
    write(tmp_path / "data" / "part-0", numbered([300]))
    path.write_bytes(damage(path.read_bytes()))
    for seed in range(2):
        lazy, surveyed = (rows.shuffle(seed=seed, buffer="2KiB") for rows in pair(on_error="skip"))
        assert column(lazy) == column(surveyed)
        assert lazy.stats.skipped == surveyed.stats.skipped != []
    with pytest.raises(ingest.CorruptRecordError):
        list(shuffled(pair()[0]))


@pytest.fixture
def linked(tmp_path, block_bytes):
    """Call it for a folder of that many links to one file of 4 MB. Everything is a 64th of its usual size."""
    block_bytes(16 << 10)
    one = write(tmp_path / "one", numbered(range(4000), 1000))

    def linked(count):
        (folder := tmp_path / f"links-{count}").mkdir()
        for number in range(count):
            os.link(one, folder / f"part-{number:04}")
        return folder

    return linked


WINDOW = 4 << 20


def endless(uri, ranks, **options):
    rows = ingest.stream(uri, ID, survey="lazy", **options).shuffle(buffer=f"{WINDOW}B")
    return rows.repeat().shard(ranks - 1, ranks, strided=True).batch(32)


@needs_io_counts
@pytest.mark.parametrize(("files", "ranks"), [(120, 1), pytest.param(1200, 8, marks=pytest.mark.thorough)])
def test_the_first_batch_reads_about_one_window_of_any_amount_of_data(linked, files, ranks):
    data = linked(files)
    assert size_of(data) > files * 0.9 * WINDOW
    assert WINDOW < bytes_read(lambda: next(iter(endless(data, ranks)))) < 3 * WINDOW


@pytest.mark.slow
def test_the_same_from_s3(linked, s3):
    url = s3.upload(linked(5), "data")
    assert WINDOW < bytes_fetched(s3, lambda: next(iter(endless(url, 8, storage_options=s3.options)))) < 3 * WINDOW


@needs_io_counts
def test_a_resume_does_not_read_again_what_the_index_has_seen(linked):
    data = linked(7)
    first(saving := endless(data, 8), 80)
    (resumed := endless(data, 8)).load_state_dict(saving.state_dict())
    assert bytes_read(lambda: next(iter(resumed))) < 3 * WINDOW


def test_a_long_survey_names_the_ways_round_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("ingest.progress._LINE_EVERY_SECONDS", 0.001)
    ingest.stream(write_numbered(tmp_path / "data", [9] * 200), ID).count()
    said = capsys.readouterr().err
    assert said.count("`ingest index SRC --index URL`") == said.count('survey="lazy"') == 1
