"""Delimiters of several characters, columns aligned with blanks, and stray quotes."""

import random

import pytest

import ingest

FILMS = [(1, "Slow River", 1991), (2, "Night Train: The Return", 1994), (3, "Paper, Kites|Up", 1998)]
CARS = [(21.0, 4, 110.0, "red wagon"), (9.5, 8, 305.0, "blue van"), (30.0, 4, 98.5, "small green car")]


def values(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def joined(rows, delimiter):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("header", [[], [("id", "title", "year")]])
@pytest.mark.parametrize("delimiter", ["::", "||", "|~|", "~^~", " ||| ", "<SEP>", "@@"])
def test_a_long_delimiter_is_found_or_given(table, delimiter, header):
    text = joined(header + FILMS, delimiter)
    assert values(table(text)) == values(table(text, delimiter=delimiter)) == FILMS


@pytest.mark.parametrize("size", [5, 64, 1 << 20])
@pytest.mark.parametrize("delimiter", ["::", "§", " | ", "\t\t", "whitespace", "aligned"])
def test_quoted_cells_between_long_delimiters(save, block_bytes, delimiter, size):
    block_bytes(size)
    rng, mark = random.Random(size), {"whitespace": " ", "aligned": "   "}.get(delimiter, delimiter)
    pieces = ["a", ":", "|", " ", "\t", '"', "\n", "é", mark, "x" * 70]
    expected = [(n, *("".join(rng.choices(pieces, k=rng.randrange(4))) for _ in "ab")) for n in range(30)]
    cells = [(n, *(c if c.isalpha() else '"' + c.replace('"', '""') + '"' for c in row)) for n, *row in expected]
    stream = ingest.stream(save(joined(["nab", *cells], mark)), format=ingest.Csv(delimiter=delimiter), workers=3)
    assert values(stream.to_table()) == sorted(values(stream.shuffle().to_table())) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('21.0   4   110.0\t"red wagon"\n9.5    8   305.0\t"blue van"\n30.0   4   98.5\t"small green car"\n', CARS),
        ("mpg   n  hp     car name\n21.0  4  110.0  red wagon\n 9.5  8  305.0  blue van\n"
         "30.0  4   98.5  small green car \n", CARS),
        ("  CP  0.49  im \n AAT  0.07  cp\n", [("CP", 0.49, "im"), ("AAT", 0.07, "cp")]),
        ("A11 6 A34 1169\nA12 48 A32 5951\n", [("A11", 6, "A34", 1169), ("A12", 48, "A32", 5951)]),
        ("1.5\t2\t3\n4.5\t\t5\t6\n7.5\t8\t\t9\n", [(1.5, 2, 3), (4.5, 5, 6), (7.5, 8, 9)]),
        ("name   city\nAnn    Oslo\nBo     Ulm\n", [("Ann", "Oslo"), ("Bo", "Ulm")]),
        ("name      age\nAnn Lee   31\nBo Li     4\nCy Ray    5\n", [("Ann Lee", 31), ("Bo Li", 4), ("Cy Ray", 5)]),
        ("1,05   2,5\n3,25  14,5\n", [(1.05, 2.5), (3.25, 14.5)]),
        ("1 2 \n3 4\n", [(1, 2), (3, 4)]),
        ("# cars\n1  a\n2  b\n", [(1, "a"), (2, "b")]),
        ("1::::3\n4::5::6\n", [(1, None, 3), (4, 5, 6)]),
        ('1:::"a::2\n3::b::4\n', [(1, ':"a', 2), (3, "b", 4)]),
        # These have no long delimiter.
        ("1\t0.5 0.25\n2\t0.1 0.2\n", [(1, "0.5 0.25"), (2, "0.1 0.2")]),
        ("id\tx\n1\t0.5  0.25\n2\t0.1  0.2\n3\t0.1  0.2\n", [(1, "0.5  0.25"), (2, "0.1  0.2"), (3, "0.1  0.2")]),
        ("1\t\t3\n\t5\t6\n", [(1, None, 3), (None, 5, 6)]),
        ("1,std::map\n2,std::set\n", [(1, "std::map"), (2, "std::set")]),
        ("name\nstd::map\nstd::set\n", [("std::map",), ("std::set",)]),
        ("1||2\n3||4\n", [(1, None, 2), (3, None, 4)]),
        ("address\n12 Elm 3\n7 Oak 4\n", [("12 Elm 3",), ("7 Oak 4",)]),
    ],
)  # fmt: skip
def test_what_is_found(table, text, expected):
    assert values(table(text)) == expected


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("name age\nAnn 31\nBo 4\n", 'delimiter="whitespace"'),
        ("name::city\nAnn::Oslo\n", 'delimiter="::"'),
        ("name  n  m\nAnn   1\nBo       2\nCy    1  2\n", 'delimiter="aligned"'),
    ],
)
def test_one_column_that_may_be_several_is_a_warning(table, text, advice):
    with pytest.warns(ingest.IngestWarning, match=advice):
        assert table(text, header=True).num_columns == 1


