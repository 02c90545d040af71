import io
import json
import shutil
import zlib

import numpy as np
import PIL.Image
import pytest
from support.decoding import encoded, photo, table, tensors
from support.records import blobs, example, floats, ints, write
from support.streams import column

import ingest
from ingest import Fixed, Image, Ragged, Raw

PREFIX = "tensorflow_datasets.core.features"


def node(kind, **content):
    return {"pythonClassName": f"{PREFIX}.Some", kind: content}


def tensor(dtype, *sizes, kind="tensor", **more):
    return node(kind, dtype=dtype, shape={"dimensions": [str(size) for size in sizes]}, **more)


def group(**features):
    return node("featuresDict", features=features)


def sequence(feature, length=-1):
    return node("sequence", feature=feature, length=str(length))


ONLY_ID = group(id=tensor("int32"))
SPLITS = {"train": [[0, 1], [2]], "test": [[3]], "extra-train": [[4]]}


def prepare(folder, splits=SPLITS, features=ONLY_ID, record=lambda n: example(id=ints(n)), **info):
    for split, shards in splits.items():
        for n, ids in enumerate(shards):
            write(folder / f"toy-{split}.tfrecord-{n:05}-of-{len(shards):05}", map(record, ids))
    described = [{"name": name, "shardLengths": [str(len(ids)) for ids in shards]} for name, shards in splits.items()]
    (folder / "dataset_info.json").write_text(json.dumps({"name": "toy", "splits": described, **info}))
    (folder / "features.json").write_text(json.dumps(features))
    (folder / "label.labels.txt").write_text("cat\ndog\n")
    return folder


def test_splits_from_each_level_of_folders(tmp_path):
    version = prepare(tmp_path / "toy" / "config" / "1.0.0")
    prepare(version.with_name("1.1.0.incompleteA1B2"))
    states = []
    for folder in version, version.parent, tmp_path / "toy", f"{version}/":
        for split, ids in {
            "train": [0, 1, 2],
            "test": [3],
            "test + train": [3, 0, 1, 2],
            "all": [0, 1, 2, 3, 4],
        }.items():
            stream = ingest.stream(folder, split=split)
            assert column(stream) == ids
        assert stream.schema == {"id": Fixed("int32")}
        states.append(stream.state_dict())
    assert states == states[:1] * 4


def test_splits_are_never_mixed_silently(tmp_path):
    folder = prepare(tmp_path / "toy" / "1.0.0")
    for damage in lambda path: None, lambda path: path.write_text("{"), lambda path: path.unlink():
        damage(folder / "dataset_info.json")
        for uri in folder, folder.parent, [folder]:
            with pytest.raises(ingest.UsageError, match=r"has the splits .*'train'.*split="):
                ingest.stream(uri, {"id": "int64"})
        assert column(ingest.stream(folder, split="train")) == [0, 1, 2]
    assert column(ingest.stream(prepare(tmp_path / "single", {"train": [[7]]}))) == [7]


def test_files_and_globs_are_read_as_they_are(tmp_path):
    folder = prepare(tmp_path)
    stream = ingest.stream(folder / "toy-t*")
    assert column(stream) == [3, 0, 1, 2]
    assert stream.schema["id"].dtype == "int64"
    assert ingest.stream(folder / "toy-t*", folder / "features.json").schema == {"id": Fixed("int32")}
    for uri in folder / "*", folder / "toy-test.tfrecord-00000-of-00001":
        with pytest.raises(ingest.UsageError, match="needs a TensorFlow Datasets folder"):
            ingest.stream(uri, split="test")


def test_several_folders(tmp_path):
    first, second = prepare(tmp_path / "b"), prepare(tmp_path / "a", {"test": [[9]]})
    stream = ingest.stream([first, second], split="test")
    assert (column(stream), stream.schema) == ([3, 9], {"id": Fixed("int32")})
    with pytest.raises(ingest.UsageError, match=r"features\.json of these folders differ"):
        ingest.stream([first, prepare(tmp_path / "c", features=group(id=tensor("int8")))], split="test")


def test_a_given_schema_or_format_wins(tmp_path):
    assert ingest.stream(prepare(tmp_path), {"id": "int8"}, split="test").schema == {"id": Fixed("int8")}
    assert column(ingest.stream(tmp_path, format="records", split="test"), "record") == [example(id=ints(3))]


@pytest.mark.parametrize("info", ["{}", "[]", "", '{"splits": {"train": {"name": "train"}}}'])
def test_another_tools_dataset_info_is_passed_over(tmp_path, info):
    write(tmp_path / "part-0", [example(id=ints(1))])
    (tmp_path / "dataset_info.json").write_text(info)
    assert column(ingest.stream(tmp_path)) == [1]


