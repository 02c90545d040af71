"""Checks that ingest reads what real Postgres, MySQL and Spark write. `.ci/check-dumps` runs it; the usual CI does not.

Each program is given the same random rows and writes them in several ways. With its dialect, each file must give the
rows back, at any block size and shuffled. With no dialect, it must give them back or say which dialect to pass.
The servers listen only on sockets in a temporary folder. `test_csv_dumps.py` keeps samples of what they wrote.
"""

import argparse
import contextlib
import datetime
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import ingest
from ingest.plan import blocks

PIECES = [
    "a",
    "N",
    "n",
    "7",
    " ",
    ",",
    "|",
    "\t",
    '"',
    '""',
    "\n",
    "\r\n",
    "\r",
    "\\",
    "\\N",
    "\\.",
    "\b",
    "\x1a",
    "é語",
    "#",
]
NAMES = ["id", "text", "score", "flag", "day", "last"]

IN_SPARK = """
import sys
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
spark = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
spark.sparkContext.setLogLevel("OFF")
columns = "id long, text string, score double, flag boolean, day date, last string"
table = spark.read.json(sys.argv[1] + "/rows.json", columns)
def writer(table):
    return table.write.options(ignoreLeadingWhiteSpace=False, ignoreTrailingWhiteSpace=False)
writer(table).csv(sys.argv[1] + "/plain")
writer(table).csv(sys.argv[1] + "/header", header=True, compression="bzip2")
writer(table).csv(sys.argv[1] + "/tabs", sep="\\t")
writer(table).csv(sys.argv[1] + "/colons", sep="::")
writer(table.select("text")).csv(sys.argv[1] + "/one", header=True)
print("Spark", spark.version)
"""


def random_rows():
    rng = random.Random(0)

    def text():
        return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 2, 6])))

    def or_null(value):
        return None if rng.random() < 0.15 else value

    day = datetime.date(2024, 2, 29)
    return [
        (n, *map(or_null, (text(), rng.randrange(-999, 999) / 8, rng.random() < 0.5, day, text()))) for n in range(500)
    ]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, **options).stdout


def inserts(rows, as_text):
    def literal(value):
        if isinstance(value, str):
            return as_text.format(value.encode().hex())
        return "null" if value is None else f"'{value}'" if isinstance(value, datetime.date) else str(value)

    values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
    columns = "id int, text text, score double precision, flag boolean, day date, last text"
    return f"create table t ({columns}); insert into t values {values};".encode()


def from_postgres(programs, folder, rows):
    """Yields each file, the options that it needs beside its dialect, and its rows."""
    shutil.chown(folder, "postgres")
    as_owner = {"user": "postgres", "cwd": folder}
    control = [programs / "pg_ctl", "-D", folder / "data", "-l", folder / "log"]
    run(programs / "initdb", "-D", folder / "data", "-E", "utf8", "--no-sync", **as_owner)
    run(*control, "-o", f"-k {folder} -c listen_addresses=", "start", **as_owner)
    try:
        psql = [programs / "psql", "-q", "-v", "ON_ERROR_STOP=1", "-h", folder]
        run(*psql, input=inserts(rows, "convert_from('\\x{}', 'utf8')"), **as_owner)
        print(run(programs / "postgres", "--version").decode().strip())
        for name, how in {"plain": "", "bars": "(delimiter '|')", "header": "(header)"}.items():
            (folder / name).write_bytes(run(*psql, "-c", f"copy t to stdout {how}", **as_owner))
            yield folder / name, {}, rows
        run(*psql, "-c", "create table one as select text from t", **as_owner)
        for table, expected in {"t": rows, "one": [row[1:2] for row in rows]}.items():
            run(programs / "pg_dump", "-h", folder, "-t", table, "-Fd", "-f", folder / table, **as_owner)
            yield next((folder / table).glob("*.dat.gz")), {}, expected
    finally:
        run(*control, "stop", **as_owner)


