"""What `pack` gives, against the reference implementation and by hand."""

import random

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.documents import Documents, real_tokens, run_in_stages
from support.order_reference import best_fit_packs, concatenated_packs
from support.records import blobs, example, ints, write
from support.streams import check_resumes_at_every_step, rows

import ingest


def of(*lists, **columns):
    columns = columns or {"tokens": lists}
    return ingest.from_generator(
        lambda: [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )


def token_lists(stream):
    return [row["tokens"] for row in rows(stream)]


def test_golden_packs():
    lists = [1, 2, 3], [], [4], [5, 6, 7, 8, 9], [10, 11]
    assert rows(of(*lists).pack(6, separator=0)) == [
        {"tokens": [1, 2, 3, 0, 4, 0], "segment_ids": [1, 1, 1, 1, 2, 2], "positions": [0, 1, 2, 3, 0, 1]},
        {"tokens": [5, 6, 7, 8, 9, 0], "segment_ids": [1, 1, 1, 1, 1, 1], "positions": [0, 1, 2, 3, 4, 5]},
        {"tokens": [10, 11, 0, 0, 0, 0], "segment_ids": [1, 1, 1, 0, 0, 0], "positions": [0, 1, 2, 0, 0, 0]},
    ]
    assert token_lists(of(*lists).pack(4, drop_remainder=True)) == [[1, 2, 3, 4], [5, 6, 7, 8]]
    assert rows(of(*lists).pack(6, method="best_fit", padding=-1)) == [
        {"tokens": [1, 2, 3, 10, 11, -1], "segment_ids": [1, 1, 1, 2, 2, 0], "positions": [0, 1, 2, 0, 1, 0]},
        {"tokens": [4, 5, 6, 7, 8, 9], "segment_ids": [1, 2, 2, 2, 2, 2], "positions": [0, 0, 1, 2, 3, 4]},
    ]


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
@pytest.mark.thorough
def test_concatenating_gives_the_packs_of_the_reference(tmp_path, block_bytes, format):
    block_bytes(256)
    documents, draw = Documents(tmp_path / "data", format=format), random.Random(2)
    steps = [
        lambda s: s,
        lambda s: s.skip(7).take(50),
        lambda s: s.filter(pc.field("id") > 30),
        lambda s: s.filter(pc.list_value_length(pc.field("tokens")) < 2),
    ]
    for _ in range(30):
        stream = draw.choice(steps)(documents())
        stream = stream.shuffle(seed=draw.randrange(9), buffer="700B") if draw.random() < 0.7 else stream
        stream = draw.choice([stream, stream, stream.repeat(2), stream.concatenate(documents().take(9))]).select(
            "tokens"
        )
        options = {
            "separator": draw.choice([None, 0, 7]),
            "padding": draw.choice([0, -1]),
            "drop_remainder": draw.random() < 0.3,
        }
        length = draw.choice([1, 5, 16, 200, 5000])
        expected = concatenated_packs(token_lists(stream.epoch(1)), length, **options)
        counted = stream.pack(length, **options)
        assert rows(counted.epoch(1)) == rows(stream.map(dict).pack(length, **options).epoch(1)) == expected
        assert len(counted.batch(1)) == len(expected)
        strided = draw.random() < 0.5
        shares = [rows(counted.shard(rank, 3, remainder="keep", strided=strided).epoch(1)) for rank in range(3)]
        assert shares == [expected[rank::3] for rank in range(3)] if strided else sum(shares, []) == expected  # noqa: RUF017


@pytest.mark.parametrize(
    "options", [{}, {"overlong": "split", "separator": 7}, {"overlong": "truncate", "separator": 7}]
)
def test_best_fit_gives_the_packs_of_the_reference(documents, small_groups, options):
    stream, length = documents.shuffled().select("tokens"), 9 if options else 15
    lists = token_lists(stream.epoch(0))
    packs = stream.pack(length, method="best_fit", **options)
    assert rows(packs) == best_fit_packs(lists, length, **options, **small_groups)
    lost = sum(max(len(row) - 8, 0) for row in lists) * (options.get("overlong") == "truncate")
    assert packs.stats.truncated_tokens == lost


def test_best_fit_fills_its_packs_and_mixes_long_and_short_rows():
    sizes = np.random.default_rng(0).integers(1, 200, 9000)
    rows_ = ingest.from_tensor_slices(sizes).map(lambda size: {"tokens": np.ones(size, np.int8)})
    packs = np.concatenate([batch["segment_ids"] for batch in rows_.pack(256, method="best_fit").numpy()])
    assert np.count_nonzero(packs) == sizes.sum() > 0.98 * packs.size
    assert abs(np.corrcoef(np.arange(1000), packs.max(axis=1)[:1000])[0, 1]) < 0.1


@pytest.mark.parametrize(
    "chain",
    [
        "pack(40, separator=7).batch(2)",
        "pack(9).repeat(2).shard(1, 3).batch(8)",
        "repeat().pack(30).shard(1, 2).map(noisy).batch(2).take(8)",
        "pack(30).map(noisy).shard(1, 2).batch(2)",
        "map(dict).pack(5).batch(9)",
        "map(dict).pack(50).map(noisy).batch(1)",
        "pack(20, method='best_fit').batch(3)",
        "pack(5, method='best_fit', overlong='split').batch(11)",
    ],
)
def test_it_resumes_at_every_step_on_any_workers(documents, small_groups, chain, engine):
    def noisy(pack, rng):
        return pack | {"noise": rng.random()}

    def build(**options):
        return eval(f"s.{chain}", {"s": documents.shuffled(**options).select("tokens"), "noisy": noisy})

    expected = (
        check_resumes_at_every_step(build) if engine == "local" else [each.to_pylist() for each in build().epoch(1)]
    )
    assert [batch.to_pylist() for batch in build(engine=engine, workers=1).epoch(1)] == expected


def test_counted_packs_go_on_exactly_on_other_ranks(documents):
    def build(rank, world_size):
        return documents.shuffled().select("tokens").pack(5).shard(rank, world_size, remainder="keep").batch(2)

    assert sorted(real_tokens(run_in_stages(build, [(3, 4), (2, 5), (5, None)]))) == documents.tokens


def test_a_late_resume_reads_about_one_window(tmp_path, block_bytes):
    block_bytes(1024)
    documents = Documents(tmp_path / "data", count=4000)

    def build():
        return documents().shuffle(buffer="8KiB").select("tokens").pack(64).batch(2)

    batches = iter(stream := build())
    for _ in range(len(stream) - 20):
        next(batches)
    (resumed := build()).load_state_dict(stream.state_dict())
    assert next(iter(resumed)) == next(batches)
    assert resumed.stats.bytes < 4 * 8192 < stream.stats.bytes / 8


def test_columns_are_packed_together():
    stream = of(tokens=[[1, 2, 3], [4]], mask=[[False, True, True], [True]], words=[["a", "b", "c"], ["d"]])
    (pack,) = stream.pack(7, separator={"tokens": 9, "mask": True, "words": "."}, padding={"tokens": -1}).numpy()
    assert {name: each[0].tolist() for name, each in pack.items()} == {
        "tokens": [1, 2, 3, 9, 4, 9, -1],
        "mask": [False, True, True, True, True, True, False],
        "words": ["a", "b", "c", ".", "d", ".", ""],
        "segment_ids": [1, 1, 1, 1, 2, 2, 0],
        "positions": [0, 1, 2, 3, 0, 1, 0],
    }
    assert pack["segment_ids"].dtype == pack["positions"].dtype == np.int32
    assert all(each.flags.writeable for each in pack.values())


def test_each_column_may_have_its_own_length():
    stream = of(inputs=[[1, 2, 3], [4], [5], []], targets=[[6], [7, 8], [], [9]])
    first, second = rows(stream.pack({"inputs": 4, "targets": 2}, method="best_fit"))
    assert first == {
        "inputs": [1, 2, 3, 5],
        "targets": [6, 9],
        "inputs_segment_ids": [1, 1, 1, 2],
        "inputs_positions": [0, 1, 2, 0],
        "targets_segment_ids": [1, 3],
        "targets_positions": [0, 0],
    }
    assert (second["inputs"], second["targets"], second["targets_segment_ids"]) == ([4, 0, 0, 0], [7, 8], [1, 1])


def test_absent_lists_and_skipped_records_give_no_segment(tmp_path):
    records = [example(tokens=ints(1, 2)), example(), example(tokens=ints(3)), example(tokens=blobs(b"bad"))]
    source, schema = write(tmp_path / "rows", records), {"tokens": ingest.Ragged("int64")}
    packs = ingest.stream(source, schema, on_error="skip").pack(5, separator=0)
    assert rows(packs) == [{"tokens": [1, 2, 0, 3, 0], "segment_ids": [1, 1, 1, 2, 2], "positions": [0, 1, 2, 0, 1]}]
    assert len(packs.stats.skipped) == 1
    assert packs.to_table().schema == packs.schema.to_arrow()
    with pytest.raises(ingest.DataError, match="tokens"):
        list(ingest.stream(source, schema).pack(5))


@pytest.mark.parametrize(
    "chain", ["pack(4).repeat()", "repeat().pack(4)", "repeat().map(dict).pack(4, method='best_fit')"]
)
def test_an_endless_stream_with_no_tokens_raises(tmp_path, chain):
    stream = ingest.stream(write(tmp_path / "rows", [example(tokens=ints())] * 3), {"tokens": ingest.Ragged("int64")})
    with pytest.raises(ingest.DataError, match="endless"):
        next(iter(eval(f"stream.{chain}", {"stream": stream})))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.pack(8), "'id'.*list of tokens.*select"),
        (lambda s: s.select("tokens").pack(8, method="best_fit"), 'more than the 8 of a pack; pass overlong="split"'),
        (lambda s: s.select("tokens").pack(8, separator=2**40), "does not fit int32"),
        (lambda s: s.select("tokens").pack(8, padding={"token": 1}), "names 'token'"),
        (lambda s: s.select("tokens").pack({"tokens": 8}), "best_fit"),
        (lambda s: s.select("tokens").batch(2).pack(8), "before batch"),
        (lambda s: s.select("tokens").pack(8).shuffle(), "call it earlier"),
        (lambda s: s.select("tokens").shard(0, 2).pack(8), "different numbers of steps"),
        (lambda s: s.select("tokens").map(dict).pack(8).shard(0, 2), "different numbers of steps"),
        (lambda s: of(a=[[1, 2]], b=[[1]]).pack(8), "'a' has 2 values and 'b' has 1"),
        (lambda s: of(positions=[[1]]).pack(8), "adds a column of this name"),
    ],
)
def test_mistakes_are_named(documents, call, message):
    with pytest.raises(ingest.IngestError, match=message):
        list(call(documents()))


