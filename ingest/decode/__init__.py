"""Bytes values to numbers: raw buffers, serialized tensors and images. Nothing here knows of features or records."""
