import pickle
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, struct_pb2
from support.decoding import encoded, photo, table, tensors
from support.records import field, numbered, varint, write

import ingest
from ingest import Fixed, Proto, Ragged

Field = descriptor_pb2.FieldDescriptorProto
SCALARS = [name[5:].lower() for name in Field.Type.keys() if name[5:] not in ("GROUP", "MESSAGE", "ENUM")]  # noqa: SIM118


def define(syntax, **messages):
    """Classes built at run time. A field is "[repeated] type name number", and may end in "oneof"."""
    file = descriptor_pb2.FileDescriptorProto(name="test.proto", syntax=syntax)
    file.enum_type.add(name="Colour", value=[{"name": "RED", "number": 0}, {"name": "BLUE", "number": -3}])
    for name, lines in messages.items():
        message = file.message_type.add(name=name)
        for line in lines:
            kind, name, number, *oneof = line.removeprefix("repeated ").split()
            label = "LABEL_REPEATED" if line.startswith("repeated ") else "LABEL_OPTIONAL"
            added = message.field.add(name=name, number=int(number), label=label, oneof_index=0 if oneof else None)
            if oneof and not message.oneof_decl:
                message.oneof_decl.add(name="choice")
            if kind.startswith("map:"):
                entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
                for number, (part, kind) in enumerate(
                    zip(("key", "value"), line.split()[1].split(":")[1:], strict=True), 1
                ):
                    set_type(entry.field.add(name=part, number=number, label="LABEL_OPTIONAL"), kind)
                kind = f"{message.name}.{entry.name}"
            set_type(added, kind)
    pool = descriptor_pool.DescriptorPool()
    return message_factory.GetMessageClass(
        pool.AddSerializedFile(file.SerializeToString()).message_types_by_name["Root"]
    )


def set_type(added, kind):
    if kind in SCALARS:
        added.type = Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        added.type, added.type_name = "TYPE_ENUM" if kind == "Colour" else "TYPE_MESSAGE", f".{kind}"


def everything(syntax):
    kinds = [*SCALARS, "Colour"]
    leaves = [f"{kind} one_{kind} {n + 1}" for n, kind in enumerate(kinds)]
    leaves += [f"repeated {kind} many_{kind} {n + 2000}" for n, kind in enumerate(kinds)]
    inner = ["Leaf leaf 99", "repeated Leaf leaves 98", "repeated map:string:Leaf named 97"]
    inner += ["repeated map:sint32:double weights 96", "int32 a 95 oneof", "Leaf b 94 oneof", "Empty empty 93"]
    return define(syntax, Root=[*leaves, *inner], Leaf=leaves, Empty=[])


def repeats(each):
    return each.is_repeated if hasattr(each, "is_repeated") else each.label == each.LABEL_REPEATED


def any_value(rng, each):
    bits = 64 if each.cpp_type in (each.CPPTYPE_INT64, each.CPPTYPE_UINT64) else 32
    choices = {
        each.CPPTYPE_BOOL: [False, True],
        each.CPPTYPE_ENUM: [0, -3],
        each.CPPTYPE_FLOAT: [0.0, -1.5, 2.0**100],
        each.CPPTYPE_DOUBLE: [0.0, 0.1, -1e300],
        each.CPPTYPE_STRING: ["", "é", "a\0" * 70] if each.type == each.TYPE_STRING else [b"", b"\xff\0"],
        **dict.fromkeys([each.CPPTYPE_UINT32, each.CPPTYPE_UINT64], (0, 300, 2**bits - 1)),
    }
    return rng.choice(choices.get(each.cpp_type, [0, -1, 128, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))]))


def filled(message, rng):
    message.SetInParent()
    for each in message.DESCRIPTOR.fields:
        held, inner = getattr(message, each.name), each.message_type
        for _ in range(rng.choice([0, 0, 1, 3] if repeats(each) else [0, 1])):
            if inner and inner.GetOptions().map_entry:
                key, value = inner.fields
                if value.message_type:
                    filled(held[any_value(rng, key)], rng)
                else:
                    held[any_value(rng, key)] = any_value(rng, value)
            elif inner:
                filled(held.add() if repeats(each) else held, rng)
            elif repeats(each):
                held.append(any_value(rng, each))
            else:
                setattr(message, each.name, any_value(rng, each))
    return message


