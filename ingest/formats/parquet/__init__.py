"""Parquet: its footers, its blocks, and reading any range of its rows with pyarrow as the decoder."""
