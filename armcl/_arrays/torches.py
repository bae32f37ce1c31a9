"""PyTorch tensors. Imported only once the caller has passed one."""

import ctypes
import mmap
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import cast

import numpy as np
import torch
from torch.autograd import forward_ad

from armcl._arrays.devices import CudaOperand, cuda_device
from armcl._arrays.operand import Operand
from armcl._arrays.tracing import GradientLost, Unseen
from armcl._plan.extents import Shape
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, RawLayout, Span, Surveyed, reach, reaches
from armcl._process import torch_private as private
from armcl._process.imported import is_instance

_is_tracing, _dispatch_modes, _has_function_mode, _increment_versions, _current_stream, _empty = (
    private.quick()
)
_in_forward_mode = private.in_forward_mode
_new, _Tensor, _Storage, _HIP = object.__new__, torch.Tensor, torch.UntypedStorage, torch.version.hip

_WAY_OUT = (
    "give a tensor or a list of them to a function that makes a new one, such as armcl.permute "
    "(PyTorch 2.5 on)"
)

# From this size NumPy asks for huge pages, and PyTorch does not: its first touch is 4 times slower.
HUGE = 4 << 20
_madvise = hasattr(mmap, "MADV_HUGEPAGE") and ctypes.CDLL(None).madvise
# Fewer tensors of several layouts are quicker one by one. On Zen 3 that takes 3.3 us for each, and a survey
# takes 73 us and 1.5 more for each.
FEW = 32


class TorchOperand(Operand):
    """Of a plain tensor: see `plain`."""

    __slots__ = ()

    lacks_narrow_types = True

    def __init__(self, tensor: torch.Tensor, name: str) -> None:
        if _is_tracing() or ((_dispatch_modes() or _has_function_mode()) and private.is_recording()):
            raise _in_trace(name)
        self.array = tensor
        self.dtype = dtype = tensor.dtype
        try:
            self.address = address = tensor.data_ptr()
            storage = tensor.untyped_storage()
            start = storage.data_ptr()
            self.layout, low, high = _described(tensor.shape, tensor.stride(), dtype)
        except (RuntimeError, TypeError):
            raise _unusable(tensor, name) from None
        if (tensor.requires_grad or _in_forward_mode()) and has_gradient(tensor):
            raise GradientLost(
                f"{name}, of shape {tuple(tensor.shape)}, carries a gradient that would be lost; "
                f"pass {name}.detach(), or {_WAY_OUT}"
            )
        # A storage can shrink under its views, as sharded training does on purpose.
        stop = start + storage.nbytes() if start else 0
        if address + low < start or address + high > stop:
            if private.in_transform() or private.is_zero_tensor(tensor):
                raise _unusable(tensor, name)
            check_bounds(name, Span(low, high).shifted(address), Span(start, stop))

    def like(self, layout: Layout, order: str, dtype: torch.dtype) -> Operand:
        new, (strides, nbytes) = _new(TorchOperand), _in_elements(layout)
        new.array = tensor = _empty(layout[0], strides, dtype)
        new.address, new.dtype, new.layout = tensor.data_ptr(), dtype, layout
        if nbytes >= HUGE:
            _ask_for_huge_pages(new.address, nbytes)
        return new

    def survey(self, arrays: tuple[object, ...]) -> Surveyed | None:
        """Each question is put to all tensors by one `map`, which takes a tenth of a microsecond for each."""
        if arrays[0] is not self.array or _in_forward_mode() or _dispatch_modes() or _has_function_mode():
            return None
        tensors, (shape, strides, itemsize) = cast("tuple[torch.Tensor, ...]", arrays), self.layout
        try:
            is_like_first = private.tensor_guards(self.array)
            if is_like_first and all(map(is_like_first, tensors)):
                end = max(map(_Tensor.storage_offset, tensors)) * itemsize + reach(self.layout)[1]
                layouts = array("q", shape + strides).tobytes() * len(tensors)
                if end <= min(map(_Storage.nbytes, map(_Tensor.untyped_storage, tensors))):
                    return Surveyed(array("q", [*map(_Tensor.data_ptr, tensors)]), layouts)
            elif len(tensors) < FEW or not (layouts := _layouts_of(tensors)):
                return None
            surveyed = Surveyed(array("q", [*map(_Tensor.data_ptr, tensors)]), layouts)
            storages = [*map(_Tensor.untyped_storage, tensors)]
            starts, lengths = (
                np.fromiter(map(ask, storages), np.int64) for ask in (_Storage.data_ptr, _Storage.nbytes)
            )
        except (RuntimeError, TypeError):
            return None
        offsets, (_, highs) = surveyed.addresses - starts, reaches(*surveyed.tables(), itemsize)
        return surveyed if ((starts > 0) & (offsets >= 0) & (offsets + highs <= lengths)).all() else None

    def dtype_named(self, name: str) -> torch.dtype:
        return dtype_named(name)

    def written(self) -> None:
        _increment_versions((self.array,))

    def known_with(self, dst: Operand) -> "Known | None":
        """For a source and a destination that a job has just accepted."""
        if not isinstance(dst, TorchOperand) or _dispatch_modes() or private.in_transform():
            return None
        if self.array.requires_grad or dst.array.requires_grad or self.array is dst.array:
            return None
        match = private.tensor_guards(self.array, dst.array)
        return Known(match, self, dst) if match else None


