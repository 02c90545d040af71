"""Files as people save them give the table of the clean file, or a message."""

import datetime
import warnings

import pytest

import ingest

CLEAN = {"id": [1, 2, 3], "name": ["Ann", "Bo Li", "Cy"], "price": [1.5, 1234.25, -3.0]}
TEXT = "id,name,price\n1,Ann,1.5\n2,Bo Li,1234.25\n3,Cy,-3\n"
GERMAN = TEXT.replace(",", ";").replace(".", ",")

SAVED = {
    "bom": "\ufeff" + TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "cr cr lf": TEXT.replace("\n", "\r\r\n"),
    "no last newline": TEXT.rstrip(),
    "ctrl-z": TEXT + "\x1a",
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "semicolons": TEXT.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u202f234"),
    "thousands commas": TEXT.replace("1234.25", '"1,234.25"'),
    "apostrophes": TEXT.replace("1234", "1'234"),
    "minus sign": TEXT.replace("-", "\u2212"),
    "spaces": TEXT.replace(",", ", "),
    "spaces and quotes": TEXT.replace(",", ", ").replace("Bo Li", '"Bo Li"').replace(" Cy", '"Cy"'),
    "aligned": "id , name  , price\n1  , Ann   , 1.5\n2  , Bo Li , 1234.25\n3  , Cy    , -3\n",
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in TEXT.splitlines()),
    "blank rows": "\n" + TEXT.replace("\n", "\n\n") + "  \n",
    "empty rows": ",,\n" + TEXT.replace("\n2", "\n,,\n2") + ",,\n",
    "title": "Sales report\n" + TEXT,
    "padded title": "Sales report,,\n,,\n" + TEXT,
    "title with a comma": "Sales, 2024\n\n" + TEXT,
    "title as wide": "Sales, north, final\n\n" + TEXT,
    "title with more commas": "Sales, north, final, by us, for you\n" + TEXT,
    "comma in a german title": "Umsatz, Nord\n" + GERMAN,
    "notes": "# exported 2024-01-01\n# by x, y\n" + TEXT,
    "metadata": "Author:,Ann\nDate:,2024-01-01\n\n" + TEXT,
    "sep line": "sep=;\r\n" + GERMAN,
    "trailing delimiters": TEXT.replace("\n", ",\n"),
    "in rows only": TEXT.replace("\n", ",\n").replace("price,", "price"),
    "in the header only": TEXT.replace("price", "price,"),
    "spaces in names": TEXT.replace("id,name", " id ,name "),
}


