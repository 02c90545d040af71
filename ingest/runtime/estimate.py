"""How large a task's result will be, which bounds the work in flight."""

import pyarrow as pa

_UNKNOWN_BYTES = 128 << 20


class TaskBytes:
    """A function may turn a path into a picture, so few tasks start until one has shown what it makes."""

    def __init__(self, is_unknown: bool) -> None:
        self._is_unknown = is_unknown
        self._per_slot: float | None = None

    def of(self, slots: int, input_bytes_per_slot: float) -> int:
        if self._is_unknown and self._per_slot is None:
            return _UNKNOWN_BYTES
        return int(slots * max(input_bytes_per_slot, self._per_slot or 0))

    def note(self, made: pa.RecordBatch, slots: int) -> None:
        if self._is_unknown and slots:
            self._per_slot = made.get_total_buffer_size() / slots
