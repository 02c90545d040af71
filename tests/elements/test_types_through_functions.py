"""Types that NumPy lacks, on their way through a function."""

from decimal import Decimal

import pyarrow as pa
import pytest

import ingest

CHAINS = {
    "flat_map": lambda rows: rows.flat_map(lambda row: [row]),
    "scan": lambda rows: rows.scan(0, lambda state, row: (state, row)),
    "map": lambda rows: rows.map(lambda row: row),
    "map_batches": lambda rows: rows.map_batches(lambda columns: columns),
    "after batch": lambda rows: rows.batch(2).map(lambda batch: batch),
}


def column(tmp_path, cells, kind=None):
    (tmp_path / "table.csv").write_text("id,value\n" + "".join(f"1,{cell}\n" for cell in cells))
    return ingest.stream(tmp_path / "table.csv", kind and pa.schema({"value": kind}))


@pytest.mark.parametrize("chain", CHAINS)
def test_a_timestamp_keeps_its_zone(tmp_path, chain):
    rows = column(tmp_path, ["2024-01-31T12:00:00+02:00", "", "2024-02-01T12:00:00+02:00"])
    assert CHAINS[chain](rows).to_table()["value"] == rows.to_table()["value"]


@pytest.mark.parametrize("chain", CHAINS)
def test_decimals_of_different_lengths_keep_their_values(tmp_path, chain):
    rows = column(tmp_path, ["1.10", "12345.25", "-0.01"], pa.decimal128(10, 2))
    assert CHAINS[chain](rows).to_table()["value"].to_pylist() == list(map(Decimal, ["1.10", "12345.25", "-0.01"]))


def test_decimals_of_different_scales_share_the_finest():
    values = [Decimal("1.5"), Decimal("0.125"), Decimal(10**20)]
    assert ingest.from_generator(lambda: ({"x": each} for each in values)).to_table()["x"].to_pylist() == values