@pytest.mark.parametrize("kind", SAVED)
def test_the_same_table_alone_and_beside_a_clean_shard(read, kind):
    assert read(SAVED[kind]) == CLEAN
    if "Ann," in SAVED[kind] and "1234.25" in SAVED[kind] and ", A" not in SAVED[kind]:
        assert read(TEXT, SAVED[kind]) == {name: values * 2 for name, values in CLEAN.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n", {"a": [], "b": []}),
        ("name\nAnn Lee\nBo Li\n", {"name": ["Ann Lee", "Bo Li"]}),
        ("1\n2\n", {"column_0": [1, 2]}),
        ("1,5;2,5\n3,5;4,5\n", {"column_0": [1.5, 3.5], "column_1": [2.5, 4.5]}),
        (" 1.5  2\n-3.5 14\n", {"column_0": [1.5, -3.5], "column_1": [2, 14]}),
        ("1,,\n2,3,4\n,,\n", {"column_0": [1, 2, None], "column_1": [None, 3, None], "column_2": [None, 4, None]}),
        ("x,,\ny,3,4\n", {"column_0": ["x", "y"], "column_1": [None, 3], "column_2": [None, 4]}),
        ("Title,\n,\n1,2\n3,4\n", {"column_0": [1, 3], "column_1": [2, 4]}),
        ("1950,2001\n5,7\n", {"column_0": [1950, 5], "column_1": [2001, 7]}),
        (",a\n0,x\n1,y\n", {"column_0": [0, 1], "a": ["x", "y"]}),
        ("a,a,,a_2,A\n1,2,3,4,5\n", {"a": [1], "a_3": [2], "column_2": [3], "a_2": [4], "A": [5]}),
        ("#id,x\n1,2\n", {"#id": [1], "x": [2]}),
        ("land,2019,2020\nx,1.5,2.5\n", {"land": ["x"], "2019": [1.5], "2020": [2.5]}),
        ("0,1,2\n0.5,0.5,0.5\n", {"0": [0.5], "1": [0.5], "2": [0.5]}),
        ("name,08:00,09:00\nx,1,2\n", {"name": ["x"], "08:00": [1], "09:00": [2]}),
        ("name,25%,50%\nx,1,2\n", {"name": ["x"], "25%": [1], "50%": [2]}),
        ("0,1,2\n0.5,0.5,1\n", {"0": [0.5], "1": [0.5], "2": [1]}),
        (",0\n0,7\n1,9\n", {"column_0": [0, 1], "0": [7, 9]}),
        ("0,1,2\n3,4,5\n", {"column_0": [0, 3], "column_1": [1, 4], "column_2": [2, 5]}),
        ("# a b\n1.5 2\n3.5 4\n", {"column_0": [1.5, 3.5], "column_1": [2, 4]}),
        ("a/1.jpg,cat\nb/22.jpg,dog\n", {"column_0": ["a/1.jpg", "b/22.jpg"], "column_1": ["cat", "dog"]}),
        ("https://a.org/x\nhttp://b.net\n", {"column_0": ["https://a.org/x", "http://b.net"]}),
        ("a@x.org,Ann\nb@y.com,Bo\n", {"column_0": ["a@x.org", "b@y.com"], "column_1": ["Ann", "Bo"]}),
        ("file.name,y\n1.jpg,cat\n", {"file.name": ["1.jpg"], "y": ["cat"]}),
        ("1,6fd1\n0,6816\n0,2871\n1,ab12\n", {"column_0": [1, 0, 0, 1], "column_1": ["6fd1", "6816", "2871", "ab12"]}),
        ("name,tags\nx,1|2|3\ny,4|5|6\n", {"name": ["x", "y"], "tags": ["1|2|3", "4|5|6"]}),
        ("a,b\n1, x\n2,y\n", {"a": [1, 2], "b": [" x", "y"]}),
        ("a,b\n1, x\n", {"a": [1], "b": [" x"]}),
        ("Title\nname,city\nAnn,Oslo\n", {"name": ["Ann"], "city": ["Oslo"]}),
        ("a,b,c\nx,,\ny,,\nz,w,v\n", {"a": ["x", "y", "z"], "b": ["", "", "w"], "c": ["", "", "v"]}),
    ],
)
def test_headers(read, text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("150,4,setosa\n5.1,3.5,0\n4.9,3.0,0\n", r"line 1: .*skip_rows=1"),
        ("good film,pos\nbad,neg\nfine,pos\ngreat,pos\n", r"line 1: .*header="),
        ("Title\n1,2\n3,4\n", r"line 1: .*skip_rows=1"),
        ("t,x\ns,kg\n1,2\n3,4\n5,6\n", r"line 2: .*units.*skip_rows=2"),
        ("a;b,c\nx;y,z\n", r"delimiter="),
        ("a,b\nx,y,z\nu,v,w\n", r"line 2: .*3 cells, not 2.*names="),
        ("a,b,c\n1,2\n", r"line 2, column 'c': .*2 cells, not 3"),
        ("a,b\n1,2\n3,4\n5,6,\n", r"line 4: .*3 cells"),
        (TEXT + "\nSource: us\n", r"line 6.*footer.*on_error"),
        ("Hello there, friend.\nNo commas here\n", r'line 2.*format="text"'),
        ('a,"b\n1,2\n', r"line 1: a quote"),
        ('a,b\n1,"say \\"x\\""\n', r"line 2: .*escape="),
        ("größe,b\n1,2\n".encode("latin-1"), r"line 1: .*encoding="),
        (TEXT.encode("utf-16"), r'encoding="utf-16"'),
        (TEXT.encode("utf-16-le"), r'encoding="utf-16-le"'),
    ],
)
def test_doubt_gives_a_message(read, text, message):
    warnings.filterwarnings("ignore", ".*may be data")
    with pytest.raises(ingest.DataError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message", "options", "last"),
    [
        ("0,1,2,3\n5,0,9,2\n7,7,1,0\n", r"line 1: .*header=True", {"header": True}, 7),
        ("item,x\na,1\nb,2\nTotal,3\n", r"line 4: .*comment='Total'", {"comment": "Total"}, "b"),
        ("item,x\na,1\nb,2\n,\nSource: a census,\n", r"line 5: .*comment='Source:'", {"comment": "Source:"}, "b"),
        ('item,x\na,1\nb,2\n"Sum:",3\n,\n', r"""line 4: .*comment='"Sum:'""", {"comment": '"Sum:'}, "b"),
    ],
)
def test_a_doubtful_row_is_kept_with_a_warning_whose_advice_works(table, text, message, options, last):
    with pytest.warns(ingest.IngestWarning, match=message):
        assert table(text).num_rows == 3
    assert table(text, **options)[0].to_pylist()[1:] == [last]


