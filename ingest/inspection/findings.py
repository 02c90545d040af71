"""Reading a data set, or a sample of it, to say what is in it."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ingest.decode.decoder import Decoder
from ingest.engine.protocol import Engine
from ingest.errors import DataError
from ingest.formats.rows import EncodedRows
from ingest.inspection.columns import Columns, find_columns
from ingest.inspection.profiles import Profile, profile
from ingest.inspection.sampling import estimate_rows, is_small, take_sample
from ingest.inspection.verifying import decoded, shifted
from ingest.progress import Progress
from ingest.sources.files import FileSource
from ingest.sources.inference import infer_from, infer_from_all
from ingest.sources.scan import stored_bytes, sweep_files
from ingest.sources.unsurveyed import Tally

_MOST_FAULTS = 100


@dataclass
class Seen:
    """What some rows hold."""

    rows: int = 0
    profiles: dict[str, Profile] = field(default_factory=dict)
    fault_count: int = 0
    faults: list[DataError] = field(default_factory=list)
    """The first of them."""

    def add(self, later: "Seen", line_shift: int | None = 0) -> None:
        self.rows += later.rows
        for name, each in later.profiles.items():
            self.profiles[name] = self.profiles[name].merged(each) if name in self.profiles else each
        self.fault_count += later.fault_count
        self.faults += [shifted(fault, line_shift) for fault in later.faults[: _MOST_FAULTS - len(self.faults)]]


@dataclass(frozen=True)
class Findings:
    dataset: FileSource
    columns: Columns
    seen: Seen
    compressions: list[str]
    """Of the files that were opened; "none" for plain ones."""
    rows: int
    is_estimate: bool = False
    sample_bytes: int | None = None
    """Uncompressed. None where everything was read."""


def inspect(engine: Engine, dataset: FileSource, patterns: Sequence[str], read_all: bool) -> Findings:
    return (_of_all if read_all or is_small(dataset) else _of_sample)(engine, dataset, patterns)


def _of_all(engine: Engine, dataset: FileSource, patterns: Sequence[str]) -> Findings:
    columns = find_columns(dataset, lambda: infer_from_all(engine, dataset.reader, dataset.files)).chosen(patterns)
    decoder = columns.decoder(stored=True)
    seen, compressions = _nothing(decoder), set()
    with Progress("Inspecting", dataset.stored_bytes) as progress:
        for scanned in sweep_files(engine, dataset.reader, dataset.files, functools.partial(_look, decoder)):
            progress.advance(stored_bytes(dataset.reader, scanned.tallies))
            seen.add(scanned.value or Seen(), scanned.line_shift)
            compressions |= _compressions(scanned.tallies)
    return Findings(dataset, columns, seen, sorted(compressions), seen.rows)


def _of_sample(engine: Engine, dataset: FileSource, patterns: Sequence[str]) -> Findings:
    parts = take_sample(engine, dataset)
    columns = find_columns(dataset, lambda: infer_from(dataset.format, (part.rows for part in parts))).chosen(patterns)
    decoder = columns.decoder(stored=True)
    seen = _nothing(decoder)
    # Together, since each batch costs time for each of its columns.
    for knows_lines in (True, False):
        rows = EncodedRows(dataset.format, [part.piece for part in parts if part.knows_lines == knows_lines])
        seen.add(_look(decoder, None, rows), 0 if knows_lines else None)
    survey = dataset.index.read_survey(dataset.files)
    counted = None if survey is None or survey.is_damaged or seen.fault_count else survey.blocks.total_rows
    total = estimate_rows(dataset, parts) if counted is None else counted
    compressions = _compressions(tally for part in parts for tally in part.tallies)
    size = sum(part.size for part in parts)
    return Findings(dataset, columns, seen, sorted(compressions), total, counted is None, size)


def _look(decoder: Decoder, seen: Seen | None, rows: EncodedRows) -> Seen:
    seen = seen or Seen()
    for batch, faults in decoded(decoder, rows):
        profiles = dict(zip(batch.schema.names, map(profile, batch.columns), strict=True))
        seen.add(Seen(batch.num_rows, profiles, len(faults), faults))
    return seen


def _nothing(decoder: Decoder) -> Seen:
    table = decoder.schema.to_arrow().empty_table()
    return Seen(profiles={name: profile(table[name].combine_chunks()) for name in table.column_names})


def _compressions(tallies: Iterable[Tally]) -> set[str]:
    return {tally.head.compression or "none" for tally in tallies if tally.file.size}