def from_mysql(programs, folder, rows):
    server = [
        programs / "mysqld",
        "--no-defaults",
        "--user=root",
        f"--datadir={folder}/data",
        f"--log-error={folder}/log",
    ]
    client = [
        programs / "mysql",
        "--no-defaults",
        f"--socket={folder}/socket",
        "-uroot",
        "--default-character-set=utf8mb4",
    ]
    run(*server, "--initialize-insecure")
    offline = ["--skip-networking", "--mysqlx=OFF", f"--socket={folder}/socket", f"--secure-file-priv={folder}"]
    with subprocess.Popen([*server, *offline]) as process:
        try:
            while subprocess.run([*client, "-e", "create database d"], capture_output=True, check=False).returncode:
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.5)
            run(*client, "d", input=inserts(rows, "convert(unhex('{}') using utf8mb4)"))
            print("MySQL", run(*client, "-Ne", "select version()").decode().strip())
            rows = [(*row[:3], None if row[3] is None else int(row[3]), *row[4:]) for row in rows]
            ways = {
                "plain": "",
                "commas": "fields terminated by ','",
                "enclosed": """fields terminated by ',' enclosed by '"'""",
                "optionally": """fields terminated by ',' optionally enclosed by '"'""",
                "windows": """fields terminated by ';' optionally enclosed by '"' lines terminated by '\\r\\n'""",
            }
            for name, how in ways.items():
                run(*client, "d", "-e", f"select * from t into outfile '{folder}/{name}' {how}")
                yield folder / name, {}, rows
            run(*client, "d", "-e", f"select text from t into outfile '{folder}/one'")
            yield folder / "one", {}, [row[1:2] for row in rows]
            (folder / "batch").write_bytes(run(*client, "d", "--batch", "-e", "select * from t"))
            yield folder / "batch", {"null_values": ["NULL"]}, rows
        finally:
            process.terminate()


def from_spark(python, folder, rows):
    lines = [json.dumps(dict(zip(NAMES, row, strict=True)), default=str) for row in rows]
    (folder / "rows.json").write_text("\n".join(lines))
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(python)}
    print(run(python, "-c", IN_SPARK, folder, cwd=folder, env=environment).decode().strip())
    for name in ("plain", "header", "tabs", "colons"):
        yield folder / name, {}, rows
    # Spark writes no line for a lone null.
    yield folder / "one", {}, [row[1:2] for row in rows if row[1] is not None]


def values(stream):
    return [tuple(row.values()) for row in stream.to_table().to_pylist()]


def check(path, dialect, options, expected):
    for blocks.BLOCK_BYTES in (64, 1 << 20):
        with tempfile.TemporaryDirectory() as index:
            stream = ingest.stream(path, format=ingest.Csv(dialect=dialect, **options), index=index)
            found = values(stream)
            assert found == expected, next(((a, b) for a, b in zip(found, expected) if a != b), len(found))  # noqa: B905
            assert sorted(values(stream.shuffle()), key=repr) == sorted(expected, key=repr)
    with warnings.catch_warnings(record=True) as caught, tempfile.TemporaryDirectory() as index:
        warnings.simplefilter("always")
        try:
            is_right, messages = values(ingest.stream(path, index=index)) == expected, []
        except ingest.DataError as error:
            is_right, messages = False, [str(error)]
        messages += [str(each.message) for each in caught]
    assert is_right or any(f'dialect="{dialect}"' in message for message in messages), messages


def main():
    writers = {"postgres": from_postgres, "mysql": from_mysql, "spark": from_spark}
    parser = argparse.ArgumentParser(description=__doc__)
    for dialect in writers:
        parser.add_argument(
            f"--{dialect}", type=Path, help="Its folder of programs or, for Spark, a Python with pyspark."
        )
    for dialect, place in vars(parser.parse_args()).items():
        if place is None:
            continue
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.closing(writers[dialect](place, Path(folder), random_rows())) as files,
        ):
            for path, options, expected in files:
                check(path, dialect, options, expected)
                print(f"  {path.relative_to(folder)}: {len(expected)} rows are right")


if __name__ == "__main__":
    main()