def plain(value):
    """What the protobuf library holds, in the form of Arrow's `to_pylist`."""
    if hasattr(value, "ListFields"):
        fields = value.DESCRIPTOR.fields
        is_unset = {f.name: not repeats(f) and f.has_presence and not value.HasField(f.name) for f in fields}
        return {f.name: None if is_unset[f.name] else plain(getattr(value, f.name)) for f in fields} or b""
    if hasattr(value, "keys"):
        return {key: plain(value[key]) for key in value}
    return [plain(each) for each in value] if hasattr(value, "append") else value


def rows_of(stream):
    return table(stream).to_pylist(maps_as_pydicts="strict")


@pytest.mark.parametrize("syntax", ["proto2", "proto3"])
def test_agrees_with_protobuf_on_whole_merged_and_mangled_records(tmp_path, syntax):
    root, rng = everything(syntax), random.Random(0)
    records = [b"", *(filled(root(), rng).SerializeToString() for _ in range(30))]
    records += [rng.choice(records) + field(500, b"unknown") + rng.choice(records) for _ in range(20)]
    records += [(record := rng.choice(records))[: rng.randrange(len(record) + 1)] for _ in range(30)]
    expected = []
    for record in records:
        try:
            expected.append(plain(root.FromString(record)))
        except Exception:
            continue
    stream = ingest.stream(write(tmp_path / "a", records), format=Proto(root), on_error="skip")
    assert rows_of(stream) == expected
    assert 0 < len(stream.stats.skipped) == len(records) - len(expected)

    assert ingest.Schema.from_yaml(stream.schema.to_yaml()) == stream.schema
    pq.write_table(table(stream), tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist(maps_as_pydicts="strict") == expected


def test_groups(tmp_path):
    file = descriptor_pb2.FileDescriptorProto(name="group.proto")
    root = file.message_type.add(name="Root")
    root.nested_type.add(name="Part").field.add(name="n", number=1, type="TYPE_INT32", label="LABEL_OPTIONAL")
    root.field.add(name="part", number=20, type="TYPE_GROUP", type_name=".Root.Part", label="LABEL_REPEATED")
    built = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    root = message_factory.GetMessageClass(built.message_types_by_name["Root"])
    path = write(tmp_path / "a", [root(part=[{"n": 7}, {}]).SerializeToString()])
    assert rows_of(ingest.stream(path, format=Proto(root))) == [{"part": [{"n": 7}, {"n": None}]}]


Tree = define("proto3", Root=["int32 n 1", "repeated Root children 2", "Root parent 3"])


def tree(depth):
    return b"\x08" + varint(depth) + (field(2, tree(depth - 1)) if depth > 1 else b"")


def test_a_recursive_type_unfolds_as_far_as_the_data_goes(tmp_path):
    path = write(tmp_path / "a", [tree(1), tree(2)])
    for _ in "inferred", "cached":
        assert rows_of(ingest.stream(path, format=Proto(Tree))) == [
            {"n": 1, "children": [], "parent": None},
            {"n": 2, "children": [{"n": 1, "children": [], "parent": None}], "parent": None},
        ]
    # Where a schema stops, messages are kept as their bytes.
    schema = ingest.stream(path, format=Proto(Tree)).schema
    (row,) = rows_of(ingest.stream(write(tmp_path / "b", [tree(4)]), schema, format=Proto(Tree)))
    assert row["children"][0]["children"] == [tree(2)]


def test_a_branching_recursive_type_stays_small(tmp_path):
    message = json_format.ParseDict({"a": [1, {"b": "c"}]}, struct_pb2.Struct())
    stream = ingest.stream(write(tmp_path / "a", [message.SerializeToString()]), format=Proto(struct_pb2.Struct))
    one, inner = rows_of(stream)[0]["fields"]["a"]["list_value"]["values"]
    assert (one["number_value"], inner["struct_value"]["fields"]["b"]["string_value"]) == (1, "c")
    assert len(str(stream.schema)) < 2000


@pytest.mark.parametrize("limit", [1, 3, 32])
def test_nesting_is_limited(tmp_path, limit):
    path = write(tmp_path / "a", [tree(limit), tree(limit + 1), tree(200)])
    stream = ingest.stream(path, format=Proto(Tree), limits=ingest.Limits(nesting=limit), on_error="skip")
    whole = table(stream)
    assert whole["n"].to_pylist() == [limit]
    assert ["Limits.nesting" in each.reason for each in stream.stats.skipped] == [True, False]
    assert ingest.Schema.from_yaml(stream.schema.to_yaml()) == stream.schema
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), whole.schema) as writer:
        writer.write(whole)
    assert pa.ipc.open_stream(sink.getvalue()).read_all() == whole
    pq.write_table(whole, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == whole.to_pylist()


def test_a_type_that_unfolds_without_end_is_refused(tmp_path):
    levels = {f"L{n}": [f"L{n + 1} left 1", f"L{n + 1} right 2"] for n in range(30)}
    root = define("proto3", Root=["L0 top 1"], **levels, L30=["int32 n 1"])
    with pytest.raises(ingest.SchemaError, match=r"Limits\.features"):
        ingest.stream(write(tmp_path / "a", [b""]), format=Proto(root), limits=ingest.Limits(features=1000))


Sample = define(
    "proto2",
    Root=["int64 id 1", "bytes image 2", "repeated float box 3", "Note note 4"],
    Note=["string text 1", "int32 stars 2"],
)


def test_a_schema_selects_converts_and_decodes(tmp_path):
    sample = Sample(id=5, image=encoded(photo(4, 4), "PNG"), box=[1, 2], note={"text": "hi", "stars": 3})
    path = write(tmp_path / "a", [sample.SerializeToString()])
    schema = {
        "note": pa.struct([("stars", pa.int8())]),
        "packed": Fixed("binary", key="note"),
        "box": Fixed("float64", (2,)),
        "any": Ragged("float32", key="box"),
        "id": "int32",
        "image": ingest.Image(),
    }
    found = table(ingest.stream(path, schema, format=Proto(Sample)))
    assert (tensors(found["image"])[0] == photo(4, 4)).all()
    assert found.drop_columns("image").to_pylist() == [
        {"note": {"stars": 3}, "packed": sample.note.SerializeToString(), "box": [1, 2], "any": [1, 2], "id": 5}
    ]
    arrow = pa.schema([("box", pa.large_list(pa.float32())), ("note", pa.struct([("text", pa.large_string())]))])
    assert table(ingest.stream(path, arrow, format=Proto(Sample))) == pa.table(
        [[[1, 2]], [{"text": "hi"}]], schema=arrow
    )
    empty = write(tmp_path / "b", [b""])
    assert rows_of(ingest.stream(empty, {"id": Fixed("int64", default=-1)}, format=Proto(Sample))) == [{"id": -1}]


@pytest.mark.parametrize(
    ("schema", "bad", "words"),
    [
        ({"id": "int64"}, b"", "it is absent"),
        ({"id": "int8"}, Sample(id=300).SerializeToString(), "does not fit int8"),
        ({"id": "uint64"}, Sample(id=-1).SerializeToString(), "does not fit uint64"),
        ({"box": Fixed("float32", 2)}, b"", "does not have 2 values"),
        (None, field(4, field(1, b"\xff")), "'note.text': it holds bytes that are not UTF-8"),
        (None, b"\x08", "not a valid Root"),
    ],
)
def test_a_bad_record_is_located_and_can_be_skipped(tmp_path, schema, bad, words):
    good = Sample(id=1, box=[1, 2]).SerializeToString()
    path = write(tmp_path / "a", [good, bad, good])
    with pytest.raises(ingest.DataError, match=words) as raised:
        list(ingest.stream(path, schema, format=Proto(Sample)))
    assert raised.value.offset == len(good) + 16
    first, second = rows_of(ingest.stream(path, schema, format=Proto(Sample), on_error="skip"))
    assert first == second and first.get("id", 1) == 1 and first.get("box", [1, 2]) == [1, 2]


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"idd": "int64"}, "Root has no field 'idd'; it has 'id', "),
        ({"id": "string"}, "holds int64, not string"),
        ({"box": "float32"}, "is repeated"),
        ({"id": Ragged("int64")}, "not repeated"),
        ({"note": pa.struct([("x", pa.int8())])}, "Note has no field 'x'"),
        ({"box": ingest.Steps("float32")}, "cannot read a field"),
    ],
)
def test_a_schema_that_cannot_fit_is_refused_at_once(tmp_path, schema, words):
    with pytest.raises(ingest.SchemaError, match=words):
        ingest.stream(write(tmp_path / "a", []), schema, format=Proto(Sample))


