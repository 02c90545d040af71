"""What to write here for the arguments and methods of tf.data, PyTorch, Hugging Face's datasets and pandas."""

_WORKERS = "pass workers= to ingest.stream, whose default is all of this process's cores"
_CSV = "CSV options go in format=ingest.Csv(...)"
_COLUMNS = 'chain select("a", "b"), or name the columns in the schema'
_OUTPUT = "end the chain with torch(), numpy() or jax()"
_AUTOMATIC = "leave it out, since files are read in parallel and ahead, in an order that can be reproduced"

ARGUMENTS = {
    **dict.fromkeys(["num_workers", "num_proc", "num_parallel_calls", "num_parallel_reads"], _WORKERS),
    **dict.fromkeys(["sep", "delimiter", "header", "names", "encoding", "skiprows", "na_values"], _CSV),
    **dict.fromkeys(["columns", "usecols", "remove_columns", "input_columns"], _COLUMNS),
    **dict.fromkeys(["deterministic", "streaming", "prefetch_factor"], _AUTOMATIC),
    **dict.fromkeys(["compression", "compression_type"], "leave it out, since the files' content tells it"),
    **dict.fromkeys(["features", "dtype"], "pass the columns and their types as the schema"),
    "batch_size": "chain batch(n)",
    "batched": "use map_batches or filter_batches",
    "buffer_size": 'leave it out, or give shuffle a size in bytes, as in buffer="1GiB"',
    "collate_fn": "use padded_batch, or chain map(fn) after batch",
    "data_files": "pass the files as the first argument",
    "drop_last": "pass drop_remainder= to batch",
    "num_shards": "call shard(rank, world_size), or shard() to have them found",
    "random_state": "call shuffle(seed=...)",
    "reshuffle_each_iteration": "each epoch has a new order; for the same one, iterate epoch(0) each time",
    "shuffle": "chain shuffle(seed=...)",
    "transform": "chain map(fn)",
}

METHODS = {
    **dict.fromkeys(["with_format", "set_format"], _OUTPUT),
    **dict.fromkeys(["select_columns", "remove_columns"], _COLUMNS),
    **dict.fromkeys(["column_names", "columns", "features", "element_spec"], "use schema"),
    **dict.fromkeys(["cardinality", "num_rows"], "use count()"),
    **dict.fromkeys(["save", "snapshot", "save_to_disk"], "use to_parquet(uri) or to_tfrecord(uri)"),
    **dict.fromkeys(["with_transform", "set_transform"], "use map(fn)"),
    "cache": "to hold the rows in memory, use ingest.from_tensor_slices(stream.to_table())",
    "enumerate": "use Python's enumerate(stream)",
    "head": "use take(5).to_table()",
    "ignore_errors": 'pass on_error="skip" to ingest.stream',
    "interleave": "ingest.stream reads many files at once, and ingest.mix draws from several streams",
    "ragged_batch": "use batch(n)",
    "rebatch": "use unbatch().batch(n)",
    "rename_column": 'name it in the schema, as in {"new": ingest.Fixed("int64", key="old")}',
    "to_pandas": "use to_table().to_pandas()",
    "train_test_split": "use take(n) and skip(n), before shuffle",
    "with_options": _AUTOMATIC,
}
