"""Stream any TFRecord, Parquet or CSV files in shuffled batches: python examples/first_stream.py URI"""

import sys

import ingest

batches = ingest.stream(sys.argv[1]).shuffle(seed=1).batch(256)
print(batches)
for step, batch in enumerate(batches.take(3)):
    print(f"Batch {step + 1} of {len(batches)}: {batch.num_rows} rows, {batch.nbytes:,} bytes")