def test_the_wrong_class_is_refused(tmp_path):
    with pytest.raises(ingest.SchemaError, match="none of the fields of Root"):
        ingest.stream(write(tmp_path / "a", numbered(range(5))), format=Proto(Sample))
    for wrong in Sample(), dict, "Event":
        with pytest.raises(ingest.UsageError, match="message class"):
            Proto(wrong)


def test_a_class_built_at_run_time_reaches_ray_workers(tmp_path, ray_engine):
    samples = [Sample(id=n, image=encoded(photo(2 + n, 4), "PNG"), note={"stars": n}) for n in range(5)]
    path = write(tmp_path / "a", [each.SerializeToString() for each in samples])
    schema = {**ingest.stream(path, format=Proto(Sample)).schema, "image": ingest.Image()}
    option = pickle.loads(pickle.dumps(Proto(Sample)))
    with ingest.stream(path, schema, format=option, engine=ray_engine, workers=1) as stream:
        found = table(stream)
    assert found == table(ingest.stream(path, schema, format=option, engine="local"))
    assert [each.shape for each in tensors(found["image"])] == [(2 + n, 4, 3) for n in range(5)]


def test_conversion(tmp_path):
    path = write(tmp_path / "a", [tree(1), tree(3)])
    ingest.convert(path, tmp_path / "out", format=Proto(Tree), engine="local")
    assert pq.read_table(tmp_path / "out").to_pylist() == rows_of(ingest.stream(path, format=Proto(Tree)))


