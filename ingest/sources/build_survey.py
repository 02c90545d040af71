"""Making a data set's survey, from the index where it can and on the workers where it must."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from ingest import advice, storage
from ingest.engine.protocol import Engine
from ingest.progress import Progress, readable_size
from ingest.sources.extents import Tally
from ingest.sources.index import Index
from ingest.sources.reader import Reader
from ingest.sources.scan import stored_bytes, sweep_files
from ingest.sources.survey import Survey

_log = logging.getLogger("ingest")

_MUCH_REMOTE_DATA = 1 << 30
_INDEX_REQUESTS = 32
_MANY_FILES, _TINY_FILE = 512, 64 << 10


def survey_files(
    engine: Callable[[], Engine], reader: Reader, files: Sequence[storage.File], index: Index, begin: float
) -> Survey:
    """Processes that share `index` share the work, if each has another `begin`, from 0 to 1."""
    if (whole := index.read_survey(files)) is not None:
        return whole
    distinct = list(dict.fromkeys(files))
    first = int(begin * len(distinct))

    def has_entry(file: storage.File) -> bool:
        # Among very many tiny local files, surveying one again is quicker than an entry of its own.
        return len(distinct) < _MANY_FILES or file.size >= _TINY_FILE or not file.store.is_local

    def look_up(file: storage.File) -> Survey | None:
        return index.read_survey([file]) if has_entry(file) else None

    # Each request to a remote index takes a round trip, so those run beside the survey.
    with ThreadPoolExecutor(_INDEX_REQUESTS, "ingest-index") as pool:
        each = map if index.is_local else pool.map
        cached = each(look_up, distinct)
        done = {file: found for file, found in zip(distinct, cached, strict=True) if found is not None}
        missing = [file for file in distinct[first:] + distinct[:first] if file not in done]
        _announce(missing, index)

        def still_missing() -> Iterator[storage.File]:
            step = 1 if index.is_local else _INDEX_REQUESTS
            for some in (missing[start : start + step] for start in range(0, len(missing), step)):
                for file, found in zip(some, each(look_up, some), strict=True):
                    if found is None:
                        yield file
                    else:
                        done[file] = found
                        progress.advance(file.size)

        tallies: list[Tally] = []
        with Progress("Surveying", sum(file.size for file in missing)) as progress:
            for scanned in sweep_files(engine(), reader, still_missing()) if missing else ():
                progress.advance(stored_bytes(reader, scanned.tallies))
                for tally in scanned.tallies:
                    tallies.append(tally)
                    if tally.is_last:
                        done[tally.file], tallies = Survey.of_file(reader, tallies), []
                        if not has_entry(tally.file):
                            continue
                        if index.is_local:
                            index.write_survey([tally.file], done[tally.file])
                        else:
                            pool.submit(index.write_survey, [tally.file], done[tally.file])
    whole = Survey.join([done[file] for file in files])
    if len(files) > 1:
        index.write_survey(files, whole)
    return whole


def _announce(files: Sequence[storage.File], index: Index) -> None:
    if (size := sum(file.size for file in files if not file.store.is_local)) >= _MUCH_REMOTE_DATA:
        _log.warning(
            "Reading %s of remote data once to find its rows; the result is kept in %s. To do this only once for "
            "all machines, run `ingest index SRC --index URL` and pass the same %s.",
            readable_size(size),
            index.url,
            advice.argument(index="URL"),
        )
