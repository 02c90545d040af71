"""Files that other tools wrote must give what TensorFlow reads from them."""

import json
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import ingest


def summary(column):
    column = column.combine_chunks()
    while pa.types.is_list(column.type):
        column = pc.list_flatten(column)
    values = column.drop_null().to_pylist()
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        kind, dtype = ("int64", "<i8") if pa.types.is_integer(column.type) else ("float", "<f4")
        data = np.array(values, dtype).tobytes()
    else:
        kind, data = "bytes", b"".join(each.encode() if isinstance(each, str) else each for each in values)
    return {"kind": kind, "values": len(values), "crc32": zlib.crc32(data)}


def streamed(path, folder, format):
    return ingest.stream(path, format=format).to_table()


def converted(path, folder, format):
    ingest.convert(path, folder, format=format, engine="local")
    return pq.read_table(folder)


@pytest.mark.parametrize("read", [streamed, converted])
def test_every_tfrecord_entry(corpus, tmp_path, read):
    entries = {k: v for k, v in json.loads((corpus / "expected.json").read_text()).items() if k.startswith("tfrecord")}
    assert len(entries) > 15
    for number, (name, expected) in enumerate(entries.items()):
        table = read(corpus / name, tmp_path / str(number), None if "features" in expected else "records")
        assert table.num_rows == expected["rows"], name
        if "features" in expected:
            found = {key: summary(table[key]) for key in table.column_names if table[key].type != pa.null()}
            assert found == {key: each for key, each in expected["features"].items() if each["kind"]}, name
        else:
            assert summary(table["record"])["crc32"] == expected["payload_crc32"], name


@pytest.mark.parametrize("name", ["ranking_elwc", "grain_strings", "tb_events"])
def test_other_messages_are_recognised(corpus, name):
    with pytest.raises(ingest.SchemaError, match='format="records"'):
        list(ingest.stream(corpus / "tfrecord" / name))


def test_a_real_conflict_of_kinds(corpus):
    with pytest.raises(ingest.SchemaError, match=r"tfx_taxi_beam.*dropoff_census_tract.*tfx_taxi_floats"):
        list(ingest.stream([corpus / "tfrecord/tfx_taxi_beam", corpus / "tfrecord/tfx_taxi_floats"]))
