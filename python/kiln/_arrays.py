"""Which route each type of value takes into Kiln, and how a result becomes an array of the caller's kind.

A *family* is a function that makes such an array of a `kiln.Array`. No library is imported here before one of its
own values has been seen, except NumPy, for the result of a call that was given no array.
"""

from __future__ import annotations

import os
import sys

from . import _core
from ._errors import Error

TYPE_CHECKING = False  # importing typing would take longer than importing Kiln
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Family = Callable[["Array"], Any]

# As in src/arguments.c. An exporter such as a bytearray cannot grow until its locking buffer is given back.
CONVERT, BUFFER, LOCKING_BUFFER, DLPACK, TORCH = range(5)

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
NO_STREAM, LEGACY_STREAM = -1, 1


class Array(_core.Array):
    """A tensor of Kiln's, where no other kind of array is called for. It has DLPack and the buffer protocol."""

    __module__ = "kiln"
    __slots__ = ()

    @property
    def device(self) -> str:
        kind, number = self.__dlpack_device__()
        return "cpu" if kind == CPU else f"cuda:{number}"

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        kind, number = self.__dlpack_device__()
        is_versioned = max_version is not None and max_version[0] >= 1
        if copy or (dl_device is not None and tuple(dl_device) != (kind, number)):
            raise BufferError("a kiln.Array is exported where it is, with no copy; use kiln.to first")
        if self.read_only and not is_versioned:
            raise BufferError("the array is read-only, which only version 1 of DLPack can say")
        if kind == CUDA and stream != NO_STREAM:
            _core.order_stream(number, 0 if stream is None or stream == LEGACY_STREAM else stream)
        return self._capsule(is_versioned)

    def __repr__(self) -> str:
        return f"kiln.Array(shape={self.shape}, dtype={self.dtype}, device={self.device})"


def _fits_a_buffer(array: Array) -> bool:
    return array.__dlpack_device__()[0] == CPU and array.dtype != "bfloat16"


def as_is(array: Array) -> Array:
    return array


def as_memoryview(array: Array) -> Any:
    return memoryview(array) if _fits_a_buffer(array) else array


def as_numpy(array: Array) -> Any:
    return sys.modules["numpy"].asarray(array) if _fits_a_buffer(array) else array


def as_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if torch._C._get_tracing_state() or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY):
        raise Error("a trace would take this call's result for a constant; use kiln.torch.register")
    if array.__dlpack_device__()[0] == CPU:
        tensor = torch.from_dlpack(array._capsule(False))
    elif torch.cuda.is_available():
        tensor = torch.from_dlpack(array)
    else:
        return array
    return tensor.clone() if array.read_only else tensor  # PyTorch has no read-only tensors


def as_view(result: Any, base: Any) -> Any:
    """A result in the memory of a torch tensor, as a view that shares its count of writes."""
    if not isinstance(result, sys.modules["torch"].Tensor) or result.dtype != base.dtype:
        return result
    storage = base.untyped_storage()
    offset = result.data_ptr() - storage.data_ptr()
    if not 0 <= offset < storage.nbytes():  # it is the copy of a read-only one
        return result
    return base.detach().as_strided(result.shape, result.stride(), offset // base.itemsize)


def as_default(array: Array) -> Any:
    try:
        import numpy  # noqa: F401
    except ImportError:
        return array
    return as_numpy(array)


def _current_stream(device: int) -> int:
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_stream(device).cuda_stream) if torch and torch.cuda.is_initialized() else 0


def _export(value: Any) -> tuple[Any, int]:
    """Its capsule, and the stream on which the producer has been asked to make it ready."""
    kind, number = value.__dlpack_device__()
    stream, options = 0, {}
    if kind in (CUDA, CUDA_MANAGED):
        stream = _current_stream(number)
        options["stream"] = stream or LEGACY_STREAM
    try:
        return value.__dlpack__(max_version=(1, 0), **options), stream
    except TypeError:  # it knows no versions
        return value.__dlpack__(**options), stream


def _export_torch(tensor: Any) -> tuple[Any, int]:
    if sys.modules["torch"].autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise Error("Kiln has no forward-mode gradients")
    return _export(tensor.detach())


def _may_be_saved(tensor: Any) -> bool:
    """A graph that has saved it holds the tensor, or another of its storage, which is also held here to count it."""
    if tensor._use_count() > 1:
        return True
    storage = tensor.untyped_storage()
    return bool(sys.modules["torch"]._C._storage_Use_Count(storage._cdata) > 2)


def _family_of_library(kind: type) -> Family:
    """For an array of another library, whose package by convention has `from_dlpack`."""
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        library = sys.modules.get("jax.numpy" if package in ("jax", "jaxlib") else package)
        family: Family | None = getattr(library, "from_dlpack", None)
        if family:
            return family
    return as_is


def _as_buffer(value: Any) -> memoryview:
    try:
        return memoryview(value)
    except TypeError:
        raise Error(f"Kiln takes no {type(value).__name__}") from None


# How a subclass of each becomes a value of just that type.
_PLAIN: dict[type, Callable[[Any], Any]] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: bytes,
    list: list,
    tuple: tuple,
    dict: dict,
    range: list,
    complex: lambda number: [number.real, number.imag],
    os.PathLike: os.fspath,
}


def classify(kind: Any) -> tuple[Any, ...]:
    """A type's route, the function that the route needs, and its family; and for tensors, what tells of gradients."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if torch and issubclass(kind, torch.Tensor):
        exchange = getattr(kind, "__dlpack_c_exchange_api__", None)
        gradients = torch.is_grad_enabled, torch._C.TensorBase, torch.autograd.forward_ad, torch._C._increment_version
        return TORCH, _export_torch, as_torch, exchange, *gradients, _may_be_saved
    if torch and issubclass(kind, (torch.dtype, torch.device)):
        return CONVERT, lambda value: str(value).removeprefix("torch."), None
    if numpy and issubclass(kind, numpy.ndarray):
        return BUFFER, None, as_numpy
    if numpy and issubclass(kind, (numpy.generic, numpy.dtype)):
        return CONVERT, str if issubclass(kind, numpy.dtype) else kind.item, None
    if hasattr(kind, "__dlpack__"):
        return DLPACK, _export, _family_of_library(kind)
    if kind is memoryview:
        return LOCKING_BUFFER, None, as_memoryview
    if hasattr(kind, "_kiln_value"):
        return CONVERT, kind._kiln_value, None
    for base, convert in _PLAIN.items():
        if issubclass(kind, base):
            return CONVERT, convert, None
    return CONVERT, _as_buffer, None