def test_a_pattern_is_no_delimiter(table):
    assert values(table("1  a\n2\tb\n", delimiter=r"\s+")) == [(1, "a"), (2, "b")]
    with pytest.raises(ingest.DataError, match="not a regular expression"):
        table("1;2\n", delimiter="[,;]")


STRAY = [(1, '"so it begins', 0), (2, "plain", 1), (3, 'so it ends"', 0), (4, "last", 1)]


@pytest.mark.parametrize("before", [0, 6000])
@pytest.mark.parametrize("delimiter", ["\t", ",", "::"])
def test_stray_quotes_never_merge_rows_silently(save, delimiter, before):
    expected = [(0, "a" * 200, 1)] * before + STRAY
    folder = save(joined([("id", "text", "label"), *expected], delimiter))
    stream = ingest.stream(folder, {"id": "int64", "text": "string"})
    for read in (stream.to_table, stream.shuffle().to_table, stream.count):
        with pytest.raises(ingest.CorruptRecordError, match=rf"line {before + 2}: .*next 2 .*quote=None"):
            read()
    assert values(ingest.stream(folder, format=ingest.Csv(quote=None)).to_table()) == expected
    assert ingest.stream(folder, format=ingest.Csv(quote='"')).count() == before + 2


@pytest.mark.parametrize("text", ['text\tother\n"Go\tVa\nNow"\tLà\n', '1\t"a\r\n\r\n2\tb"\r\n3\tc\r\n'])
def test_stray_quotes_over_two_lines(table, text):
    with pytest.raises(ingest.CorruptRecordError, match="quote=None"):
        table(text)


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ('id\tcode\n1\t"if x:\n\ty"\n', "if x:\n\ty"),
        ('id\ttext\n1\t"intro\nname\tvalue"\n', "intro\nname\tvalue"),
        ('id,text\n1,"Hello\nworld, again\nand, again"\n', "Hello\nworld, again\nand, again"),
        ('id\ttext\n0\t"a ""b"""\n1\t"x\n2\ty"\n', "x\n2\ty"),
    ],
)
def test_real_cells_with_lines_are_kept(table, text, last):
    assert values(table(text))[-1] == (1, last)


@pytest.mark.parametrize("rows", [300, 30_000])
def test_a_total_is_seen_at_the_end_of_a_long_file(table, rows):
    text = "item,x\n" + "a,1\n" * rows + f"Total,{rows}\n"
    with pytest.warns(ingest.IngestWarning, match="last row .*comment='Total'"):
        assert table(text).num_rows == rows + 1
    assert table(text, comment="Total").num_rows == rows


def test_numbers_that_may_be_lists_or_dates(table):
    text = 'id,items\n1,"101,205,307"\n2,"410,512"\n'
    with pytest.warns(ingest.IngestWarning, match='may be a list.*thousands=""'):
        table(text)
    assert table(text, thousands=",")["items"][1].as_py() == 410_512
    assert table(text + '3,"1,000"\n')["items"][0].as_py() == 101_205_307
    with pytest.warns(ingest.IngestWarning, match="'Order Date'.*count of days"):
        table("id,Order Date\n1,45322\n2,45323\n")
    assert table("id,updates\n1,45322\n").num_rows == 1


@pytest.mark.parametrize("line", ["Room {} floor 2", "**{}** stars!!", "https://a.org/?a={}&&b==2", "2001:db8::{}"])
def test_a_column_of_text_with_marks_and_numbers_stays_whole(table, line):
    lines = [line.format(n) for n in range(4)]
    assert table("\n".join(lines), header=False, schema={"text": "string"})["text"].to_pylist() == lines


def test_one_name_says_that_there_is_one_column(read):
    assert read("1::a\n2::b\n", names=["id"]) == {"id": ["1::a", "2::b"]}
