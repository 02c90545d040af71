"""What the integrations need to know of a stream's batches."""

from ingest.nodes.batch import Batched
from ingest.streams.count import count_batches, has_len
from ingest.streams.stream import Stream


def len_if_any(stream: Stream) -> int | None:
    return len(stream) if has_len(stream._node) else None


def batches_left(stream: Stream) -> int:
    """In the present epoch of a stream that has a `len`."""
    return count_batches(stream._ranks.known(), stream._recorder, stream._position.now()[1])


def batch_size(stream: Stream) -> int | None:
    return next((node.batch_size for node in stream._node.walk() if isinstance(node, Batched)), None)
