"""Parquet: speed beside the peers, mixing, memory, and what is fetched from S3. Linux only.

    python benchmarks/parquet.py DATA PEERS_PYTHON [--only speed,peers,mixing,large,requests,footers]

The workloads `table` and `documents` are written to DATA, unless they are there, as pyarrow writes by default.
PEERS_PYTHON has what requirements/peers.txt lists. `requests` and `footers` need `weed` on the path.
It fails if two sides deliver different rows.
"""

import argparse
import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SHARDS = 8
ROWS = {"table": 4_000_000, "documents": 256_000}
BATCH_SIZES = {"table": 1024, "documents": 256}
PEER_SECONDS = 15
TARGETS = {("table", "shuffled"): 0.4, ("documents", "shuffled"): 0.8}


def table(rng, rows, first):
    columns = {"label": rng.integers(0, 2, rows)}
    for i in range(13):
        columns[f"dense_{i}"] = pa.array(rng.lognormal(size=rows).astype(np.float32), mask=rng.random(rows) < 0.05)
    return pa.table(columns | {f"id_{i}": rng.integers(0, 10 ** (1 + i % 7), rows) for i in range(26)})


def documents(rng, rows, first):
    """4 kB of text in each row, sorted into 1,024 labels."""
    words = np.array([rng.bytes(1 + n % 5).hex() for n in range(20_000)], dtype=object)
    texts = [" ".join(words[(20_000 ** rng.random(rng.integers(100, 1100))).astype(int)]) for _ in range(rows)]
    ids = np.arange(first, first + rows)
    return pa.table({"id": ids, "label": ids * 1024 // (rows * SHARDS), "text": texts})


def files_of(data, workload):
    paths, rows = [data / workload / f"part-{shard}.parquet" for shard in range(SHARDS)], ROWS[workload] // SHARDS
    for shard, path in enumerate(paths):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(globals()[workload](np.random.default_rng(shard), rows, shard * rows), path)
    return list(map(str, paths))


def epochs_of(side, files, batch_size, scratch):
    """A function that gives one pass's batches."""
    if side == "pyarrow":
        return lambda: map(pq.read_table, files)
    if side == "datasets":
        os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=scratch)
        import datasets

        rows = datasets.IterableDataset.from_parquet(files).shuffle(seed=0, buffer_size=10_000).with_format("arrow")
        return lambda: rows.iter(batch_size)
    if side == "Ray Data":
        # Left to itself, Ray asks cloud metadata and DNS addresses about the machine.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(HOME=scratch, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
        import ray

        ray.init("local", include_dashboard=False, log_to_driver=False)
        return lambda: ray.data.read_parquet(files).iter_batches(batch_size=batch_size, batch_format="pyarrow")
    import ingest

    rows = ingest.stream(files, engine="local", index=scratch)
    return (rows.shuffle() if side == "shuffled" else rows).batch(batch_size).__iter__


def run_side(side, batch_size, seconds, *files):
    """The best of three passes, by time and by CPU time. A peer that is slow has one, which ends after `seconds`."""
    seconds = float(seconds)
    with tempfile.TemporaryDirectory() as scratch:
        epoch, rates, cpu_rates = epochs_of(side, list(files), int(batch_size), scratch), [], []
        for _ in range(1 if seconds else 3):
            batches = iter(epoch()) if seconds else None
            if batches:
                next(batches)  # A peer's start is not counted.
            start, cpu_start, rows = time.perf_counter(), time.process_time(), 0
            for batch in batches or epoch():
                rows += batch.num_rows
                if seconds and time.perf_counter() - start > seconds:
                    break
            rates.append(rows / (time.perf_counter() - start))
            cpu_rates.append(rows / (time.process_time() - cpu_start))
        labels = 0 if seconds else sum(int(batch["label"].to_numpy().sum()) for batch in epoch())
    return {"rate": max(rates), "first": rates[0], "cpu_rate": max(cpu_rates), "rows": rows, "labels": labels}


def run_mixing(*files):
    import ingest

    with tempfile.TemporaryDirectory() as index:
        start, counts, times = time.perf_counter(), [], []
        for batch in ingest.stream(files, engine="local", index=index).shuffle().batch(256):
            times.append(time.perf_counter() - start)
            counts.append(len(np.unique(batch["label"].to_numpy() // 32)))
    return {"values": np.mean(counts), "first": times[0], "peak": peak_mebibytes()}


def run_file_order(path):
    import ingest

    with tempfile.TemporaryDirectory() as index:
        assert sum(map(len, ingest.stream(path, engine="local", index=index).batch(256))) == 3 * ROWS["documents"]
    return peak_mebibytes()


def peak_mebibytes():
    """Unlike `getrusage`, this does not inherit the peak of the process that started this one."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10


def apart(function, *arguments, python=sys.executable):
    command = [python, __file__, "--call", function.__name__, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{function.__name__}{arguments[:1]} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


@functools.cache
def measured(data, workload, side):
    return apart(run_side, side, BATCH_SIZES[workload], 0, *files_of(data, workload))


def speed(data, peers_python):
    print("| Workload | Order | Rows/s | First epoch, of that | pyarrow's | Ratio | Target | By CPU time |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for workload in ROWS:
        theirs = measured(data, workload, "pyarrow")
        for order in ("file order", "shuffled"):
            ours = measured(data, workload, order)
            if (ours["rows"], ours["labels"]) != (theirs["rows"], theirs["labels"]):
                sys.exit(f"{workload}: ingest delivers {ours}, but pyarrow delivers {theirs}")
            rates = f"{ours['rate']:,.0f} | {ours['first'] / ours['rate']:.2f} | {theirs['rate']:,.0f}"
            rates += f" | {ours['rate'] / theirs['rate']:.2f}"
            target, by_cpu = TARGETS.get((workload, order), 0.9), ours["cpu_rate"] / theirs["cpu_rate"]
            print(f"| {workload} | {order} | {rates} | {target} | {by_cpu:.2f} |", flush=True)


def peers(data, peers_python):
    print("| Workload | Peer | Peer's rows/s | ingest's, shuffled | Ratio |\n|---|---|--:|--:|--:|")
    for workload in ROWS:
        ours, arguments = measured(data, workload, "shuffled")["rate"], (BATCH_SIZES[workload], PEER_SECONDS)
        for peer in ("datasets", "Ray Data"):
            theirs = apart(run_side, peer, *arguments, *files_of(data, workload), python=peers_python)["rate"]
            print(f"| {workload} | {peer} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.1f} |", flush=True)


def report_mixing(title, files):
    found = apart(run_mixing, *files)
    print(f"{title}: a batch of 256 holds {found['values']:.1f} of 32 classes,", end=" ")
    print(f"the first comes after {found['first']:.1f} s, and the peak is {found['peak']} MiB", flush=True)


def mixing(data, peers_python):
    report_mixing("documents", files_of(data, "documents"))


def large(data, peers_python):
    """`documents` three times over, as one row group."""
    if not (path := data / "one-row-group.parquet").exists():
        texts = pa.concat_tables(pq.read_table(each, columns=["text"]) for each in files_of(data, "documents"))
        rows = pa.concat_tables([texts] * 3)
        rows = rows.append_column("label", pa.array(np.arange(len(rows)) * 1024 // len(rows)))
        pq.write_table(rows, path, row_group_size=len(rows))
    report_mixing(f"One row group of {pq.read_metadata(path).row_group(0).total_byte_size / 1e9:.1f} GB", [path])
    print(f"In file order, the peak is {apart(run_file_order, path)} MiB")


@contextlib.contextmanager
def on_s3():
    """A folder on a new server, a function that gives the reads and bytes since its last call, and a local folder."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.s3 import Prefix, Proxy, running_server

    with tempfile.TemporaryDirectory() as folder, running_server(Path(folder)) as server, Proxy(server.port) as proxy:

        def cost():
            reads = [each for each in proxy.requests if each.is_read]
            proxy.reset()
            return len(reads), sum(each.bytes_asked for each in reads)

        yield Prefix(server, proxy), cost, folder


def requests(data, peers_python):
    print("| Workload | Written | Read | Requests per GB | Bytes, over the file's |\n|---|---|---|--:|--:|")
    for workload in ROWS:
        with on_s3() as (s3, cost, scratch):
            for cells in costs_of(workload, files_of(data, workload)[0], s3, cost, scratch):
                print(f"| {workload} | {' | '.join(cells)} |", flush=True)


def costs_of(workload, original, s3, cost, scratch):
    """One file with an eighth of the default buffer, which cuts it as the default would cut all eight."""
    import ingest

    paths = {"by pyarrow": original, "with a page index": f"{scratch}/indexed", "by ingest": f"{scratch}/own.parquet"}
    pq.write_table(pq.read_table(original), paths["with a page index"], write_page_index=True)
    ingest.stream(original, index=scratch).to_parquet(paths["by ingest"])
    for number, (written, path) in enumerate(paths.items()):
        s3.put(name := f"{number}.parquet", Path(path).read_bytes())
        rows = ingest.stream(s3.url(name), engine="local", storage_options=s3.options, index=scratch)
        passes = {"shuffled": rows.shuffle(buffer="32MiB")}
        if path == original:
            passes |= {"shuffled, pages known": rows.shuffle(buffer="32MiB"), "file order": rows}
            passes |= {"2 of 40 columns": rows.select("dense_0", "id_5")} if workload == "table" else {}
        for title, stream in passes.items():
            cost()
            assert len(stream.to_table()) == ROWS[workload] // SHARDS  # A loop would read on into the next epoch.
            (count, fetched), size = cost(), os.path.getsize(path)
            yield written, title, f"{count / size * 1e9:,.0f}", f"{fetched / size:.2f}"


def footers(data, peers_python, count=10_000):
    with on_s3() as (s3, cost, scratch), ThreadPoolExecutor(8) as pool:
        pq.write_table(table(np.random.default_rng(0), 30, 0), path := Path(scratch, "small"))
        list(pool.map(lambda number: s3.put(f"many/{number}.parquet", path.read_bytes()), range(count)))
        for title in ("with an empty index", "again"):
            found = apart(run_count, s3.url("many"), json.dumps(s3.options), f"{scratch}/index")
            assert found["rows"] == 30 * count
            reads, fetched = cost()
            print(f"Counting {count:,} files of {path.stat().st_size:,} bytes {title}:", end=" ")
            print(f"{found['seconds']:.1f} s, {reads:,} reads, {fetched:,} bytes", flush=True)


def run_count(url, options, index):
    import ingest

    start = time.perf_counter()
    rows = ingest.stream(url, storage_options=json.loads(options), index=index).count()
    return {"rows": rows, "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
        sys.exit()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("peers_python")
    parser.add_argument("--only", default="speed,peers,mixing,large,requests,footers")
    arguments = parser.parse_args()
    for part in arguments.only.split(","):
        globals()[part](arguments.data, arguments.peers_python)
        print()