def test_public_files(corpus):
    event = define(
        "proto3",
        Root=["double wall_time 1", "int64 step 2", "string file_version 3 oneof", "Summary summary 5 oneof"],
        Summary=["repeated Value value 1"],
        Value=["string tag 1", "float simple_value 2 oneof"],
    )
    ranking = define(
        "proto3",
        Root=["repeated Example examples 1", "Example context 2"],
        Example=["Features features 1"],
        Features=["repeated map:string:Feature feature 1"],
        Feature=["Blobs bytes_list 1 oneof", "Floats float_list 2 oneof", "Ints int64_list 3 oneof"],
        Blobs=["repeated bytes value 1"],
        Floats=["repeated float value 1"],
        Ints=["repeated int64 value 1"],
    )
    for name, root, count in ("tb_events", event, 361), ("ranking_elwc", ranking, 10):
        records = table(ingest.stream(corpus / "tfrecord" / name, format="records"))["record"].to_pylist()
        assert len(records) == count
        expected = [plain(root.FromString(record)) for record in records]
        assert rows_of(ingest.stream(corpus / "tfrecord" / name, format=Proto(root))) == expected


def test_ids_of_whole_numbers_are_those_of_their_text(tmp_path):
    root = define("proto2", Root=["uint64 user 1", "repeated sint32 items 2", "string city 3"])
    messages = [root(user=2**64 - 1, items=[-5, 7], city="7"), root()]
    path = write(tmp_path / "events", [each.SerializeToString() for each in messages])
    ids = ingest.Lookup([7, "-5", str(2**64 - 1)], default=7)
    schema = {"user": ids, "items": Ragged(ingest.Lookup([7, "-5"])), "city": ids}
    assert ingest.stream(path, schema, format=Proto(root)).to_table().to_pydict() == {
        "user": [2, 0],
        "items": [[1, 0], []],
        "city": [0, 0],
    }
