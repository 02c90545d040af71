"""Plan a shuffled epoch of 10 TB in 100,000 files, from a made-up survey.

python benchmarks/planning.py
"""

import resource
import subprocess
import sys
import time

import numpy as np

from ingest.plan.blocks import BLOCK_BYTES
from ingest.plan.order import plan_epoch
from ingest.plan.shares import Shard, Share
from ingest.sources.survey import Survey


def plan(kind):
    rng = np.random.default_rng(0)
    sizes = rng.integers(50_000_000, 150_000_000, 100_000)
    count = int((-(-sizes // BLOCK_BYTES)).sum())
    rows = rng.integers(1000, 2000, count, np.uint32)
    offsets, is_sequential = np.ones(count, np.int64), np.full(len(sizes), kind == "compressed")
    survey = Survey(BLOCK_BYTES, sizes, offsets, np.empty(0, np.int64), rows, is_sequential, [], False)
    blocks = survey.blocks

    start = time.perf_counter()
    epoch = plan_epoch(survey.blocks, range(blocks.total_rows), 1, 256 << 20)
    epoch.window_at(Share(blocks.total_rows, 0, Shard(500, 1024, False, False))(0)[0])
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    windows = len(epoch.first_position) - 1
    print(f"{sizes.sum() / 1e12:.1f} TB, {kind}: {windows:,} windows, {seconds:.2f} s, peak {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        plan(sys.argv[1])
    else:
        for each in ("plain", "compressed"):
            subprocess.run([sys.executable, __file__, each], check=True)
