version: 1
source: [table.csv]
destination: parquet/
schema:
  id: int32
  price: float64
format: csv
index: index/
storage_options: {}
limits: {row_bytes: 1000}
engine: local
workers: 2
on_error: skip
max_errors: 5
overwrite: true
csv:
  delimiter: ";"
  header: true
  names: [id, price, note]
  skip_rows: 1
  skip_blank_rows: true
  comment: "#"
  quote: '"'
  escape: \
  trim: true
  decimal: ","
  thousands: "."
  day_first: true
  null_values: [none]
  encoding: utf-8
  record_defaults: {price: -1}
