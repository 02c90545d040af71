"""What the ranks of test_process_groups.py run."""

import os
import warnings

import numpy as np
import pytest
import torch
from support import training
from support.ranks import start_gloo, start_jax

import ingest


def ids(stream):
    return [batch["id"].tolist() for batch in stream]


def joining_late(rank, count, folder, data, variables):
    os.environ.update(variables)
    stream, uneven = training.batches(data).torch(), training.batches(data, "no len").torch()
    with warnings.catch_warnings(record=True, action="always") as caught:
        lengths = [len(stream)]
        start_gloo(rank, count, folder)
        lengths.append(len(stream))
        batches = ids(stream) + ids(stream)
        next(iter(uneven))
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
    return lengths, batches, uneven.state_dict()["rank"], [str(each.message) for each in caught]


def mean_of_squares(rows):
    total, steps = torch.zeros(2, dtype=torch.float64), 0
    for batch in ingest.from_tensor_slices({"n": np.arange(rows)}).shard(remainder="pad").batch(25).torch():
        real = batch["n"][~batch["is_padding"]]
        sums = torch.tensor([real.square().sum(), len(real)], dtype=torch.float64)
        torch.distributed.all_reduce(sums)
        total, steps = total + sums, steps + 1
    return (total[0] / total[1]).item(), steps


def global_arrays(rank, count, folder, data):
    import jax
    from jax.experimental.multihost_utils import process_allgather

    rows = training.shuffled(data)
    sharded = rows.shard()
    start_jax(rank, count, folder)
    mesh = jax.sharding.Mesh(jax.devices(), "rows")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    replicated = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())

    def whole(batches):
        return [process_allgather(batch["id"], tiled=True).tolist() for batch in batches]

    stream, resumed = sharded.batch(8).jax(sharding), sharded.batch(8).jax(sharding)
    batches = iter(stream)
    first = next(batches)
    assert (first["x"].shape, first["x"].sharding) == ((16, 1), sharding)
    resumed.load_state_dict(stream.state_dict())
    for wrong, message in [
        (sharded.batch(8).jax(replicated), "must divide the first dimension"),
        (sharded.batch(7).jax(sharding), "drop_remainder"),
        (rows.shard(remainder="keep").batch(8).jax(sharding), "same size"),
    ]:
        with pytest.raises(ingest.UsageError, match=message):
            list(wrong)
    with pytest.warns(ingest.IngestWarning, match="JAX is running and this stream has no shard"):
        alike = whole(rows.batch(8).jax(sharding))
    return whole([first, *batches]), whole(resumed), alike
