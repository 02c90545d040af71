"""Columns of one type are encoded together. Each must still come out under its own name."""

import numpy as np
import pyarrow as pa
import pytest

import ingest


def test_many_columns_of_mixed_types_with_nulls(tmp_path, monkeypatch):
    monkeypatch.setattr("ingest.writing.examples._CELLS_AT_ONCE", 100)
    rng = np.random.default_rng(0)
    kinds = [lambda n: n, lambda n: "x" * n, lambda n: [n] * (n % 3), lambda n: [[n], []], lambda n: {"a": n, "b": "é"}]
    columns = {
        "c" * (number * 4) + str(number): [
            None if n < 30 else kinds[number % 5](n) for n in rng.integers(200, size=30).tolist()
        ]
        for number in range(40)
    }
    ingest.from_tensor_slices(table := pa.table(columns)).to_tfrecord(tmp_path / "out")
    assert (
        ingest.stream(tmp_path / "out").to_table().to_pydict()
        == table.flatten().rename_columns([name.replace(".", "/") for name in table.flatten().column_names]).to_pydict()
    )


def test_an_error_names_the_column_among_those_of_its_type(tmp_path):
    with pytest.raises(ingest.SchemaError, match="'b'"):
        ingest.from_tensor_slices(pa.table({"a": [0.5], "b": [0.1], "c": [1.0]})).to_tfrecord(tmp_path / "out")
