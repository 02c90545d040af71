"""The dumps of Postgres, MySQL and Spark. `check_dumps.py` holds the writers here to the real programs."""

import random
import re

import pytest
from support.streams import check_resumes_at_every_step

import ingest

PIECES = ["a", "N", "n", "7", " ", ",", "\t", '"', "\n", "\r\n", "\r", "\\", "\\N", "\\.", "\b", "é", "#", "x" * 70]
SPARK_PART = "part-00000-24614f62-134d-4856-934c-5eb24223e735-c000.csv"


def postgres(cell):
    escapes = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\b": "\\b"}
    return "\\N" if cell is None else cell.translate(str.maketrans(escapes))


def mysql(cell):
    return "\\N" if cell is None else re.sub(r"([\\\n\t])", r"\\\1", cell)


def mysql_enclosed(cell):
    return "\\N" if cell is None else '"' + re.sub(r'([\\\n"])', r"\\\1", cell) + '"'


def mysql_windows(cell):
    return "\\N" if cell is None else '"' + re.sub(r'([\\\r"])', r"\\\1", cell) + '"'


def spark(cell):
    needs_quotes = cell == "" or re.search('[,"\n\r]', cell or "")
    return '"' + re.sub(r'([\\"])', r"\\\1", cell) + '"' if needs_quotes else cell or ""


WRITERS = {postgres: "\t\n", mysql: "\t\n", mysql_enclosed: ",\n", mysql_windows: ";\r\n", spark: ",\n"}


def values(stream):
    return [tuple(row.values()) for row in stream.to_table().to_pylist()]


@pytest.fixture
def rows_of(save):
    return lambda *contents, schema=None, **options: values(
        ingest.stream(save(*contents), schema, format=ingest.Csv(**options))
    )


@pytest.mark.parametrize("size", [7, 64, 1 << 20])
@pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.__name__)
def test_random_rows_come_back_wherever_blocks_end(save, block_bytes, writer, size):
    block_bytes(size)
    rng, marks, dialect = random.Random(size), WRITERS[writer], writer.__name__.split("_")[0]
    texts = [
        None if rng.random() < 0.2 else "".join(rng.choices(PIECES, k=rng.choice([0, 1, 2, 5]))) for _ in range(80)
    ]
    expected = [(n, texts[n], texts[-n]) for n in range(40)]
    lines = [marks[0].join([str(n), *map(writer, cells)]) + marks[1:] for n, *cells in expected]
    folder = save("".join(lines[:30]), "".join(lines[30:]))
    stream = ingest.stream(folder, format=ingest.Csv(dialect=dialect), workers=3)
    assert values(stream) == sorted(values(stream.shuffle())) == expected
    with pytest.raises((ingest.DataError, ingest.IngestWarning), match=f'dialect="{dialect}"'):
        values(ingest.stream(folder))


def test_a_dump_resumes_and_its_state_knows_the_dialect(save, block_bytes):
    block_bytes(16)
    folder = save("".join(f"{n}\ta\\\n{n}\\\tb\n" for n in range(12)))
    check_resumes_at_every_step(lambda: ingest.stream(folder, format=ingest.Csv(dialect="mysql")).shuffle().batch(5))
    state = ingest.stream(folder, format=ingest.Csv(dialect="mysql")).state_dict()
    with pytest.raises(ingest.StateError):
        ingest.stream(folder, format=ingest.Csv(dialect="postgres")).load_state_dict(state)


@pytest.mark.parametrize(
    ("dialect", "cell"), [("postgres", r"one\ntwo\tthree"), ("mysql", "one\\\ntwo\\\tthree")], ids=["postgres", "mysql"]
)
def test_a_database_dump_keeps_its_nulls_and_escapes(rows_of, dialect, cell):
    text = f'1\t{cell}\t5\n2\t\\N\t\\N\n3\t\\\\N\t7\n4\t"a" b\\nc\t8\n'
    assert rows_of(text, dialect=dialect) == [
        (1, "one\ntwo\tthree", 5),
        (2, None, None),
        (3, r"\N", 7),
        (4, '"a" b\nc', 8),
    ]


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("postgres", "1\tt\n2\tf\n\\.\n\n\n", [(1, True), (2, False)]),
        ("postgres", "a b\n\n\\N\n\\\\.\n\\.\n\n\n", [("a b",), ("",), (None,), ("\\.",)]),
        ("postgres", "1\t\\101\\x41\\v\\q\r\n", [(1, "AA\vq")]),
        ("postgres", "Ann\tOslo\n#Bo\t\n\t\n\\N\t\\N\n", [("Ann", "Oslo"), ("#Bo", ""), ("", ""), (None, None)]),
        ("postgres", "\\N\t\\N\n1\t101,205,307\n", [(None, None), (1, "101,205,307")]),
        ("postgres", "1\t12\n2\t\n", [(1, "12"), (2, "")]),
        ("postgres", "id|note\n1|a\\|b\n", [(1, "a|b")]),
        ("PostgreSQL", '1\t"a"\n', [(1, '"a"')]),
        ("mysql", "1\ta\rb\\0\\Z\n2\tc\r\n", [(1, "a\rb\0\x1a"), (2, "c\r")]),
        ("mysql", "1\ta\r\n2\tb\r\n", [(1, "a"), (2, "b")]),
        ("mysql", '1\t"a"\n2\tb\n', [(1, '"a"'), (2, "b")]),
        ("mysql", '1\t"a\tb"\n2\t\\N\n', [(1, "a\tb"), (2, None)]),
        ("mysql", "id\tn\n1\tNULL\n2\t3\n", [(1, None), (2, 3)]),
        ("spark", 'id,text\n1,"say \\"hi\\", then go"\n2,logs\\today\n3,"a\\\\b,c"\n',
         [(1, 'say "hi", then go'), (2, r"logs\today"), (3, r"a\b,c")]),
        ("spark", 'n,a,b\n1,"",x\\\n,,\n3,\\N,"\\n,"\n', [(1, "", "x\\"), (None, None, None), (3, "\\N", "\\n,")]),
    ],
)  # fmt: skip
def test_what_the_programs_write(rows_of, dialect, text, expected):
    assert rows_of(text, dialect=dialect) == expected


