"""Warning of CSV decimals that have more digits than the float64 which was inferred for them."""

import decimal
import warnings

import pyarrow as pa

from ingest import advice
from ingest.decode.decoder import Decoder
from ingest.engine.protocol import Engine
from ingest.errors import IngestWarning
from ingest.formats.csv.format import CsvFormat
from ingest.inspection.sample import take_sample
from ingest.schema.features import Fixed
from ingest.schema.schema import Schema, some_names
from ingest.sources.files import FileSource
from ingest.sources.records import RecordSource

_SAFE_DIGITS = 15
_MAX_CELLS_CHECKED = 1000


def warn_of_lost_digits(engine: Engine, source: FileSource, schema: Schema) -> None:
    """CSV decimals are inferred as float64. That suits training, but a conversion's source may then be deleted."""
    import pyarrow.compute as pc

    as_text = {name: Fixed("string", nullable=True) for name, each in schema.items() if each.arrow_type == pa.float64()}
    if not as_text or not isinstance(source, RecordSource) or not isinstance(source.format, CsvFormat):
        return
    rows = source.reader.rows([part.piece for part in take_sample(engine, source)])
    batch, _ = Decoder(source.format, Schema(as_text), False)(rows)
    mark, examples = source.format.notation.decimal or ".", {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        long_cells = column.filter(pc.greater(pc.binary_length(column), _SAFE_DIGITS))[:_MAX_CELLS_CHECKED]
        if cell := next((each for each in long_cells.to_pylist() if _loses_digits(each, mark)), None):
            examples[name] = cell
    if examples:
        message = f"{some_names(examples, 3)} will be stored as float64, which cannot hold all the digits of "
        message += f'{next(iter(examples.values()))!r:.60}. To keep them, pass "string" or a decimal type in '
        warnings.warn(message + advice.argument("schema"), IngestWarning, stacklevel=4)


def _loses_digits(cell: str, mark: str) -> bool:
    """A float that was printed with many digits loses nothing: printed with as many again, it gives the same text."""
    try:
        exact = decimal.Decimal("".join(c for c in cell if c.isalnum() or c in f"+-{mark}").replace(mark, "."))
    except decimal.InvalidOperation:
        return False
    digits = len("".join(map(str, exact.as_tuple().digits)).rstrip("0"))
    printed = repr(float(exact)), f"{float(exact):.{max(digits - 1, 0)}e}"
    return exact.is_finite() and exact not in map(decimal.Decimal, printed)
