"""Public CSV files that other tools wrote."""

import json

import pytest

import ingest


def test_expected_contents(corpus):
    expected = {
        name: each for name, each in json.loads((corpus / "expected.json").read_text()).items() if "sums" in each
    }
    assert expected
    for name, facts in expected.items():
        table = ingest.stream(corpus / name).to_table()
        assert (table.num_rows, table.column_names) == (facts["rows"], facts["header"]), name
        for position, total in facts["sums"].items():
            assert sum(table[int(position)].drop_null().to_pylist()) == pytest.approx(total), name


def test_csv_spectrum(corpus):
    paths = sorted((corpus / "csv/csv-spectrum/csvs").glob("*.csv"))
    assert paths
    for path in paths:
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_text())
        assert ingest.stream(path, format=ingest.Csv(record_defaults="")).to_table().to_pylist() == expected
        inferred = ingest.stream(path).to_table().to_pylist()
        assert [{k: "" if v is None else str(v) for k, v in row.items()} for row in inferred] == expected


def test_the_messages_for_gdp_lead_to_its_rows(corpus):
    path, options = corpus / "csv/gdp", ingest.Csv(encoding="latin-1")
    with pytest.raises(ingest.DataError, match='encoding="latin-1"'):
        ingest.stream(path).to_table()
    with pytest.raises(ingest.DataError, match=r'footer.*on_error="skip"'):
        ingest.stream(path, format=options).to_table()
    table = ingest.stream(path, format=options, on_error="skip").to_table()
    assert (table.num_rows, table["2015"][1].as_py()) == (189, 3995.383)


def test_the_message_for_iris_leads_to_its_rows(corpus):
    with pytest.raises(ingest.DataError, match="skip_rows=1"):
        ingest.stream(corpus / "csv/iris")
    assert ingest.stream(corpus / "csv/iris", format=ingest.Csv(skip_rows=1)).to_table().shape == (150, 5)
