"""Reading a source, or a sample of it, to say what is in it."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ingest.bad_row import BadRow
from ingest.decode.decoder import Decoder
from ingest.decode.in_steps import decode_in_steps
from ingest.engine.protocol import Engine
from ingest.formats.rows import EncodedRows, Rows
from ingest.inspection.columns import Columns, find_columns
from ingest.inspection.profiles import Profile, profile
from ingest.inspection.sample import estimate_rows, is_small, take_sample
from ingest.progress import Progress
from ingest.sources.extents import Tally
from ingest.sources.files import FileSource
from ingest.sources.inference import infer_from, infer_from_all
from ingest.sources.parquet.source import ParquetSource
from ingest.sources.records import RecordSource
from ingest.sources.scan import stored_bytes, sweep_files

_MAX_FAULTS = 100


@dataclass
class Summary:
    """The counts, profiles and faults of the rows that were read."""

    rows: int = 0
    profiles: dict[str, Profile] = field(default_factory=dict)
    fault_count: int = 0
    faults: list[BadRow] = field(default_factory=list)
    """Only the first hundred are kept."""

    def add(self, later: "Summary", line_shift: int | None = 0) -> None:
        self.rows += later.rows
        for name, each in later.profiles.items():
            self.profiles[name] = self.profiles[name].merged(each) if name in self.profiles else each
        self.fault_count += later.fault_count
        self.faults += [row.with_lines_before(line_shift) for row in later.faults[: _MAX_FAULTS - len(self.faults)]]


@dataclass(frozen=True)
class Findings:
    source: FileSource
    columns: Columns
    summary: Summary
    compressions: list[str]
    """Those of the files that were opened, with "none" for plain files."""
    rows: int
    is_estimate: bool = False
    sample_bytes: int | None = None
    """The uncompressed size of the sample, or None if everything was read."""


def inspect(engine: Engine, source: FileSource, patterns: Sequence[str], read_all: bool) -> Findings:
    if isinstance(source, ParquetSource) and not source.catalog.schemas:
        source.check_footers()  # Without a single footer, there is nothing to say but why.
    if read_all or is_small(source):
        return _of_all(engine, source, patterns)
    if isinstance(source, ParquetSource):
        return _of_parquet_sample(source, patterns)
    assert isinstance(source, RecordSource)
    return _of_sample(engine, source, patterns)


def _of_all(engine: Engine, source: FileSource, patterns: Sequence[str]) -> Findings:
    columns = find_columns(source, lambda each: infer_from_all(engine, each.reader, each.files)).chosen(patterns)
    decoder = columns.decoder(stored=True)
    summary, compressions = _empty_summary(decoder), set()
    with Progress("Inspecting", source.stored_bytes) as progress:
        for scanned in sweep_files(engine, source.reader, source.files, functools.partial(_summarise, decoder)):
            progress.advance(stored_bytes(source.reader, scanned.tallies))
            summary.add(scanned.value or Summary(), scanned.line_shift)
            compressions |= _compressions(scanned.tallies)
    return Findings(source, columns, summary, sorted(compressions), summary.rows)


def _of_sample(engine: Engine, source: RecordSource, patterns: Sequence[str]) -> Findings:
    parts = take_sample(engine, source)
    columns = find_columns(source, lambda _: infer_from(source.format, (part.rows for part in parts))).chosen(patterns)
    decoder = columns.decoder(stored=True)
    summary = _empty_summary(decoder)
    # The parts are decoded together, since each batch costs time for each of its columns.
    for knows_lines in (True, False):
        rows = EncodedRows(source.format, [part.piece for part in parts if part.knows_lines == knows_lines])
        summary.add(_summarise(decoder, None, rows), 0 if knows_lines else None)
    survey = source.index.read_survey(source.files)
    indexed_rows = None if survey is None or survey.is_damaged or summary.fault_count else survey.blocks.total_rows
    total = estimate_rows(source, parts) if indexed_rows is None else indexed_rows
    compressions = _compressions(tally for part in parts for tally in part.tallies)
    size = sum(part.size for part in parts)
    return Findings(source, columns, summary, sorted(compressions), total, indexed_rows is None, size)


def _of_parquet_sample(source: ParquetSource, patterns: Sequence[str]) -> Findings:
    columns = Columns(source, source.format, source.known_schema).chosen(patterns)
    decoder = columns.decoder(stored=True)
    summary, size, tallies = _empty_summary(decoder), 0, list[Tally]()
    for rows, found in source.sample():
        summary.add(_summarise(decoder, None, rows))
        size, tallies = size + int(rows.mean_bytes * len(rows)), tallies + found
    rows_in_footers = source.known_blocks.total_rows - len(source.catalog.damage)
    return Findings(source, columns, summary, sorted(_compressions(tallies)), rows_in_footers, False, size)


def _summarise(decoder: Decoder, summary: Summary | None, rows: Rows) -> Summary:
    summary = summary or Summary()
    for batch, faults in decode_in_steps(decoder, rows):
        profiles = dict(zip(batch.schema.names, map(profile, batch.columns), strict=True))
        summary.add(Summary(batch.num_rows, profiles, len(faults), list(faults.values())))
    return summary


def _empty_summary(decoder: Decoder) -> Summary:
    table = decoder.schema.to_arrow().empty_table()
    return Summary(profiles={name: profile(table[name].combine_chunks()) for name in table.column_names})


def _compressions(tallies: Iterable[Tally]) -> set[str]:
    return {tally.head.compression or "none" for tally in tallies if tally.file.size}