def test_refusals(tmp_path):
    folder = prepare(tmp_path / "toy" / "1.0.0")
    for split, words in {"val": "no split 'val'; it has 'train', ", "train[:80%]": "take", 3: "a name"}.items():
        with pytest.raises(ingest.UsageError, match=words):
            ingest.stream(folder, split=split)
    write(tmp_path / "loose.tfrecord", [example()])
    with pytest.raises(ingest.UsageError, match=r"other files such as 'loose\.tfrecord'"):
        ingest.stream(tmp_path, split="train")
    prepare(tmp_path / "toy" / "2.0.0")
    with pytest.raises(ingest.UsageError, match=r"'1\.0\.0', '2\.0\.0'; name the one"):
        ingest.stream(tmp_path / "toy", split="train")
    (folder / "toy-train.tfrecord-00001-of-00002").unlink()
    with pytest.raises(ingest.StorageError, match="1 files of the split 'train', which should have 2"):
        ingest.stream(folder, split="train")
    other = prepare(tmp_path / "other", {"train": [[1]]}, fileFormat="array_record")
    (other / "toy-train.tfrecord-00000-of-00001").rename(other / "toy-train.array_record-00000-of-00001")
    with pytest.raises(ingest.UsageError, match="prepared as 'array_record'"):
        ingest.stream(other)


def test_a_template_of_its_own_in_an_archive(tmp_path):
    folder = tmp_path / "toy" / "1.0.0"
    for n, name in enumerate("ab"):
        write(folder / name / "part.00000", [example(id=ints(n))])
    splits = [{"name": name, "filepathTemplate": "{SPLIT}/part.{SHARD_INDEX}"} for name in "ab"]
    (folder / "dataset_info.json").write_text(json.dumps({"name": "toy", "splits": splits}))
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "toy")
    assert column(ingest.stream(f"zip://toy::{archive}", split="b")) == [1]


def test_each_kind_of_feature(tmp_path):
    features = group(
        audio=tensor("int64", -1, kind="audio", encoding="NONE"),
        depth=tensor("uint16", 2, 2, 1, kind="image"),
        frames=tensor("uint8", -1, 4, 6, 3, kind="video"),
        image=tensor("uint8", -1, -1, 1, kind="image"),
        loose=tensor("uint8", -1, -1, encoding="bytes"),
        maybe=tensor("float64", optional=True),
        objects=sequence(group(box=tensor("float32", 4, kind="boundingBox"), label=node("classLabel", numClasses="2"))),
        pair=sequence(tensor("bool"), 2),
        table=sequence(sequence(node("text"))),
        text=node("translation", languages=["de"]),
        zipped=sequence(tensor("int8", 2, encoding="zlib")),
    )
    assert ingest.stream(prepare(tmp_path, {"train": [[]]}, features)).schema == {
        "audio": Ragged("int64"),
        "depth": Fixed("binary"),
        "frames": Ragged(Image((4, 6))),
        "image": Image(mode="L"),
        "loose/shape": Fixed("int32", (2,)),
        "loose/value": Raw("uint8", (None,)),
        "maybe": Fixed("float64", nullable=True),
        "objects/box": Ragged("float32", (4,)),
        "objects/label": Ragged("int64"),
        "pair": Fixed("bool", (2,)),
        "table/ragged_flat_values": Ragged("string"),
        "table/ragged_row_lengths_0": Ragged("int64"),
        "text/de": Fixed("string"),
        "zipped": Ragged(Raw("int8", (2,), compression="zlib")),
    }


def test_the_form_of_older_versions(tmp_path):
    def old(name, **content):
        return {"type": f"{PREFIX}.module.{name}", "content": content}

    features = old(
        "FeaturesDict",
        type=old("Image", shape=[None, None, 3], dtype="uint8", encoding_format="png"),
        boxes=old("Sequence", feature=old("BBoxFeature", shape=[4], dtype="float32"), length=None),
        zipped=old("Tensor", shape=[2], dtype="uint8", encoding="zlib"),
    )
    record = example(
        type=blobs(encoded(photo(3, 4), "PNG")), boxes=floats(0, 0, 1, 1), zipped=blobs(zlib.compress(b"\1\2"))
    )
    found = table(ingest.stream(prepare(tmp_path, {"train": [[0]]}, features, lambda n: record)))
    assert np.array_equal(tensors(found["type"]), [photo(3, 4)])
    assert found.drop_columns("type").to_pylist() == [{"boxes": [[0, 0, 1, 1]], "zipped": [1, 2]}]


def test_a_custom_feature_falls_back_to_inference_with_a_warning(tmp_path):
    features = group(id={"pythonClassName": "mine.Custom", "jsonFeature": {"json": "{}"}})
    with pytest.warns(ingest.IngestWarning, match=r"'id' is of the class 'mine\.Custom'.*inferred"):
        assert column(ingest.stream(prepare(tmp_path, features=features), split="test")) == [3]


def test_a_public_data_set(corpus):
    folder, key = corpus / "tfrecord" / "tfds_bridge_dataset", "steps/observation/image_0"
    found = table(ingest.stream(folder, split="train"))
    stored = table(ingest.stream(folder / "1.0.0" / "*-train.*"))
    assert len(found) == 25
    assert np.array_equal(tensors(found["steps/action"]), np.reshape(stored["steps/action"].to_pylist(), (25, 10, 7)))
    expected = [np.asarray(PIL.Image.open(io.BytesIO(data))) for data in stored[key][24].as_py()]
    assert np.abs(np.array(tensors(found[key][24:])[0]) - expected).max() <= 1