@pytest.mark.parametrize("method", ["concatenate", "best_fit"])
def test_an_empty_array_does_not_make_floats_of_the_tokens(method):
    rows = ingest.from_tensor_slices({"n": [2, 0, 3, 0, 1]}).map(lambda row: {"tokens": np.array([7] * row["n"])})
    (batch,) = rows.pack(6, method=method).batch(2).numpy()
    assert batch["tokens"].dtype == np.int64 and batch["tokens"].tolist() == [[7] * 6]


@pytest.mark.parametrize("what", ["separator", "padding"])
def test_a_token_s_id_in_a_mask_is_a_warning(what):
    tokenized = of(input_ids=[[5, 6]], attention_mask=[[1, 1]])
    with pytest.warns(ingest.IngestWarning, match=f"{what} 99 is put into 'attention_mask'"):
        assert tokenized.pack(3, **{what: 99}).get_single_element()["attention_mask"].tolist() == [1, 1, 99]
    packed = tokenized.pack(3, **{what: {"input_ids": 99, "attention_mask": 0}}).batch(1).get_single_element()
    assert (packed["input_ids"].tolist(), packed["attention_mask"].tolist()) == ([[5, 6, 99]], [[1, 1, 0]])


def test_an_empty_document_does_not_make_floats_of_stored_tokens(tmp_path):
    documents = [[], [1, 2], [], [2**60 + 1]]
    ingest.from_tensor_slices([0, 1, 2, 3]).map(lambda n: {"tokens": np.array(documents[n])}).to_parquet(tmp_path / "t")
    assert pq.read_table(tmp_path / "t")["tokens"].to_pylist() == documents
