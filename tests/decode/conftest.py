import pytest
from support.decoding import table, write_values
from support.ray_cluster import embedded_ray, ray_engine  # noqa: F401

import ingest


@pytest.fixture
def read(tmp_path):
    """The column that `feature` makes of `values`."""

    def read(values, feature, **options):
        return table(ingest.stream(write_values(tmp_path, values), {"x": feature}, **options))["x"]

    return read


@pytest.fixture
def refusal(tmp_path):
    """Why `bad` is refused, having checked that it is located, and that skipping it leaves its neighbours whole."""

    def refusal(good, bad, feature, **options):
        schema = {"id": "int64", "x": feature}
        path = write_values(tmp_path, [good])
        offset, (expected,) = path.stat().st_size, table(ingest.stream(path, schema, **options))["x"].to_pylist()
        write_values(tmp_path, [good, bad, good])
        with pytest.raises(ingest.DataError) as raised:
            list(ingest.stream(path, schema, **options))
        error = raised.value
        assert (error.file, error.offset, error.feature) == (str(path), offset, "x")
        skipping = ingest.stream(path, schema, on_error="skip", **options)
        assert table(skipping).to_pydict() == {"id": [0, 2], "x": [expected, expected]}
        assert [(each.offset, each.reason) for each in skipping.stats.skipped] == [(offset, error.reason)]
        return error.reason

    return refusal