@pytest.mark.parametrize(
    "text",
    [
        "Alice,Paris\nBob,New York\nChen,Oslo\n",
        "Go.\tVa !\nRun!\tCours !\nWho?\tQui ?\n",
        "positive,What a film that was!\nnegative,dull\nneutral,fine\n",
        "cat,chat\ndog,chien\ncow,vache\n",
        "apple\npear\nplum\n",
    ],
)
def test_text_with_no_header_does_not_lose_its_first_row_in_silence(table, text):
    with pytest.warns(ingest.IngestWarning, match=r"line 1: .*may be data.*header=False"):
        table(text)
    assert table(text, header=False).num_rows == 3
    assert table(text, header=True).num_rows == 2


@pytest.mark.parametrize("header", ["Name,Stadt", "vorname,stadt", "VORNAME,STADT", "First Name,Town", "x,y"])
def test_names_above_text_are_no_cause_for_a_warning(table, header):
    assert table(f"{header}\nAnna,Berlin\nBob,New York\n").column_names == header.split(",")


def test_a_schema_confirms_a_header_above_text(save):
    rows = ingest.stream(save("Vorname,Stadt\nAnna,Berlin\nBob,Ulm\n"), {"Stadt": "string"})
    assert rows.to_table().to_pydict() == {"Stadt": ["Berlin", "Ulm"]}


def test_counting_numbers_are_no_cause_for_a_warning(table):
    assert table("0,1,2,3\n4,5,6,7\n8,9,10,11\n").num_rows == 3