def test_options_and_schemas_with_a_dialect(rows_of):
    assert rows_of("\\\\x00ff\n\\N\n", schema={"b": ingest.Fixed("binary", nullable=True)}, dialect="postgres") == [
        (b"\0\xff",),
        (None,),
    ]
    assert rows_of("1\t\n2\t\\N\n", dialect="mysql", record_defaults=[0, "?"]) == [(1, ""), (2, "?")]
    blob = b"\1\2\xff\xfe\3\4\xf0"
    assert rows_of(b"1\t\\0" + blob, schema={"id": "int8", "b": "binary"}, dialect="mysql") == [(1, b"\0" + blob)]
    assert rows_of("1\t\n2\t3\n", dialect="postgres", null_values=[""]) == [(1, None), (2, 3)]
    assert rows_of('1\t"a"\n', dialect="mysql", quote=None) == [(1, '"a"')]
    assert rows_of('1\t"a"\n2\tb\n', dialect="mysql", quote='"') == [(1, "a"), (2, "b")]
    with pytest.raises(ingest.SchemaError, match=r"line 2.*nullable"):
        rows_of("a\n\\N\n", schema={"text": "string"}, dialect="postgres")
    with pytest.raises(ingest.DataError, match="FORMAT csv"):
        rows_of("1,a\n2,b\n", dialect="postgres")
    with pytest.warns(ingest.IngestWarning, match="may be data"):
        assert rows_of("name\tcity\nAnn\tOslo\n", dialect="mysql") == [("Ann", "Oslo")]


@pytest.mark.parametrize(
    ("text", "options", "dialect"),
    [
        ("1\ta\\nb\n2\t\\N\n", {}, "postgres"),
        ("1\ta\n2\t\\N\n", {}, "postgres"),
        ("1\ta\t\\N\n", {"escape": "\\"}, "postgres"),
        ("1\ta\\\nb\t2\n3\tc\t\\N\n", {}, "mysql"),
        ("1,a\\,b\n2,c\n3,d\n", {}, "mysql"),
        ('a,b\n1,"5\\""\n', {}, "spark"),
        ("--\n-- PostgreSQL database dump\n--\n", {}, "postgres"),
    ],
)
def test_a_plain_dump_with_no_dialect_is_an_error(rows_of, text, options, dialect):
    with pytest.raises(ingest.DataError, match=f'dialect="{dialect}"'):
        rows_of(text, **options)


MAY_BE_DUMPS = {
    "1\ta\\nb\n2\tc\n": "postgres",
    "id\ttext\n1\ta\n2\t\\N\n": "postgres",
    "1,a\n2,\\N\n": "mysql",
    '1\t"a"\t\\N\n2\tb\t3\n': "postgres",
    'id,text\n1,"a\\\\b,c"\n': "spark",
}


@pytest.mark.parametrize("text", MAY_BE_DUMPS)
def test_what_may_be_a_dump_is_read_as_written_with_one_warning(save, text):
    folder = save(text)
    with pytest.warns(ingest.IngestWarning, match=f'dialect="{MAY_BE_DUMPS[text]}"') as caught:
        table = ingest.stream(folder).to_table()
    assert len(caught) == 1
    with pytest.warns(ingest.IngestWarning, match="dialect="):
        ingest.stream(folder, table.schema)
    assert ingest.stream(folder, format=ingest.Csv(dialect="standard")).to_table() == table


def test_the_nulls_of_spark_are_not_lost_in_silence(tmp_path):
    (tmp_path / SPARK_PART).write_text('id,text\n1,""\n2,\n3,a\n')
    with pytest.warns(ingest.IngestWarning, match='dialect="spark"'):
        ingest.stream(tmp_path)


def test_signs_of_a_dump_past_the_sample(save):
    start = f"1\t{'a' * 200}\n" * 6000
    folder = save(start + "2\ta\\nb\n")
    with pytest.warns(ingest.IngestWarning, match='dialect="postgres"'):
        ingest.stream(folder).to_table()
    assert ingest.stream(folder, format=ingest.Csv(dialect="standard")).to_table().num_rows == 6001
    with pytest.raises(ingest.SchemaError, match=r'line 6001.*dialect="postgres"'):
        ingest.stream(save(start + "2\t\\N\n"), {"id": "int8", "text": "string"}, on_error="skip").to_table()


@pytest.mark.parametrize(
    "text",
    [
        "id\tpath\n1\tC:\\temp\\new\n",
        "id\tformula\n1\t\\frac{\\alpha}{2}\n",
        "id,code\n1,a\\nb\n",
        'id,json\n1,"{""path"": ""a\\\\b""}"\n',
        'id,path\n1,"\\\\server\\share,x"\n',
        "1\t\\N\n2\t3\n",
    ],
)
def test_other_backslashes_are_no_cause_for_a_message(table, text):
    assert table(text) == table(text, dialect="standard")
