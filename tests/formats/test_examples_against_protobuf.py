"""The kernel must accept exactly what protobuf accepts, and read the same values."""

import random
import struct

import pytest
from google.protobuf.message import DecodeError
from support import oracle
from support.records import blobs, entry, field, floats, ints, varint, write
from support.streams import rows

import ingest

KINDS = {"bytes": 1, "floats": 2, "ints": 3}
DTYPES = {"bytes": "binary", "floats": "float32", "ints": "int64"}
SCALARS = {"i": "ints", "f": "floats", "b": "bytes", "a_long_name_with_1_in_the_middle": "ints"}
RAGGED = {"ints": "ints", "flöats": "floats", "": "bytes", "a_long_name_with_2_in_the_middle": "floats"}
STEPS = {"steps_i": "ints", "steps_b": "bytes"}
UNREAD = {"other": "ints", "k" * 150: "floats"}
SCHEMA = (
    {key: ingest.Fixed(DTYPES[kind], nullable=True) for key, kind in SCALARS.items()}
    | {key: ingest.Ragged(DTYPES[kind]) for key, kind in RAGGED.items()}
    | {key: ingest.Steps(ingest.Ragged(DTYPES[kind])) for key, kind in STEPS.items()}
)


class Writer:
    """Writes messages in all the forms that protobuf allows."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def rarely(self):
        return self.rng.random() < 0.04

    def unknown(self):
        number = self.rng.choice([4, 15, 16, 2**29 - 1]) << 3
        forms = [
            varint(number) + varint(self.rng.getrandbits(64)),
            varint(number | 1) + bytes(8),
            varint(number | 2) + b"\x02ab",
            varint(number | 3) + b"\x08\x01\x0b\x0c" + varint(number | 4),
            varint(number | 5) + bytes(4),
            b"\x11" + bytes(8),
        ]
        return self.rng.choice(forms) if self.rarely() else b""

    def message(self, parts):
        return b"".join(self.unknown() + part for part in parts) + self.unknown()

    def value(self, kind):
        if kind == "floats":
            return struct.pack("<f", self.rng.uniform(-9, 9))
        if kind == "bytes":
            return self.rng.randbytes(self.rng.choice([0, 1, 5, 130]))
        encoded = varint(self.rng.getrandbits(self.rng.randint(1, 64)))
        overlong = encoded[:-1] + bytes([encoded[-1] | 128, 0])
        return overlong if self.rarely() and len(encoded) < 10 else encoded

    def feature(self, kind, count):
        values, parts = [self.value(kind) for _ in range(count)], []
        while values:
            size = 1 if kind == "bytes" else self.rng.randint(1, len(values)) if self.rarely() else len(values)
            run, values = values[:size], values[size:]
            if kind != "bytes" and self.rarely():
                parts += [(b"\x08" if kind == "ints" else b"\x0d") + value for value in run]
            else:
                parts.append(field(1, b"".join(run)))
        lists = [parts[:1], parts[1:]] if self.rarely() else [parts]
        replaced = self.feature(self.rng.choice(list(KINDS)), 2) if self.rarely() else b""
        return (
            b"" if self.rarely() else replaced + self.message(field(KINDS[kind], self.message(each)) for each in lists)
        )

    def entry(self, key, make_value):
        parts = [field(1, key.encode()), field(2, make_value())]
        parts += [field(2, make_value())] * self.rarely()
        return field(1, self.message(parts[::-1] if self.rarely() else parts[:1] if self.rarely() else parts))

    def record(self):
        def features(kind, count):
            return lambda: self.feature(kind, self.rng.choice([0, 1, 2, 40]) if count is None else count)

        def steps(kind):
            return lambda: self.message(field(1, features(kind, None)()) for _ in range(self.rng.randint(0, 3)))

        context = {key: features(kind, 1) for key, kind in SCALARS.items()}
        context |= {key: features(kind, None) for key, kind in (RAGGED | UNREAD).items()}
        maps = []
        for number, makers in (1, context), (2, {key: steps(kind) for key, kind in STEPS.items()}):
            keys = self.rng.choices(list(makers), k=self.rng.randint(0, len(makers)))
            maps.append(field(number, self.message(self.entry(key, makers[key]) for key in keys)))
        return self.message(maps) + (self.record() if self.rarely() else b"")

    def mutated(self, record):
        at = self.rng.randrange(len(record))
        changes = [
            bytes([self.rng.randrange(256)]),
            bytes([record[at] ^ 1 << self.rng.randrange(8)]),
            b"",
            b"\xff" * 11,
        ]
        return record[:at] if self.rarely() else record[:at] + self.rng.choice(changes) + record[at + 1 :]


def expected_row(record):
    """None where the record must be refused."""

    def values(feature, kind):
        if feature and feature[0] != kind:
            raise ValueError
        return feature and feature[1]

    try:
        context, lists = oracle.parse(record)
        row = {key: values(context.get(key), kind) for key, kind in (SCALARS | RAGGED).items()}
        if any(key in lists and key not in context for key in row) or any(
            k in context and k not in lists for k in STEPS
        ):
            return None
        for key in SCALARS:
            (row[key],) = [None] if row[key] is None else row[key]
        return row | {
            key: [values(step, kind) for step in lists[key]] if key in lists else None for key, kind in STEPS.items()
        }
    except (DecodeError, ValueError):
        return None


@pytest.mark.parametrize("mutate", [False, True])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.thorough
def test_rows_and_refusals_match(tmp_path, seed, mutate):
    writer = Writer(seed)
    records = [writer.record() for _ in range(1500)]
    records[200:] = map(writer.mutated if mutate else bytes, records[200:])
    check_against_protobuf(tmp_path, records)


@pytest.mark.parametrize("seed", range(2))
def test_records_that_stray_from_the_usual_order_of_keys(tmp_path, seed):
    """The parser predicts each key from the one before, so most of these records are alike and the others nearly so."""
    writer, rng, records = Writer(seed), random.Random(seed), []
    for number in range(1500):
        entries = [
            entry("i", ints(number)),
            entry("ints", ints(*range(rng.choice([1, 1, 200])))),
            entry("a_long_name_with_1_in_the_middle", ints(-number)),
            entry("f", floats(number)),
            entry("other", ints(7)),
            entry("", blobs(b"x" * rng.randint(110, 130))),
            entry("b", blobs(b"%d" % number)),
        ]
        at = rng.randrange(len(entries))
        strays = [[], [entries[at], entry("i", ints(5))], [entries[at], entry("b", b"")], [entry("j", ints(5))]]
        entries[at : at + 1] = rng.choice(strays) if rng.random() < 0.2 else [entries[at]]
        record = field(1, b"".join(entries))
        records.append(writer.mutated(record) if number > 50 and rng.random() < 0.3 else record)
    check_against_protobuf(tmp_path, records)


def check_against_protobuf(tmp_path, records):
    expected = [expected_row(record) for record in records]
    stream = ingest.stream(write(tmp_path / "a", records), SCHEMA, on_error="skip")
    batches = list(stream)
    for batch in batches:
        batch.validate(full=True)

    offsets = [0]
    for record in records:
        offsets.append(offsets[-1] + len(record) + 16)
    refused = [offset for offset, row in zip(offsets, expected, strict=False) if row is None]
    assert [each.offset for each in stream.stats.skipped] == refused
    assert [repr(row) for row in rows(batches)] == [repr(row) for row in expected if row is not None]
    assert 50 < len(refused) < 1200


@pytest.mark.parametrize("seed", range(4))
def test_an_inferred_schema_loses_nothing(tmp_path, seed):
    writer = Writer(seed)
    records = [record for record in (writer.record() for _ in range(300)) if expected_row(record) is not None]
    parsed = [oracle.parse(record) for record in records]
    kept = [
        n for n, (context, _) in enumerate(parsed) if all((context.get(k) or [v])[0] == v for k, v in UNREAD.items())
    ]
    found = rows(ingest.stream(write(tmp_path / "a", [records[n] for n in kept])))
    for number, row in zip(kept, found, strict=True):
        context, lists = parsed[number]
        expected = {key: value[1][0] if key in SCALARS else value[1] for key, value in context.items() if value}
        expected |= {key: [step and step[1] for step in steps] for key, steps in lists.items()}
        assert {key: value for key, value in row.items() if value is not None} == expected


def test_text_is_what_python_decodes(tmp_path):
    rng = random.Random(0)
    edges = [0x41, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC2, 0xDF, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5]
    values = [b"a" * rng.randrange(10) + bytes(rng.choices(edges, k=rng.randint(1, 4))) for _ in range(20_000)]
    records = [field(1, field(1, field(1, b"s") + field(2, field(1, field(1, value))))) for value in values]
    stream = ingest.stream(write(tmp_path / "a", records), {"s": "string"}, on_error="skip")
    valid = [value.decode() for value in values if value.decode(errors="ignore").encode() == value]
    assert [row["s"] for row in rows(stream)] == valid
    assert any(len(text.encode()) - len(text) == 3 for text in valid)
