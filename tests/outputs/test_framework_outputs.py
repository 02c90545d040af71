import contextlib
import io
import itertools
import pickle
import warnings
from unittest import mock

import numpy as np
import pytest
from support.elements import counted, elements, plain
from support.records import blobs, example, ints, write
from support.streams import check_resumes_at_every_step

import ingest

pytestmark = pytest.mark.frameworks


@pytest.fixture(params=["torch", "jax", "paddle"])
def framework(request):
    pytest.importorskip(request.param)
    return request.param


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("device", [None, "cpu"])
def test_tensors_have_the_values_and_nesting_of_the_arrays(source, framework, device):
    def nested(row):
        image = np.full((2, 3), row["id"], np.uint8)
        return {"x": (image, row["tokens"]), "odd": row["id"] % 2 == 1, "wide": np.uint16(60_000), "y": row["score"]}

    def build():
        return source().shuffle().map(nested).padded_batch(8)

    whole = check_resumes_at_every_step(lambda: getattr(build(), framework)(device), plain, epoch=0)
    assert whole == elements(build())
    batch = next(iter(getattr(build(), framework)(device)))
    assert type(batch["y"]).__module__.startswith(framework)
    assert [str(each.dtype).split(".")[-1] for each in (batch["x"][0], batch["odd"], batch["y"])] == [
        "uint8",
        "bool",
        "float32",
    ]
    assert plain(list(getattr(counted(4).batch(2).map(np.sum), framework)())) == [1, 5]


def test_a_column_that_cannot_be_a_tensor_says_what_to_do(tmp_path, source, framework):
    image = pytest.importorskip("PIL.Image")
    image.new("RGB", (3, 2)).save(png := io.BytesIO(), "PNG")
    path = write(tmp_path / "gaps", [example(n=ints(1), image=blobs(png.getvalue())), example()])
    # torch() passes text on, and lists of no type may be of text.
    text = [
        (source().select("name"), "'name': it holds str values.*select"),
        (ingest.from_tensor_slices([[], []]), "empty lists.*padded_batch"),
    ]
    for stream, message in [
        *([] if framework == "torch" else text),
        (source().select("tokens"), "'tokens': .*use padded_batch"),
        (source().skip(2).take(1).select("tokens"), r'Fixed\("int64", \(2,\)\)'),
        (ingest.from_tensor_slices(np.zeros(2, "datetime64[ns]")), "it holds datetime64 values"),
        (ingest.stream(path).select("n"), "'n': it has nulls.*default="),
        (ingest.stream(path, {"image": ingest.Image()}).take(1), "'image': .*size="),
    ]:
        with pytest.raises(ingest.SchemaError, match=message):
            list(getattr(stream.batch(2), framework)())


@pytest.mark.parametrize("device", ["abacus", "xpu", 1.5])
def test_a_wrong_device_is_refused_at_once(framework, device):
    with pytest.raises(ingest.UsageError, match=str(device)):
        getattr(counted(1), framework)(device)


@pytest.mark.parametrize("device", [None, "meta"])
def test_torch_passes_text_and_bytes_on_as_lists(tmp_path, source, torch, device):
    (batch,) = source().take(2).select("name", "id").batch(2).torch(device)
    assert (list(batch), batch["name"], batch["id"].shape) == (["name", "id"], ["row 0", "row 1"], (2,))
    path = write(tmp_path / "words", [example(one=blobs(b"\xff"), many=blobs(b"a", b"b")), example(many=blobs())])
    schema = {"one": ingest.Fixed("bytes", nullable=True), "many": ingest.Ragged("string")}
    batches = ingest.stream(path, schema).batch(1).torch(device)
    assert list(batches) == [{"one": [b"\xff"], "many": [["a", "b"]]}, {"one": [None], "many": [[]]}]
    pairs = counted(2).map(lambda n: (n, np.array(["a", str(n)]))).batch(2).torch(device)
    assert [words for _, words in pairs] == [[["a", "0"], ["a", "1"]]]


def test_a_device_that_this_pytorch_lacks_is_refused_at_once(torch):
    for device in "xla", "hpu", "cuda:99":
        with pytest.raises(ingest.UsageError, match=device):
            counted(1).torch(device)


def test_float64_is_narrowed_for_apples_gpus(torch, monkeypatch):
    # There is no such device here, so the copy to it is left out.
    monkeypatch.setattr(torch, "empty", lambda *_, **__: None)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    (batch,) = ingest.from_tensor_slices({"x": np.float64([0.5]), "n": [2**40]}).batch(1).torch("mps")
    assert (batch["x"].dtype, plain(batch)) == (torch.float32, {"x": [0.5], "n": [2**40]})


def test_a_tensor_that_numpy_cannot_hold_is_named(torch):
    with pytest.raises(ingest.SchemaError, match=r"'x': .*BFloat16"):
        list(counted(1).map(lambda n: {"x": torch.ones(1, dtype=torch.bfloat16)}))


