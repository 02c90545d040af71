"""TFRecord files of Examples and SequenceExamples."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from ingest.formats.base import Parser
from ingest.formats.rows import EncodedRows
from ingest.formats.tfrecord import inference
from ingest.formats.tfrecord.framing import TFRecord
from ingest.formats.tfrecord.inference import Evidence
from ingest.formats.tfrecord.parser import ExampleParser
from ingest.schema.arrow import STEPS_METADATA
from ingest.schema.schema import Schema, given_arrow
from ingest.schema.stack import Stack


@dataclass(frozen=True)
class Examples(TFRecord):
    reads_ints_as_floats: bool = False
    """Whether a float feature takes the whole numbers that it holds exactly. Only conversions set it."""

    name = "tfrecord"
    reads_stacks = True

    def observe(self, rows: EncodedRows) -> Evidence:
        return inference.observe(rows, self.limits.features)

    def merge(self, earlier: Evidence, later: Evidence) -> Evidence:
        return inference.merge(earlier, later, self.limits.features)

    def conclude(self, evidence: Evidence | None) -> Schema:
        return inference.conclude(evidence or Evidence())

    def adapt(self, schema: Schema, first_rows: Callable[[], EncodedRows]) -> Schema:
        evidence = inference.observe(first_rows(), 2**31)
        # Another message would otherwise read as rows in which every feature is absent.
        inference.check_are_examples(evidence, sampled=True)
        if (arrow := given_arrow(schema)) is None:
            return schema
        # An Arrow list type does not say whether it is a feature or a feature list, but the records do.
        lists = {key for key, steps in evidence.features if steps and (key, False) not in evidence.features}
        fields = [field.with_metadata(STEPS_METADATA) if field.name in lists else field for field in arrow]
        return Schema(pa.schema(fields, arrow.metadata))

    def absent_names(
        self, wanted: Sequence[str], first_rows: Callable[[], EncodedRows]
    ) -> tuple[set[str], Collection[str]]:
        seen = {key for key, _ in inference.observe(first_rows(), 2**31).features}
        return set(wanted) - seen, seen

    def left_out(self, schema: Schema, rows: EncodedRows) -> set[str]:
        found = {key for key, _ in inference.observe(rows.intact(), 2**31).features}
        keys = (each.names if isinstance(each, Stack) else [each.key or name] for name, each in schema.items())
        return found.difference(*keys)

    def parser(self, schema: Schema, inferred: bool, closed: bool) -> Parser:
        return ExampleParser(schema, inferred, closed, self.reads_ints_as_floats)
