"""What a state records of its stream, so that it is never loaded into one where its position means something else."""

from collections.abc import Iterator
from typing import Any

from ingest.nodes.node import Node
from ingest.plan.state import digest


def fingerprint_of(node: Node) -> dict[str, Any]:
    leaves = list(_fixed_leaves(node))
    identities = [leaf.source.identity() for leaf in leaves]
    names, sizes, framings = ([identity[part] for identity in identities] for part in range(3))
    shuffles = [leaf.shuffle for leaf in leaves if leaf.shuffle is not None]
    layout = node.layout()
    return {
        "file_count": sum(map(len, names)),
        "file_bytes": sum(map(sum, sizes)),
        "file_names": digest(names),
        "file_sizes": digest(sizes),
        "framing": "; ".join(", ".join(f"{key}={value}" for key, value in sorted(each.items())) for each in framings),
        "chain": node.describe(order_only=True),
        "seed": ", ".join(str(each.seed) for each in shuffles) or "none",
        "buffer": ", ".join(str(each.buffer) for each in shuffles) or "none",
        # A last `batch` only groups the rows, so a state also fits the same chain without it.
        "layout": layout[len("batch(") : -1] if layout.startswith("batch(") else layout,
    }


def _fixed_leaves(node: Node) -> Iterator[Any]:
    if not node.children:
        yield node
    for child in node.children if node.has_fixed_sources else ():
        yield from _fixed_leaves(child)