def test_tensors_are_taken_as_arrays(framework):
    (tensor,) = getattr(ingest.from_tensor_slices([[1, 2], [3, 4]]).batch(2), framework)()
    assert elements(ingest.from_tensor_slices({"t": tensor})) == [{"t": [1, 2]}, {"t": [3, 4]}]
    assert elements(counted(2).map(lambda n: (tensor[int(n)], tensor.sum()))) == [([1, 2], 10), ([3, 4], 10)]


def test_jax_takes_a_device_or_a_sharding():
    jax = pytest.importorskip("jax")
    device = jax.devices()[0]
    sharding = jax.sharding.NamedSharding(jax.sharding.Mesh([device], "rows"), jax.sharding.PartitionSpec("rows"))
    ((on_device,), (sharded,)) = counted(2).batch(2).jax(device), counted(2).batch(2).jax(sharding)
    assert (on_device.device, sharded.sharding, plain(sharded)) == (device, sharding, [0, 1])


def test_jax_never_cuts_a_number_short():
    jax = pytest.importorskip("jax")
    stream = ingest.from_tensor_slices({"id": [2**40 + 5]}).batch(1).jax()
    with pytest.raises(ingest.SchemaError, match=r"'id': the value 1099511627781.*jax_enable_x64"):
        list(stream)
    with jax.enable_x64():
        assert plain(list(stream)) == [{"id": [2**40 + 5]}]


def test_torch_shares_memory_and_may_write_to_it(source, torch):
    with warnings.catch_warnings(action="error"):
        first, second, *_ = source().select("id").shuffle().batch(4).torch()
    assert second["id"].data_ptr() == first["id"].data_ptr() + 4 * 8
    assert first["id"].zero_().sum() == 0 < second["id"].sum()


def test_with_a_device_one_batch_is_ahead_but_not_in_the_position(torch):
    drawn = []

    def batches():
        for n in range(3):
            drawn.append(n)
            yield np.zeros(n + 1)
        raise OSError("the end")

    stream = ingest.from_generator(batches, batched=True).torch("meta")
    tensors = iter(stream)
    assert next(tensors).device.type == "meta"
    assert (drawn, stream.state_dict()["position"], stream.stats.rows) == ([0, 1], 1, 1)
    assert [len(next(tensors)), len(next(tensors))] == [2, 3]
    with pytest.raises(OSError, match="the end"):
        next(tensors)


def test_on_a_real_gpu(source, torch):
    if not torch.cuda.is_available():
        with pytest.raises(ingest.UsageError, match="needs CUDA"):
            counted(1).torch("cuda")
        pytest.skip("there is no GPU")
    data = np.random.default_rng(0).integers(1000, size=(64, 1 << 18))
    sums = []
    for batch in ingest.from_tensor_slices(data).batch(4).torch("cuda"):
        torch.cuda._sleep(10**7)  # The kernels lag, so memory that is reused too soon would show.
        sums.append(batch.sum(1))
    assert torch.cat(sums).tolist() == data.sum(1).tolist()
    check_resumes_at_every_step(lambda: source().select("id").shuffle().batch(8).torch("cuda:0"), plain)


def test_the_order_of_the_cuda_calls(torch, monkeypatch):
    """With stand-ins, so it shows the order and not that a GPU accepts them."""
    calls, cuda, empty = [], mock.MagicMock(), torch.empty

    @contextlib.contextmanager
    def on_stream(stream):
        calls.append("side stream")
        yield
        calls.append("back")

    def allocate(size, pin_memory, **options):
        calls.append(f"pin_memory={pin_memory}")
        return empty(size, **options)

    def copy(tensor, device, non_blocking):
        calls.append(f"copy, non_blocking={non_blocking}")
        return tensor.clone()

    cuda.stream, cuda.current_device.return_value = on_stream, 0
    cuda.Stream().record_event.side_effect = ["event 0", "event 1"]
    cuda.current_stream().wait_event = lambda event: calls.append(f"wait for {event}")
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "to", copy)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: calls.append("lend"))
    batches = [
        {"flag": np.arange(3) > n, "image": np.arange(30, dtype=np.uint8).reshape(3, 5, 2), "x": np.arange(3) / 2 + n}
        for n in (0, 1)
    ]
    for batch, expected in zip(
        ingest.from_generator(lambda: batches, batched=True).torch("cuda"), batches, strict=True
    ):
        calls.append("use")
        for name, values in expected.items():
            np.testing.assert_array_equal(batch[name].numpy(), values, strict=True)
        batch["x"] += 1
        assert batch["image"]._version < batch["x"]._version, "autograd must not see a write to the other columns"
    assert calls == [
        *["side stream", "pin_memory=True", "copy, non_blocking=True", "back"] * 2,
        *(call for n in (0, 1) for call in (f"wait for event {n}", "lend", "use")),
    ]


@pytest.mark.parametrize("output", ["torch", "numpy"])
def test_a_data_loader_gives_each_row_once_in_a_new_order(source, torch, output):
    stream = getattr(source().select("id").shuffle().batch(8), output)()
    loader = torch.utils.data.DataLoader(stream, batch_size=None)
    first, second = (torch.cat([batch["id"] for batch in loader]).tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(41))
    assert first != second
    assert (len(loader), stream.current_epoch) == (6, 2)


