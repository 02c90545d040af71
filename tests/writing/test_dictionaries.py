import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import ingest


def test_only_columns_that_repeat_get_a_dictionary(tmp_path):
    rng, rows = np.random.default_rng(0), 5000
    columns = {
        "id": np.arange(rows),
        "mostly unique": np.where(rng.random(rows) < 0.1, 0, rng.random(rows)),
        "label": rng.integers(10, size=rows),
        "shop": rng.integers(3000, size=rows),
        "tags": [[n % 3] for n in range(rows)],
    }
    (url,) = ingest.from_tensor_slices(table := pa.table(columns)).to_parquet(tmp_path / "out")
    group = pq.read_metadata(url).row_group(0)
    assert [group.column(n).has_dictionary_page for n in range(5)] == [False, False, True, True, True]
    assert pq.read_table(url).to_pydict() == table.to_pydict()
