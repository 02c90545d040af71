import functools
import warnings

import pytest
from support import csv_files
from support.ray_cluster import embedded_ray  # noqa: F401

import ingest


@pytest.fixture(autouse=True)
def no_stray_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ingest.IngestWarning)
        yield


@pytest.fixture
def save(tmp_path):
    return functools.partial(csv_files.save, tmp_path)


@pytest.fixture
def table(tmp_path):
    return functools.partial(csv_files.table_of, tmp_path)


@pytest.fixture
def read(table):
    return lambda *contents, **options: table(*contents, **options).to_pydict()
