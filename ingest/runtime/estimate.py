"""How large a task's result will be. Tasks are cut and counted against the budget by it."""

import math

import pyarrow as pa

_UNKNOWN_BYTES = 128 << 20


class SizeEstimate:
    """Learns the bytes that a row takes from the results so far.

    A function may turn a path into a picture, and a small file may hold a large one. So where the size is uncertain,
    few tasks start until one has shown what it makes.
    """

    def __init__(self, is_uncertain: bool) -> None:
        self._is_uncertain = self.is_unknown = is_uncertain
        self._measured = 0.0
        self.row_seconds = self.latest_row_bytes = math.inf
        """How long a row of the latest task took, and how large it came out."""

    def row_bytes(self, expected: float) -> float:
        return max(expected, self._measured, 1)

    def task_bytes(self, rows: int, expected: float) -> int:
        return _UNKNOWN_BYTES if self.is_unknown else int(rows * self.row_bytes(expected))

    def note(self, result: pa.RecordBatch, rows: int) -> None:
        if not rows:
            return
        self.latest_row_bytes = result.get_total_buffer_size() / rows
        if self._is_uncertain:
            # It forgets large rows slowly, since more of them may follow.
            self._measured = max(self.latest_row_bytes, self._measured * 0.8)
            self.is_unknown = False