class TorchCudaOperand(TorchOperand, CudaOperand):
    __slots__ = ("device",)

    like = CudaOperand.like

    def allocate(self, shape: Shape, order: str, dtype: torch.dtype) -> tuple[torch.Tensor, int]:
        like = self.array
        if order == "C" and shape:  # Extents parse most of a microsecond faster one by one.
            tensor = like.new_empty(*shape) if dtype is self.dtype else like.new_empty(*shape, dtype=dtype)
        else:
            tensor = like.new_empty_strided(shape, Layout.dense(shape, 1, order).strides, dtype=dtype)
        if type(tensor) is not _Tensor:  # A tracing mode hands out tensors with nothing behind them.
            raise Unseen(f"PyTorch is making {type(tensor).__name__}s here; call armcl outside the trace")
        try:
            return tensor, tensor.data_ptr()
        except RuntimeError:  # So does `torch.func.grad`.
            raise _unusable(tensor, "the result") from None

    def stream(self) -> int:
        return _current_stream(self.device.index)


class Known:
    """Makes the operands of two tensors that are like two others, in half the time.

    The guards of `torch.compile` compare in one call their class, dtype, device, extents, strides, need of a
    gradient and dispatch keys. Those show a conjugate, and the thread's tracer, transforms and dispatch
    modes.
    """

    def __init__(self, match: Callable[..., bool], src: TorchOperand, dst: TorchOperand) -> None:
        self._match = match
        self._sides = [
            (type(one), one.dtype, one.device, one.layout, reach(one.layout)[1]) for one in (src, dst)
        ]

    def operands(self, *tensors: torch.Tensor) -> list[Operand] | None:
        """None leaves them to the full check."""
        if not self._match(*tensors) or _has_function_mode() or _in_forward_mode():
            return None
        found: list[Operand] = []
        for kind, dtype, device, layout, high in self._sides:
            operand, tensor = _new(kind), tensors[len(found)]
            storage, address = tensor.untyped_storage(), tensor.data_ptr()
            if not 0 < (start := storage.data_ptr()) <= address <= start + storage.nbytes() - high:
                return None
            operand.array, operand.address, operand.dtype, operand.layout = tensor, address, dtype, layout
            if device:
                operand.device = device  # type: ignore[misc]  # It is a `TorchCudaOperand`.
            found.append(operand)
        return found


def _layouts_of(tensors: tuple[torch.Tensor, ...]) -> bytes:
    """As in `Surveyed`, if they differ only in those; or else nothing."""
    first = tensors[0]
    if not set(map(type, tensors)) <= {_Tensor, torch.nn.Parameter}:
        return b""
    if set(map(attrgetter("dtype", "device", "ndim"), tensors)) != {(first.dtype, first.device, first.ndim)}:
        return b""
    if any(map(_Tensor.is_neg, tensors)) or (first.is_complex() and any(map(_Tensor.is_conj, tensors))):
        return b""
    if torch.is_grad_enabled() and any(map(attrgetter("requires_grad"), tensors)):
        return b""
    both = chain.from_iterable(zip(map(_Tensor.size, tensors), map(_Tensor.stride, tensors), strict=True))
    table = np.fromiter(chain.from_iterable(both), np.int64).reshape(len(tensors), 2, first.ndim)
    table[:, 1] *= first.itemsize
    return table.tobytes()


