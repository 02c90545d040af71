"""Streams under the trainers that need more than a loop: `lightning`, `transformers` and `keras`.

These are the only public submodules of ingest, and each imports its framework. See docs/guides/trainers.md.
"""
