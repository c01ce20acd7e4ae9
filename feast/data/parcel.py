"""A batch on its way from a loader process, with all its tensors in one buffer.

PyTorch would hand over each tensor as a file of its own in /dev/shm, which a container keeps small, and then
copy it once more to pin it. An anonymous file has no such limit, and is read straight into pinned memory.
"""

import io
import os
import pickle
from collections.abc import Callable
from multiprocessing.reduction import DupFd
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import torch
from torch import Tensor

_ALIGNMENT = 64  # bytes
_Place = tuple[int, torch.dtype, tuple[int, ...]]  # a tensor's first byte, type and shape


class Parcel:
    """Sent to another process, it arrives as the `content` itself."""

    def __init__(self, content: object, *, pinned: bool) -> None:
        outline = io.BytesIO()
        with _anonymous_file() as file:
            _Packer(outline, file).dump(content)
            size = file.truncate()
            self._arguments = outline.getvalue(), DupFd(file.fileno()), size, pinned

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return _unpacked, self._arguments


def _anonymous_file() -> BinaryIO:
    """In memory, unless this Python was built without that call, as the portable builds are."""
    return os.fdopen(os.memfd_create("batch"), "wb") if hasattr(os, "memfd_create") else TemporaryFile()


class _Packer(pickle.Pickler):
    def __init__(self, outline: BinaryIO, file: BinaryIO) -> None:
        super().__init__(outline)
        self._file = file

    def persistent_id(self, value: object) -> _Place | None:
        if type(value) is not Tensor or value.layout != torch.strided or not value.numel():
            return None
        start = self._file.seek(-self._file.tell() % _ALIGNMENT, os.SEEK_CUR)
        self._file.write(value.detach().contiguous().view(-1).view(torch.uint8).numpy().data)
        return start, value.dtype, tuple(value.shape)


class _Unpacker(pickle.Unpickler):
    def __init__(self, outline: bytes, buffer: Tensor) -> None:
        super().__init__(io.BytesIO(outline))
        self._buffer = buffer

    def persistent_load(self, place: _Place) -> Tensor:
        start, dtype, shape = place
        size = torch.Size(shape).numel() * dtype.itemsize
        # `data`, or changing one tensor in place would count as changing all that autograd has saved.
        return self._buffer[start : start + size].view(dtype).view(shape).data


def _unpacked(outline: bytes, handle: Any, size: int, pinned: bool) -> object:
    buffer = torch.empty(size, dtype=torch.uint8, pin_memory=pinned)
    with os.fdopen(handle.detach(), "rb") as file:
        file.seek(0)
        file.readinto(buffer.numpy().data)
    return _Unpacker(outline, buffer).load()
