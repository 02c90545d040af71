"""Metadata files beside shards are passed over, and data never is without a word."""

import gzip
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.records import framed, numbered
from support.streams import column

import ingest

pytestmark = pytest.mark.filterwarnings("error::ingest.IngestWarning")

MIXER = json.dumps({"patchDimensions": [1, 1], "patchesPerRow": 3, "totalPatches": 3}, indent=2)
SIDECARS = {
    "mixer.json": MIXER,
    "tiles-mixer.json": MIXER,
    "dataset_infos.json": "{}",
    "train_stats.json": '{"mean": 0.5}\n',
    "label_map.json": '["cat", "dog"]',
    "config.yaml": "size: 3\n",
    "classes.txt": "cat\ndog\n",
    "README_en.txt": "Rows, and more rows\n",
    "LICENSE-APACHE": "Apache License\n",
    "SHA256SUMS": "00  part-0\n",
    "part-0.sha512": "00\n",
    "about/datasheet.md": "# Rows\n",
    "paper.pdf": "%PDF-1.4\n\0\0\0\1",
}


def shard(folder, format, name="part-0"):
    path = folder / f"{name}.{format}"
    if format == "parquet":
        pq.write_table(pa.table({"id": [0, 1, 2]}), path)
    else:
        path.write_bytes(b"id,x\n0,a\n1,b\n2,c\n" if format == "csv" else framed(numbered(range(3))))
    return path


@pytest.fixture(params=["tfrecord", "parquet", "csv"])
def format(request):
    return request.param


def test_sidecars_are_passed_over(tmp_path, format):
    shard(tmp_path, format)
    state = ingest.stream(tmp_path).state_dict()
    (tmp_path / "about").mkdir()
    for name, text in SIDECARS.items():
        (tmp_path / name).write_text(text)
    assert column(ingest.stream(tmp_path)) == column(ingest.stream(f"{tmp_path}/*", format=format)) == [0, 1, 2]
    assert ingest.stream(tmp_path).state_dict() == state


def test_a_conversion_passes_over_them_too(tmp_path):
    (source := tmp_path / "in").mkdir()
    shard(source, "tfrecord")
    (source / "mixer.json").write_text(MIXER)
    ingest.convert(source, tmp_path / "out", engine="local")
    assert pq.read_table(tmp_path / "out")["id"].to_pylist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["stats.txt", "README.part.txt", "summary"])
def test_data_with_the_name_of_a_sidecar_is_read(tmp_path, format, name):
    data = shard(tmp_path, format).read_bytes()
    (tmp_path / name).write_bytes(data if format == "parquet" else gzip.compress(data))
    assert column(ingest.stream(tmp_path)) == [0, 1, 2] * 2


def test_a_table_beside_tables_is_data_and_beside_records_a_warning(tmp_path):
    (tmp_path / "labels.csv").write_text("id\n7\n")
    assert column(ingest.stream(tmp_path)) == [7]
    path = shard(tmp_path, "csv")
    assert column(ingest.stream(tmp_path)) == [7, 0, 1, 2]
    path.unlink()
    shard(tmp_path, "tfrecord")
    with pytest.warns(ingest.IngestWarning, match=r"left out.*labels\.csv"):
        assert column(ingest.stream(tmp_path)) == [0, 1, 2]


def test_json_of_an_unknown_name_is_never_left_out_in_silence(tmp_path, format):
    shard(tmp_path, format)
    (tmp_path / "more.json").write_text(MIXER)
    with pytest.warns(ingest.IngestWarning, match=r"left out.*more\.json"):
        assert column(ingest.stream(tmp_path)) == [0, 1, 2]
    for rows in ('{"id": 3}\n{"id": 4}\n', '[\n {"id": 3}\n]'):
        (tmp_path / "more.json").write_text(rows)
        with pytest.raises(ingest.DataError, match=r"more\.json"):
            list(ingest.stream(tmp_path))


def test_a_file_that_is_named_or_read_as_text_is_kept(tmp_path):
    path, stats = shard(tmp_path, "csv"), tmp_path / "stats.json"
    stats.write_text("{}\n")
    assert ingest.stream(tmp_path, format="text").count() == 5
    with pytest.raises(ingest.DataError, match=r"stats\.json"):
        list(ingest.stream([path, stats]))


def test_sidecars_inside_a_zip(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "iris.zip", "w") as archive:
        for name, text in {
            "iris.data": "id\n1\n",
            "iris.names": "Iris",
            "dataset-metadata.json": "{}",
            "info.txt": "a",
        }.items():
            archive.writestr(name, text)
    assert column(ingest.stream(path)) == [1]


def test_headerless_tables_with_the_names_of_documents_are_read(tmp_path):
    for name in ("a.txt", "authors.txt", "driver_license.txt"):
        (tmp_path / name).write_text(f"{len(name)},2\n3,4\n")
    assert column(ingest.stream(tmp_path), "column_0") == [5, 3, 11, 3, 18, 3]
