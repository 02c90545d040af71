"""What a stream has done so far."""

from dataclasses import dataclass, field

from ingest.errors import printable


@dataclass(frozen=True)
class Skipped:
    """A bad record that `on_error="skip"` left out.

    Attributes:
        file: The path or URL of its file.
        offset: Where it starts, in uncompressed bytes or, in Parquet, in rows.
        reason: What is wrong with it.
        line: Its line, in a CSV or text file.
        feature: The feature or column at fault, if it is a single one.
    """

    file: str
    offset: int
    reason: str
    line: int | None = None
    feature: str | None = None


@dataclass
class Stats:
    """Totals over all epochs of a stream, and of the streams that were chained from it. `print` gives them in words.

    Attributes:
        rows: How many rows the loop has received.
        bytes: How many uncompressed bytes were loaded, with those that were loaded ahead.
        skipped: Each bad record that was left out, once, however many epochs met it.
        retries: How many storage requests and tasks had to be tried again.
        truncated_tokens: How many tokens `pack(overlong="truncate")` has cut off, also in packs not yet delivered.
        wait_seconds: How long the loop has waited for batches. If it is near zero, loading does not slow training.
        stages: The seconds spent in loading, decoding, each function, and assembly (joining, mixing and making
            tensors). Decoding and functions are summed over the workers. Loads overlap, and each moment counts once.
    """

    rows: int = 0
    bytes: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    retries: int = 0
    truncated_tokens: int = 0
    wait_seconds: float = 0.0
    stages: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        stages = dict(self.stages)
        lines = [
            f"{self.rows:,} rows delivered, {self.bytes / 1e6:,.1f} MB loaded, {len(self.skipped):,} records skipped, "
            f"{self.retries:,} retries. The loop waited {self.wait_seconds:.2f} s for batches."
        ]
        if stages:
            slowest = max(stages, key=stages.__getitem__)
            lines += [f"{seconds:10.2f} s  {printable(stage)}" for stage, seconds in stages.items()]
            advice = _ADVICE.get(slowest, _ADVICE.get(slowest.partition("(")[0], _ADVICE_ON_SEQUENTIAL_STEPS))
            lines.append(f"The slowest stage is {printable(slowest)}. If the wait matters, {advice}.")
        return "\n".join(lines)


_ADVICE_ON_FUNCTIONS = 'pass engine="ray", so that it runs in a process on each core, or work on whole columns with '
_ADVICE_ON_SEQUENTIAL_STEPS = "add prefetch() after it, or move part of its work to a map, which runs on the workers"
_ADVICE = {
    "loading": "read from nearer or faster storage; compressed files load in parallel only if there are many of them",
    "decoding": "select fewer columns, give images a size, or add workers",
    "assembly": "use larger batches, and fewer columns",
    "packing": "give the tokens a smaller type, and add the separators to the data",
    "counting": "pass an index that lasts, since the rows are counted only once for it",
    "map": _ADVICE_ON_FUNCTIONS + "map_batches",
    "filter": _ADVICE_ON_FUNCTIONS + "filter_batches or an expression",
    **dict.fromkeys(["map_batches", "filter_batches", "flat_map"], 'add workers, or pass engine="ray" for processes'),
}


class Recorder:
    """Keeps one stream's `Stats`, and passes what it is told on to the streams it was chained from."""

    def __init__(self, *parents: "Recorder") -> None:
        self.stats = Stats()
        self._seen: set[tuple[str, int]] = set()
        self._all: list[Recorder] = [self, *dict.fromkeys(each for parent in parents for each in parent._all)]

    def delivered(self, rows: int, seconds: float) -> None:
        for each in self._all:
            each.stats.rows += rows
            each.stats.wait_seconds += seconds

    def loaded(self, size: int) -> None:
        for each in self._all:
            each.stats.bytes += size

    def spent(self, stage: str, seconds: float) -> None:
        for each in self._all:
            each.stats.stages[stage] = each.stats.stages.get(stage, 0.0) + seconds

    def truncated(self, tokens: int) -> None:
        for each in self._all:
            each.stats.truncated_tokens += tokens

    def retried(self, times: int = 1) -> None:
        for each in self._all:
            each.stats.retries += times

    def has_skipped(self, record: Skipped) -> bool:
        return (record.file, record.offset) in self._seen

    def skipped(self, record: Skipped) -> None:
        for each in self._all:
            if not each.has_skipped(record):
                each._seen.add((record.file, record.offset))
                each.stats.skipped.append(record)
