"""Making a data set's survey, from the index where it can and on the workers where it must."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from ingest import advice, storage
from ingest.engine.protocol import Engine, EngineFactory
from ingest.errors import printable
from ingest.formats.tfrecord.framing import TFRecord
from ingest.progress import Progress, readable_size
from ingest.sources.extents import Tally
from ingest.sources.index import Index
from ingest.sources.inference import Evidence
from ingest.sources.kept import sweep_and_keep
from ingest.sources.reader import Reader
from ingest.sources.scan import Scanned, stored_bytes, sweep_files
from ingest.sources.survey import Survey

_log = logging.getLogger("ingest")

_MUCH_REMOTE_DATA = 1 << 30
_INDEX_REQUESTS = 32
_MANY_FILES, _TINY_FILE = 512, 64 << 10
# Files that compress better than the average may keep more than their share, until the sum is known.
_LEEWAY = 1.5
_SEEK_POINTS_IN_SMALL_DATA, _LEAST_SEEK_SPACING, _MOST_SEEK_SPACING = 24, 512 << 10, 16 << 20


@dataclass
class Surveyor:
    """One survey of some files, and what else its read is used for."""

    reader: Reader
    files: Sequence[storage.File]
    index: Index
    evidence: Evidence | None = None
    """If given, it is shown all rows in order, so even the files that the index knows are read."""
    most_kept: int = 0
    """The rows stay in the workers' memory if all the files, inflated, have no more bytes than this."""
    is_asked_for: bool = False
    """Whether the user wanted just this, and so needs no advice on avoiding it."""
    kept: list[Scanned] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._distinct = list(dict.fromkeys(self.files))
        self._done: dict[storage.File, Survey] = {}

    def run(self, engine: EngineFactory, begin: float) -> Survey:
        """Processes that share the index share the work, if each has another `begin`, from 0 to 1."""
        files, index = self._distinct, self.index
        # Each request to a remote index takes a round trip, so those run beside the survey.
        with ThreadPoolExecutor(_INDEX_REQUESTS, "ingest-index") as pool:
            each = map if index.is_local else pool.map
            if self.evidence is None:
                first = int(begin * len(files))
                files = list(self._not_in_index(files[first:] + files[:first], each))
            hint = "" if self.is_asked_for else self._hint
            if (size := sum(file.size for file in files if not file.store.is_local)) >= _MUCH_REMOTE_DATA:
                _log.warning("Reading %s of remote data to find its rows. %s", readable_size(size), hint)
                hint = ""
            with Progress("Surveying", sum(file.size for file in files), hint) as progress:
                # Another process may have reached a file in the meantime.
                missing = files if self.evidence else self._not_in_index(files, each, progress)
                for file, found, seek_points in self._surveys(engine(), missing, progress) if files else ():
                    self._done[file] = found
                    if index.is_local:
                        self._write_entries(file, seek_points)
                    else:
                        pool.submit(self._write_entries, file, seek_points)
        whole = Survey.join([self._done[file] for file in self.files])
        if len(self.files) > 1:
            index.write_survey(self.files, whole)
        if whole.file_bytes.sum() > self.most_kept:
            self.kept = []
        return whole

    @property
    def _hint(self) -> str:
        ahead = "run `ingest index SRC --index URL` beforehand and pass the same " + advice.argument(index="URL")
        lazy = (
            ", or, if the files are not compressed, pass " + advice.argument(survey="lazy")
            if isinstance(self.reader.format, TFRecord)
            else ""
        )
        return (
            f"The survey is done once, and kept in {printable(self.index.url)}. To start at once, " + ahead + lazy + "."
        )

    def _not_in_index(
        self,
        files: Sequence[storage.File],
        each: Callable[..., Iterable[Survey | None]],
        progress: Progress | None = None,
    ) -> Iterator[storage.File]:
        step = max(len(files), 1) if progress is None else 1 if self.index.is_local else _INDEX_REQUESTS
        for some in (files[start : start + step] for start in range(0, len(files), step)):
            for file, found in zip(some, each(self._read_entry, some), strict=True):
                if found is None:
                    yield file
                    continue
                self._done[file] = found
                if progress is not None:
                    progress.advance(file.size)

    def _surveys(
        self, engine: Engine, files: Iterable[storage.File], progress: Progress
    ) -> Iterator[tuple[storage.File, Survey, bytes]]:
        """Each file with its survey and its seek points."""
        fold, stored = self.evidence.fold if self.evidence else None, sum(file.size for file in self.files)
        spacing = min(max(stored // _SEEK_POINTS_IN_SMALL_DATA, _LEAST_SEEK_SPACING), _MOST_SEEK_SPACING)
        reader = replace(self.reader, seek_spacing=spacing)
        if 0 < stored <= self.most_kept:
            scans = sweep_files(engine, reader, files, fold, _LEEWAY * self.most_kept / stored, task=sweep_and_keep)
        else:
            scans = sweep_files(engine, reader, files, fold)
        tallies: list[Tally] = []
        for scanned in scans:
            progress.advance(stored_bytes(self.reader, scanned.tallies))
            if self.evidence is not None:
                self.evidence.add(scanned.value)
            if scanned.job.result().is_kept:
                self.kept.append(scanned)
            for tally in scanned.tallies:
                tallies.append(tally)
                if tally.is_last:
                    yield tally.file, Survey.of_file(reader, tallies), tally.seek_points
                    tallies = []

    def _read_entry(self, file: storage.File) -> Survey | None:
        return self.index.read_survey([file]) if _has_entry(file, len(self._distinct)) else None

    def _write_entries(self, file: storage.File, seek_points: bytes) -> None:
        if seek_points:
            self.index.seek_points(file).write(seek_points)
        if _has_entry(file, len(self._distinct)):
            self.index.write_survey([file], self._done[file])


def _has_entry(file: storage.File, files: int) -> bool:
    """Among very many tiny local files, surveying one again is quicker than an entry of its own."""
    return files < _MANY_FILES or file.size >= _TINY_FILE or not file.store.is_local


def write_surveys(index: Index, files: Sequence[storage.File], survey_of: Callable[[range], Survey]) -> None:
    """Write the entries that a `Surveyor` would have. `survey_of` takes the numbers of some files."""
    index.write_survey(files, survey_of(range(len(files))))
    count = len(set(files))

    def write(number: int) -> None:
        if len(files) > 1 and _has_entry(files[number], count):
            index.write_survey([files[number]], survey_of(range(number, number + 1)))

    with ThreadPoolExecutor(_INDEX_REQUESTS, "ingest-index") as pool:
        list((map if index.is_local else pool.map)(write, range(len(files))))
