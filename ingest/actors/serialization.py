"""Pickling values and exceptions for the trip between the driver and the actors."""

import contextlib
import io
import pickle
import traceback
import weakref
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
from ray import cloudpickle

from ingest.errors import WorkerError

_MAX_CAUSES = 8


@dataclass(frozen=True)
class Pickled:
    """A pickled value whose large buffers are kept apart, so that Ray's object store can share them without a copy."""

    data: bytes
    buffers: list[Any]

    @classmethod
    def of(cls, value: Any) -> Self:
        buffers: list[pickle.PickleBuffer] = []
        _Pickler(file := io.BytesIO(), protocol=5, buffer_callback=buffers.append).dump(value)
        return cls(file.getvalue(), [pickle.PickleBuffer(each.raw()) for each in buffers])

    def load(self) -> Any:
        return pickle.loads(self.data, buffers=self.buffers)


class _Pickler(cloudpickle.CloudPickler):
    def reducer_override(self, value: Any) -> Any:
        # Pickling a slice of a batch would send all of the batch's buffers. Arrow's IPC format sends only its rows.
        if type(value) is pa.RecordBatch and value.nbytes < 0.9 * value.get_total_buffer_size():
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, value.schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as writer:
                writer.write_batch(value)
            return _read_batch, (sink.getvalue(),)
        return super().reducer_override(value)


def _read_batch(data: pa.Buffer) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()


class ResultReader:
    """Loads results in place in the object store, but copies them out once the caller has pinned too much of it.

    Otherwise a caller that collects a whole table would fill the store, and Ray would spill to disk.
    """

    def __init__(self) -> None:
        self._sizes: weakref.WeakKeyDictionary[_Pin, int] = weakref.WeakKeyDictionary()

    def pinned(self) -> list[Any]:
        return list(self._sizes)

    def load(self, pickled: Pickled, max_pinned_bytes: float) -> tuple[Any, bool]:
        """The value, and whether it was left in place."""
        views = [pa.py_buffer(each) for each in pickled.buffers]
        size = sum(view.size for view in views)
        if sum(self._sizes.values()) + size > max_pinned_bytes:
            return Pickled(pickled.data, [_copy(view) for view in views]).load(), False
        # Each result counts as at least 1 MiB, which keeps the sum above short.
        self._sizes[pin := _Pin(views)] = max(size, 1 << 20)
        return Pickled(pickled.data, [pa.foreign_buffer(view.address, view.size, pin) for view in views]).load(), True


results = ResultReader()


@dataclass(eq=False)
class _Pin:
    """Keeps a result in the object store for as long as any array refers to it."""

    views: list[pa.Buffer]


def _copy(view: pa.Buffer) -> pa.Buffer:
    copy = pa.allocate_buffer(view.size)
    pa.FixedSizeBufferWriter(copy).write(view)
    return copy


class WorkerTraceback(Exception):
    """The cause of an exception that was raised on a worker. It shows where."""


@dataclass(frozen=True)
class PickledError:
    """An exception and its causes, which `pickle` alone would drop along with the traceback."""

    chain: list[bytes | None]
    text: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        chain = [error]
        while chain[-1].__cause__ is not None and len(chain) < _MAX_CAUSES:
            chain.append(chain[-1].__cause__)
        return cls([_pickled(each) for each in chain], "".join(traceback.format_exception(error)))

    def error(self) -> BaseException:
        error: BaseException = WorkerTraceback(f"on a Ray worker:\n{self.text}")
        is_whole = False
        for pickled in reversed(self.chain):
            is_whole = False
            with contextlib.suppress(Exception):
                effect = pickle.loads(pickled or b"")
                effect.__cause__, error, is_whole = error, effect, True
        return error if is_whole else WorkerError(f"a task raised an exception that cannot be pickled:\n{self.text}")


def _pickled(error: BaseException) -> bytes | None:
    # Unpickling calls an exception's class with its `args`, which many classes refuse. So other forms are tried too.
    notes = {"__notes__": getattr(error, "__notes__", [])}
    for form in (
        error,
        _WithoutInit(type(error), error.args, vars(error)),
        _WithoutInit(type(error), (str(error),), notes),
    ):
        with contextlib.suppress(Exception):
            pickled = cloudpickle.dumps(form)
            if str(pickle.loads(pickled)) == str(error):
                return pickled
    return None


@dataclass(frozen=True)
class _WithoutInit:
    kind: type[BaseException]
    args: tuple[Any, ...]
    attributes: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _without_init, (self.kind, self.args), self.attributes


def _without_init(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    return error