def test_a_data_loader_that_would_stack_batches_warns(source, torch):
    stream = source().select("id").shuffle().batch(8).torch()
    with pytest.warns(ingest.IngestWarning, match="batch_size=None"):
        assert next(iter(torch.utils.data.DataLoader(stream)))["id"].shape == (1, 8)
    with warnings.catch_warnings(action="error"):
        assert next(iter(torch.utils.data.DataLoader(stream, collate_fn=lambda one: one[0])))["id"].shape == (8,)


def test_a_stateful_data_loader_resumes_at_every_step(source, torch):
    loaders = pytest.importorskip("torchdata.stateful_dataloader")

    def build():
        return loaders.StatefulDataLoader(source().select("id").shuffle().batch(8).torch(), batch_size=None)

    loader, batches, saved = build(), [], []
    for epoch in range(2):
        for batch in loader:
            batches.append(plain(batch))
            saved.append((epoch, len(batches), loader.state_dict()))
        saved.append((epoch + 1, len(batches), loader.state_dict()))
    for epoch, step, state in saved:
        loader = build()
        loader.load_state_dict(state)
        assert [plain(batch) for _ in range(epoch, 2) for batch in loader] == batches[step:]


# A second spawned worker could still be starting when the first one's error ends the loader, and would then crash.
@pytest.mark.parametrize(("start", "workers"), [("fork", 2), ("spawn", 1)])
def test_data_loader_workers_are_refused(source, torch, start, workers):
    stream = source().select("id").shuffle().batch(8).torch()
    next(iter(stream))
    loader = torch.utils.data.DataLoader(stream, batch_size=None, num_workers=workers, multiprocessing_context=start)
    with pytest.raises(ingest.UsageError, match="num_workers=0"):
        list(loader)


def test_data_loader_workers_may_shard_a_stream_themselves(source, torch):
    rows = source().select("id").shuffle()

    class Shares(torch.utils.data.IterableDataset):
        def __iter__(self):
            worker = torch.utils.data.get_worker_info()
            return iter(rows.shard(worker.id, worker.num_workers, remainder="keep").batch(8).torch())

    loader = torch.utils.data.DataLoader(Shares(), batch_size=None, num_workers=2, multiprocessing_context="fork")
    assert sorted(torch.cat([batch["id"] for batch in loader]).tolist()) == list(range(41))


def test_torch_inside_the_epoch_loop_gives_a_new_order(source, torch):
    stream = source().select("id").shuffle().batch(8)
    assert len({str(plain(list(itertools.islice(stream.torch(), 3)))) for _ in range(3)}) == 3
    assert plain(list(pickle.loads(pickle.dumps(stream.torch())))) == elements(stream)


@pytest.fixture
def distributed(torch, tmp_path, loopback_gloo):
    torch.distributed.init_process_group("gloo", init_method=(tmp_path / "ranks").as_uri(), rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def test_a_stream_with_no_shard_warns_once_under_torch_distributed(source, distributed):
    rows = source().select("id")
    with pytest.warns(ingest.IngestWarning, match="no shard") as caught:
        list(source().shard(0, 1).batch(2))
        for epoch in range(2):
            list(rows.batch(8).torch())
            list(rows.epoch(epoch))
    assert [each.filename for each in caught] == [__file__]


def test_a_stream_is_stateful_for_distributed_checkpoints(source, distributed, tmp_path):
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint.stateful import Stateful

    def build():
        return source().select("id").shuffle().repeat(2).shard(1, 2).batch(4).torch()

    saving, loading = build(), build()
    assert isinstance(saving, Stateful)
    batches = saving.epoch(3)
    list(itertools.islice(batches, 2))
    checkpoint.save({"data": saving}, checkpoint_id=tmp_path / "saved")
    checkpoint.load({"data": loading}, checkpoint_id=tmp_path / "saved")
    assert loading.current_epoch == 3
    assert plain(list(loading)) == plain(list(batches))


def test_duckdb_reads_a_stream(source):
    duckdb = pytest.importorskip("duckdb")
    rows = source().shuffle()  # noqa: F841
    mapped = source().map(lambda row: {"half": row["id"] / 2, "pair": np.ones(2)})  # noqa: F841
    assert duckdb.sql("select sum(id), sum(len(tokens)), max(name) from rows").fetchall() == [(820, 80, "row 9")]
    assert duckdb.sql("select count(*) from rows a join rows b using (id)").fetchall() == [(41,)]
    assert duckdb.sql("select sum(half), sum(pair[2]) from mapped").fetchall() == [(410, 41)]
    assert len(duckdb.from_arrow(source().repeat()).limit(3).fetchall()) == 3


def test_polars_reads_a_stream(source):
    polars = pytest.importorskip("polars")
    assert polars.DataFrame(source().batch(7)).to_dicts() == elements(source())
    assert polars.DataFrame(source().map(lambda row: {"n": len(row["tokens"])}))["n"].sum() == 80
