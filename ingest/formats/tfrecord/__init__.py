"""TFRecord files: their framing, and the Examples in them."""
