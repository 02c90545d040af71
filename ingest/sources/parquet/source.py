"""Parquet files as a source of rows. Their footers give the blocks and the schema, so they need no survey."""

from collections.abc import Iterator, Sequence

from ingest import storage
from ingest.engine.pipeline import Submitted, in_order
from ingest.engine.protocol import EngineFactory
from ingest.errors import CorruptRecordError, SchemaError
from ingest.formats.parquet.applied_features import applied_features, left_to_apply
from ingest.formats.parquet.arrow_types import unify
from ingest.formats.parquet.footer import read_footer
from ingest.formats.parquet.format import Parquet
from ingest.formats.parquet.page_tables import page_tables
from ingest.formats.parquet.parser import ParquetParser
from ingest.formats.rows import Rows
from ingest.limits import Limits
from ingest.plan.blocks import Blocks
from ingest.progress import Progress
from ingest.schema.nested import Nested
from ingest.schema.ranges import Columns, Rest
from ingest.schema.schema import Schema, some_names, with_features
from ingest.schema.stored import stored_schema
from ingest.sources.absent_names import warn_if_misspelt
from ingest.sources.extents import Extent, Tally
from ingest.sources.files import FileRowDecoder, FileSource
from ingest.sources.index import Index
from ingest.sources.parquet.catalog import Catalog
from ingest.sources.parquet.loader import ParquetLoader
from ingest.sources.parquet.reader import ParquetReader
from ingest.sources.path_columns import PathColumns
from ingest.sources.source import Names

_SAMPLE_PLACES = (0, 0.999, 0.5, 0.25, 0.75, 0.125, 0.375, 0.625, 0.875)
_SAMPLE_BYTES = 16 << 20


class ParquetSource(FileSource):
    is_size_free = True
    known_schema: Schema

    def __init__(
        self,
        files: Sequence[storage.File],
        limits: Limits,
        index: Index,
        given: Schema | None,
        partitions: bool,
        origin: bool,
        allows_damage: bool,
    ) -> None:
        super().__init__(files, Parquet(limits, index), index)
        self.reader, self.catalog = ParquetReader(index.block_bytes), Catalog.of(files, index)
        if not allows_damage:
            self.check_footers()
        schemas = list(self.catalog.schemas.values())
        self._types = {field.name: field.type for schema in reversed(schemas) for field in schema}
        in_all = set(self._types).intersection(*(schema.names for schema in schemas))
        self.path_columns = PathColumns.of(files, partitions, origin, lambda: in_all)
        for name in sorted(self._types.keys() & self.path_columns.features.keys()):
            if name not in self.path_columns.texts or self.path_columns.texts[name].null_count:
                reason = "some files hold this column, and others only have it in their paths; read them apart"
                raise SchemaError(reason, feature=name)
        self.is_inferred, self._parsers = given is None, dict[Names, ParquetParser]()
        if given is None:
            given = Schema(unify((files[number].url, each) for number, each in self.catalog.schemas.items()))
        self.known_schema = self.path_columns.added_to(given)
        if not self.is_inferred:
            self._check_columns()

    @property
    def known_blocks(self) -> Blocks:
        return self.catalog.blocks

    def schema(self, engine: EngineFactory, read_all: bool = False) -> Schema:
        return self.known_schema

    def blocks(self, engine: EngineFactory, begin: float | None = None) -> Blocks:
        return self.catalog.blocks

    def is_damaged(self, engine: EngineFactory) -> bool:
        return bool(self.catalog.damage)

    def check_footers(self) -> None:
        if self.catalog.damage:
            number, reason = min(self.catalog.damage.items())
            raise CorruptRecordError(reason, file=self.files[number].url)

    def resolved(self, schema: Schema) -> Schema:
        features = dict(schema)
        applied = set() if self.is_inferred else applied_features(self.catalog.schemas.values())
        for field in self.path_columns.removed_from(schema).to_arrow():
            if self.is_inferred:
                features[field.name] = Nested(field.type)  # The files' own columns are passed on as they are.
            else:
                features[field.name] = left_to_apply(field.name, schema[field.name], self._types, applied)
        return with_features(schema, features)

    def loader(self, engine: EngineFactory, names: Names, tested: Names = None) -> ParquetLoader:
        for_filter = None if tested is None else self._parser(engine, tested)
        return ParquetLoader(self.files, self.catalog, self._parser(engine, names), for_filter)

    def row_decoder(self, engine: EngineFactory, names: Names) -> FileRowDecoder:
        share = self.catalog.share_of(self._parser(engine, names).columns)
        return FileRowDecoder(self.reader, self.decoder(engine, names), share)

    def fill_index(self, engine: EngineFactory) -> None:
        counts = zip(self.files, self.catalog.group_counts.tolist(), strict=True)
        jobs = (
            Submitted(engine().submit(_scan_pages, file, group, self.index, about=file.url), 0, file.size // groups)
            for number, (file, groups) in enumerate(counts)
            if number not in self.catalog.damage
            for group in range(groups)
        )
        with Progress("Finding the pages", self.stored_bytes) as progress:
            for each in in_order(engine(), jobs):
                each.job.result()
                progress.advance(each.note)

    def sample(self) -> Iterator[tuple[Rows, list[Tally]]]:
        """The first block of a few row groups from all over the files. Other blocks would need a scan of the pages."""
        catalog, reader, size = self.catalog, self.reader.on_demand(0), 0
        # The places halve the gaps between the earlier ones, so that a sample which ends early is still spread out.
        groups = dict.fromkeys(int(place * len(catalog.groups)) for place in _SAMPLE_PLACES if len(catalog.groups))
        for group in groups:
            file, first_row = catalog.place_of(group)
            loaded = reader.load([Extent(self.files[file], first=first_row)], 1)
            yield reader.rows([loaded.value]), loaded.summary.tallies
            if (size := size + loaded.value.size) >= _SAMPLE_BYTES:
                return

    def _parser(self, engine: EngineFactory, names: Names) -> ParquetParser:
        """One like that of the decoder, with which a load parses its rows ahead."""
        if names not in self._parsers:
            stored = stored_schema(self.decoder(engine, names).schema)
            self._parsers[names] = ParquetParser(self.path_columns.removed_from(stored), self.index)
        return self._parsers[names]

    def _check_columns(self) -> None:
        """A name that no file has is a mistake, unless its feature says what to do without it."""
        absent = set()
        for name, feature in stored_schema(self.resolved(self.known_schema)).items():
            if isinstance(feature, Columns | Rest):
                raise SchemaError("Columns and Rest are for CSV; name the columns in a Stack instead", feature=name)
            if self.path_columns.gives(name, feature):
                self.path_columns.values(name, feature)
                continue
            given = self.known_schema.get(name, feature)
            may_be_absent = any(
                getattr(each, "default", None) is not None or getattr(each, "nullable", False)
                for each in (feature, given)
            )
            if self._types and (key := feature.key or name) not in self._types:
                if not may_be_absent:
                    raise SchemaError(f"there is no column {key!r}; there are {some_names(self._types)}")
                absent.add(key)
        warn_if_misspelt(self.known_schema, absent, self._types, is_certain=True)


def _scan_pages(file: storage.File, group: int, index: Index) -> None:
    footer = read_footer(file)
    page_tables(file, footer, group, range(len(footer.schema.leaves)), None, index)