def empty(shape: Shape, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    tensor = torch.empty(shape, dtype=dtype, device=device)
    if tensor.nbytes >= HUGE and tensor.is_cpu:
        _ask_for_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor


def _ask_for_huge_pages(address: int, nbytes: int) -> None:
    if _madvise:
        skipped = -address % mmap.PAGESIZE
        _madvise(ctypes.c_void_p(address + skipped), ctypes.c_size_t(nbytes - skipped), mmap.MADV_HUGEPAGE)


def dtype_named(name: str) -> torch.dtype:
    if not hasattr(torch, name):
        raise TypeError(f"PyTorch has no dtype {name}; choose one that it has, or pass a NumPy array as x")
    return getattr(torch, name)


def source(x: torch.Tensor) -> TorchOperand:
    if type(x) is not _Tensor:
        x = plain(x, "x")
    if x.is_conj() or x.is_neg():  # Then memory does not hold the tensor's values.
        x = x.resolve_conj().resolve_neg()
    return TorchOperand(x, "x") if x.is_cpu else _on_device(x, "x")


def destination(out: torch.Tensor, src: Operand) -> TorchOperand:
    if type(out) is not _Tensor:
        out = plain(out, "out")
    if out.is_conj() or out.is_neg():
        raise ValueError(
            "out is a lazily conjugated or negated view; pass a tensor that holds its own values"
        )
    return TorchOperand(out, "out") if out.is_cpu else _on_device(out, "out")


def plain(tensor: torch.Tensor, name: str) -> torch.Tensor:
    """A `torch.Tensor` over the memory of a subclass's, which may override `shape` or any other answer."""
    if type(tensor) is torch.nn.Parameter:
        return tensor
    if _is_tracing() or private.is_recording():
        raise _in_trace(name)
    with private.ignoring_subclasses():
        if not private.dispatches_in_python(tensor) or _has_memory(tensor):
            with suppress(RuntimeError):
                return _Tensor.as_subclass(tensor, _Tensor)
    raise _unusable(tensor, name)


def _has_memory(tensor: torch.Tensor) -> bool:
    with suppress(RuntimeError):
        storage = _Tensor.untyped_storage(tensor)
        return storage.device.type != "meta" and bool(storage.data_ptr())
    return False


def check_readable(name: str, tensor: torch.Tensor) -> None:
    """Raise unless the values of a constant can be read now."""
    if tensor.is_meta or (tensor.numel() and not _has_memory(tensor)):
        raise _unusable(tensor, name)


def _on_device(tensor: torch.Tensor, name: str) -> TorchCudaOperand:
    if not tensor.is_cuda or _HIP:
        refusal = Unseen if tensor.is_meta else TypeError
        raise refusal(f"{name} is on device {tensor.device}; move it to the CPU or to an NVIDIA GPU first")
    operand = TorchCudaOperand(tensor, name)
    operand.device = cuda_device(tensor.get_device())
    return operand


@lru_cache(maxsize=256)  # A look-up takes a quarter of the time.
def _described(shape: Shape, steps: Shape, dtype: torch.dtype) -> tuple[RawLayout, int, int]:
    """A layout and its reach."""
    if str(dtype).startswith("torch.q"):
        raise TypeError
    layout = Layout.of(shape, [step * dtype.itemsize for step in steps], dtype.itemsize)
    return layout, *reach(layout)


@lru_cache(maxsize=256)
def _in_elements(layout: Layout) -> tuple[Shape, int]:
    """The strides of a dense layout, and its bytes."""
    return tuple([stride // layout.itemsize for stride in layout.strides]), reach(layout)[1]


def _in_trace(name: str) -> Unseen:
    return Unseen(
        f"{name} is a tensor in a trace, as by torch.jit.trace, make_fx or an export, whose graph "
        f"would leave out what armcl writes; call armcl outside it, or {_WAY_OUT}"
    )


def _unusable(tensor: torch.Tensor, name: str) -> TypeError:
    if tensor.layout is not torch.strided or tensor.is_nested:
        kind = "nested" if tensor.is_nested else tensor.layout
        return TypeError(f"{name} is a {kind} tensor, which has no strides; make it a dense one first")
    if tensor.is_quantized:
        return TypeError(f"{name} is {tensor.dtype}, and its scale would be lost; pass {name}.int_repr()")
    if is_instance(tensor, "torch.distributed.tensor", "DTensor"):
        return TypeError(
            f"{name} is a DTensor, which is spread over ranks; pass {name}.to_local() for this rank's shard, "
            f"or {name}.full_tensor() for all of it"
        )
    return Unseen(
        f"{name} is a {type(tensor).__name__} with no memory of its own, as in vmap or a trace; "
        f"pass an ordinary tensor, or {_WAY_OUT}"
    )


def has_gradient(tensor: torch.Tensor) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return _in_forward_mode() and forward_ad.unpack_dual(tensor).tangent is not None
