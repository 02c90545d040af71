"""Findings and faults as JSON data. See docs/reference/command.md."""

from typing import Any

import pyarrow as pa

from ingest.bad_row import BadRow
from ingest.formats.base import Format
from ingest.formats.csv.format import CsvFormat
from ingest.inspection.findings import Findings
from ingest.inspection.profiles import MinMax, Profile
from ingest.inspection.suggested_schema import contents, suggest_schema
from ingest.inspection.values import is_list, json_values
from ingest.inspection.verification import Verification
from ingest.schema.documents import to_document
from ingest.schema.dtypes import dtype_name

VERSION = 1


def findings_document(findings: Findings) -> dict[str, Any]:
    summary, stored = findings.summary, findings.columns.decoder(stored=True).schema.to_arrow()
    return {
        "version": VERSION,
        "format": findings.columns.format.name,
        "csv": csv_options(findings.columns.format),
        "compression": findings.compressions,
        "files": len(findings.source.files),
        "bytes": findings.source.stored_bytes,
        "rows": findings.rows,
        "rows_estimated": findings.is_estimate,
        "sampled": findings.sample_bytes is not None,
        "rows_read": summary.rows,
        "features": {field.name: _feature(field.type, summary.profiles[field.name]) for field in stored},
        "schema": _with_plain_bytes(to_document(suggest_schema(findings))),
        "fault_count": summary.fault_count,
        "faults": [_fault(fault) for fault in summary.faults],
    }


def verification_document(verification: Verification, faults: list[BadRow]) -> dict[str, Any]:
    return {
        "version": VERSION,
        "ok": not faults,
        "complete": verification.is_complete,
        "files": len(verification.source.files),
        "bytes": verification.source.stored_bytes,
        "rows": verification.rows,
        "fault_count": len(faults),
        "faults": [_fault(fault) for fault in faults],
    }


def _fault(fault: BadRow) -> dict[str, Any]:
    return {key: getattr(fault, key) for key in ("file", "offset", "line", "feature", "reason")}


def csv_options(format: Format) -> dict[str, Any] | None:
    """The CSV options that were found or given, under their names in `Csv`. None for any other format."""
    if not isinstance(format, CsvFormat):
        return None
    return {
        "delimiter": format.dialect.delimiter,
        "header": format.first_file.layout.names is not None,
        "decimal": format.notation.decimal or None,
        "encoding": format.stored_encoding,
    }


def type_and_shape(kind: pa.DataType, profile: Profile) -> tuple[str, list[tuple[int, int] | None]]:
    """The type of the single values, and the shortest and the longest length along each axis."""
    shape: list[tuple[int, int] | None] = []
    lengths = iter(profile.lengths)
    while True:
        if isinstance(kind, pa.FixedShapeTensorType):
            kind, shape = kind.value_type, shape + [(size, size) for size in kind.shape]
        elif pa.types.is_fixed_size_list(kind):
            kind, shape = kind.value_type, [*shape, (kind.list_size, kind.list_size)]
        elif is_list(kind):
            span = next(lengths)
            kind, shape = kind.value_type, [*shape, span and (span[0].as_py(), span[1].as_py())]
        elif pa.types.is_nested(kind):
            return "map" if pa.types.is_map(kind) else "struct", shape
        elif pa.types.is_dictionary(kind):
            kind = kind.value_type
        else:
            return dtype_name(kind).removeprefix("large_"), shape


def _feature(kind: pa.DataType, profile: Profile) -> dict[str, Any]:
    name, shape = type_and_shape(kind, profile)
    return {
        "type": name,
        "lengths": shape,
        "absent": profile.absent,
        "range": _pair(profile.range),
        "nans": profile.nans,
        "bytes": _pair(profile.sizes),
        "holds": [
            {"kind": each.kind, "shape": each.shape, "detail": each.detail or None} for each in contents(profile)
        ],
        "example": profile.example and profile.example.value,
    }


def _pair(span: MinMax | None) -> list[Any] | None:
    return None if span is None else json_values(pa.array(span, span[0].type))


def _with_plain_bytes(value: Any) -> Any:
    """A default may be bytes or NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _with_plain_bytes(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_plain_bytes(each) for each in value]
    return json_values(pa.array([value]))[0] if isinstance(value, bytes | float) else value
