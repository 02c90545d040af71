"""The likeliest mistakes of a new user each get an error or a warning that says what to write instead."""

import io
import pickle

import numpy as np
import PIL.Image
import pytest

import ingest
from ingest import Fixed, Hashed, Image, Ragged, RandomCrop, Stack

pytestmark = pytest.mark.filterwarnings("error::ingest.IngestWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, png = tmp_path_factory.mktemp("mistakes"), io.BytesIO()
    PIL.Image.fromarray(np.eye(4, dtype=np.uint8)).save(png, "PNG")
    row = {"label": 1, "f1": 2, "image/encoded": png.getvalue(), "mask": png.getvalue()}
    rows = ingest.from_generator(lambda: [row] * 3)
    rows.to_tfrecord(folder / "rows.tfrecord")
    for name in ("rows", "hub/data/train-0", "hub/data/test-0"):
        rows.to_parquet(folder / f"{name}.parquet")
    (folder / "rows.csv").write_text("label,f1\n1,2\n")
    return folder


@pytest.mark.parametrize("kind", ["tfrecord", "parquet", "csv"])
@pytest.mark.parametrize(
    "schema",
    [
        {"lable": Fixed("int64", default=0)},
        {"y": Fixed("int64", nullable=True, key="lable")},
        {"lable": Hashed(4, default="")},
        {"x": Stack(["f1", "lable"], "float32", default=0)},
    ],
)
def test_a_default_does_not_hide_a_misspelt_name(folder, kind, schema):
    with pytest.warns(ingest.IngestWarning, match="have no 'lable'.*Did you mean 'label'"):
        ingest.stream(folder / f"rows.{kind}", {"f1": "int64", **schema})


def test_a_missing_name_is_doubted_in_tables_but_may_be_a_sparse_feature_in_records(folder):
    schema = {"label": "int64", "x": Stack(["f2"], "float32", default=0)}
    for kind in ("csv", "parquet"):
        with pytest.warns(ingest.IngestWarning, match="The files have no 'f2'.*They have 'f1'"):
            ingest.stream(folder / f"rows.{kind}", schema)
    ingest.stream(folder / "rows.tfrecord", {**schema, "boxes": Ragged("float32")})
    ingest.stream(folder / "rows.csv", {"Label": Fixed("int64", default=0)})


def test_an_absent_image_names_the_features_that_are_there(folder):
    with pytest.raises(ingest.SchemaError, match="does have 'image/encoded'"):
        ingest.stream(folder / "rows.tfrecord", {"image": Image()}).to_table()


@pytest.mark.parametrize("cut", [{"crop": RandomCrop()}, {"flip": True}])
def test_a_mask_that_is_cut_otherwise_than_its_picture(folder, cut):
    picture = {"image/encoded": Image((2, 2), **cut)}
    ingest.stream(folder / "rows.tfrecord", {**picture, "mask": Image((2, 2), "P", **cut)})
    with pytest.warns(ingest.IngestWarning, match="'mask' seems to be a mask") as caught:
        ingest.stream(folder / "rows.tfrecord", {**picture, "mask": Image((2, 2), "P")})
    assert caught[0].filename == __file__


def test_a_folder_with_training_and_test_files(folder):
    with pytest.warns(ingest.IngestWarning, match="'data/train-0.parquet' and 'data/test-0.parquet'"):
        ingest.stream(folder / "hub")
    assert ingest.stream(folder / "hub/*").count() == 6
    assert ingest.stream(folder / "hub/**/train*").count() == 3
    with pytest.raises(ingest.UsageError, match="a pattern") as caught:
        ingest.stream(folder / "hub", split="train")
    assert ingest.stream(str(caught.value).split("'")[-2]).count() == 3


@pytest.mark.parametrize("path", ["hub/data/trian-*", "hub/data/train", "hub/data/train-*.tfrecord"])
def test_a_wrong_path_names_the_file_that_is_there(folder, path):
    with pytest.raises(FileNotFoundError, match=r"does have 'train-0\.parquet'"):
        ingest.stream(folder / path)


def test_botos_names_for_a_key():
    options = {"endpoint_url": "http://127.0.0.1:1", "anon": True, "aws_access_key_id": "a"}
    with pytest.raises(ingest.StorageError, match='the names are "key", "secret"'):
        ingest.stream("s3://bucket/rows", storage_options=options)


@pytest.mark.frameworks
def test_pytorchs_types_and_a_forgotten_batch(folder):
    torch = pytest.importorskip("torch")
    rows = ingest.stream(folder / "rows.csv", {"label": torch.int32})
    assert next(iter(rows.batch(1).torch()))["label"].dtype == torch.int32
    with pytest.warns(ingest.IngestWarning, match="has no batch"):
        list(rows.torch())


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        (lambda rows: ingest.stream("x", batch_size=2), TypeError, "chain batch"),
        (lambda rows: ingest.stream("x", sep=";"), TypeError, "format=ingest.Csv"),
        (lambda rows: ingest.stream("x", shema={}), TypeError, "did you mean schema="),
        (lambda rows: ingest.Csv(sep=";"), TypeError, "^Csv has no argument 'sep'; use delimiter="),
        (lambda rows: rows.shuffle(buffer_size=10), TypeError, "size in bytes"),
        (lambda rows: rows.batch(2, drop_last=True), TypeError, "drop_remainder="),
        (lambda rows: rows.map(abs, num_parallel_calls=2), TypeError, "workers="),
        (lambda rows: rows.map(abs, desc="x"), TypeError, "it takes fn$"),
        (lambda rows: rows.shard(4, 1), ingest.UsageError, r"call shard\(1, 4\)"),
        (lambda rows: rows.to_pandas(), AttributeError, r"to_table\(\).to_pandas"),
        (lambda rows: rows.shufle(), AttributeError, "no attribute 'shufle'"),
        (lambda rows: Fixed([], "int64"), ingest.SchemaError, "the type comes before a shape"),
    ],
)
def test_habits_from_other_libraries(call, error, advice):
    rows = pickle.loads(pickle.dumps(ingest.from_tensor_slices(range(3))))
    with pytest.raises(error, match=advice):
        call(rows)