def test_a_byte_that_the_given_encoding_lacks(read):
    with pytest.raises(ingest.DataError, match=r"line 2, column 'b': .*given encoding"):
        read(b"a,b\n1,\x81\n", encoding="cp1252")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x,y\nu,v\n", {"names": ["a", "b"]}, {"a": ["x", "u"], "b": ["y", "v"]}),
        ("x,y\n1,2\n", {"names": ["a", "b"]}, {"a": [1], "b": [2]}),
        ("b,a\nx,y\n", {"names": ["a", "b"]}, {"b": ["x"], "a": ["y"]}),
        ("x\nr,1\ns,2\n", {"names": ["a", "b"], "header": True, "delimiter": ","}, {"a": ["r", "s"], "b": [1, 2]}),
        ("1,2,\n3,4,\n", {"names": ["a", "b"]}, {"a": [1, 3], "b": [2, 4]}),
        ("1,2\n3,4\n", {"header": True}, {"1": [3], "2": [4]}),
        ('"odd\n\na,b\n1,2\n', {"skip_rows": 2}, {"a": [1], "b": [2]}),
        ("a,b\n// it's \"\n1,2\n", {"comment": "//"}, {"a": [1], "b": [2]}),
        ('a\tb\n"x" y\t"\n', {"quote": None}, {"a": ['"x" y'], "b": ['"']}),
        ("a,b\n'x,y',1\n", {"quote": "'"}, {"a": ["x,y"], "b": [1]}),
        ('a,b\n"\\"x",y\\,z\n', {"escape": "\\"}, {"a": ['"x'], "b": ["y,z"]}),
        ("a, b\n1, x\n", {"trim": False}, {"a": [1], "b": [" x"]}),
        ("a:b\nx:1\n", {"delimiter": ":"}, {"a": ["x"], "b": [1]}),
        ("a\n1\n\n2\n", {"skip_blank_rows": False}, {"a": [1, None, 2]}),
        ("a;b\n1.234;x\n", {"decimal": "."}, {"a": [1.234], "b": ["x"]}),
        ("a;b\n1.234;x\n", {"decimal": ","}, {"a": [1234], "b": ["x"]}),
        ('a,b\n"1,234",x\n', {"thousands": ","}, {"a": [1234], "b": ["x"]}),
        ("a\n01/02/2024\n", {"day_first": True}, {"a": [datetime.date(2024, 2, 1)]}),
        ("a\n01/02/2024\n", {"day_first": False}, {"a": [datetime.date(2024, 1, 2)]}),
        ("a,b\n-999,?\n1,\n2,NA\n", {"null_values": [-999, "?"]}, {"a": [None, 1, 2], "b": [None, None, "NA"]}),
        ("a,b\n1,\n2,x\n", {"null_values": [""]}, {"a": [1, 2], "b": [None, "x"]}),
    ],
)
def test_options(read, text, options, expected):
    assert read(text, **options) == expected


@pytest.mark.parametrize(
    "options",
    [{"delimiter": "comma"}, {"delimiter": '|"|'}, {"dialect": "excel"}, {"dialect": "mysql", "delimiter": "\\"},
     {"quote": ",", "delimiter": ","}, {"header": 0}, {"names": "ab"}, {"names": ["a", "a"]},
     {"encoding": "rot13"}, {"decimal": ";"}, {"decimal": ",", "thousands": ","}, {"skip_rows": -1}],
)  # fmt: skip
def test_options_that_cannot_work(options):
    with pytest.raises(ingest.UsageError):
        ingest.Csv(**options)


def test_shards_are_matched_by_name(save, block_bytes):
    block_bytes(16)
    folder = save("", "id,Unit Name\n", "id,Unit Name\n1,a\n", "UNIT_NAME,ID,new\nb,2,0.5\n", "3,c\n", "id\n4\n")
    expected = {"id": [1, 2, 3, 4], "Unit Name": ["a", "b", "c", None], "new": [None, 0.5, None, None]}
    assert ingest.stream(folder).to_table().to_pydict() == expected
    assert ingest.stream(folder).shuffle().to_table().sort_by("id").to_pydict() == expected


def test_names_that_differ_only_in_case_are_not_confused(save):
    stream = ingest.stream(save("UNIT,Unit\n1,2\n", "UNIT\n3\n"))
    assert stream.select("Unit").to_table().to_pydict() == {"Unit": [2, None]}


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("a,b\n1,2\n", "a;b\n1;2\n", "same delimiter"),
        ("a,b\nx,y\n", "u,v\nw,z\n", "names in common"),
        ("1,2\n3,4\n", "a,b\n1,2\n", "has a header, but the first has none"),
        ("a,b\n1,2\n", b"PAR1\x15\x04", "Parquet"),
    ],
)
def test_a_shard_that_does_not_belong(read, first, second, message):
    with pytest.raises(ingest.DataError, match=rf"part-1\.csv.*{message}"):
        read(first, second)


def test_too_many_columns(save):
    with pytest.raises(ingest.SchemaError, match=r"Limits\.features"):
        ingest.stream(save("1," * 50 + "1\n"), limits=ingest.Limits(features=10))
