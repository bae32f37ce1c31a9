"""PyTorch tensors. Imported only once the caller has passed one."""

import ctypes
import mmap
import sys
from functools import lru_cache
from typing import Any

import torch
from torch.autograd import forward_ad

from armcl._arrays.devices import CudaOperand, cuda_device
from armcl._arrays.operand import Operand
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, RawLayout, Span, reach

# Public wrappers of these take several times as long, at every call.
_is_tracing, _dispatch_modes = torch._C._is_tracing, torch._C._len_torch_dispatch_stack
_has_function_mode = torch._C._is_torch_function_mode_enabled
_new, _Tensor, _HIP = object.__new__, torch.Tensor, torch.version.hip


def _increment_each(tensors: tuple[Any]) -> None:
    for tensor in tensors:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)


_increment_versions = torch._C._increment_version if torch.__version__ >= "2.6" else _increment_each

_Guards: Any = getattr(torch._C._dynamo.guards, "TensorGuards", None)
_WAY_OUT = (
    "give a tensor or a list of them to a function that makes a new one, such as armcl.permute (PyTorch "
    "2.5 on)"
)

# From this size NumPy asks for huge pages, and PyTorch does not: its first touch is 4 times slower.
HUGE = 4 << 20
_madvise = hasattr(mmap, "MADV_HUGEPAGE") and ctypes.CDLL(None).madvise


class TorchOperand(Operand):
    __slots__ = ()

    def __init__(self, tensor: Any, name: str) -> None:
        if _is_tracing() or ((_dispatch_modes() or _has_function_mode()) and _is_recording()):
            raise TypeError(
                f"{name} is a tensor in a trace, as by torch.jit.trace, make_fx or an export, whose graph "
                f"would leave out what armcl writes; call armcl outside it, or {_WAY_OUT}"
            )
        self.array = tensor
        self.dtype = dtype = tensor.dtype
        try:
            self.address = address = tensor.data_ptr()
            storage = tensor.untyped_storage()
            start = storage.data_ptr()
            # A subclass may answer with anything, which must not become a key.
            describe = _described if type(tensor) is _Tensor else _described.__wrapped__
            self.layout, low, high = describe(tensor.shape, tensor.stride(), dtype)
        except (RuntimeError, TypeError):
            raise _unusable(tensor, name) from None
        if (tensor.requires_grad or forward_ad._current_level >= 0) and has_gradient(tensor):
            raise ValueError(
                f"{name}, of shape {tuple(tensor.shape)}, carries a gradient that would be lost; "
                f"pass {name}.detach(), or {_WAY_OUT}"
            )
        # A storage can shrink under its views, as sharded training does on purpose.
        stop = start + storage.nbytes() if start else 0
        if address + low < start or address + high > stop:
            check_bounds(name, Span(low, high).shifted(address), Span(start, stop))

    def allocate(self, shape: tuple[int, ...], order: str, dtype: Any) -> tuple[Any, int]:
        like = self.array
        if type(like) is not _Tensor:  # The result is a plain tensor.
            like = torch.empty(0, dtype=self.dtype, device=like.device)
        if order == "C" and shape:  # Extents parse most of a microsecond faster one by one.
            tensor = like.new_empty(*shape) if dtype is self.dtype else like.new_empty(*shape, dtype=dtype)
        else:
            tensor = like.new_empty_strided(shape, Layout.dense(shape, 1, order).strides, dtype=dtype)
        if type(tensor) is not _Tensor:  # A tracing mode hands out tensors with nothing behind them.
            raise TypeError(f"PyTorch is making {type(tensor).__name__}s here; call armcl outside the trace")
        return tensor, tensor.data_ptr()

    def like(self, layout: Layout, order: str, dtype: Any) -> Operand:
        new = Operand.like(self, layout, order, dtype)
        if _madvise and (nbytes := new.array.nbytes) >= HUGE:
            address = new.address
            skipped = -address % mmap.PAGESIZE
            _madvise(
                ctypes.c_void_p(address + skipped), ctypes.c_size_t(nbytes - skipped), mmap.MADV_HUGEPAGE
            )
        return new

    def dtype_named(self, name: str) -> Any:
        return dtype_named(name)

    def written(self) -> None:
        _increment_versions((self.array,))

    def known_with(self, dst: Operand) -> "Known | None":
        """For a source and a destination that a job has just accepted."""
        if (
            not isinstance(dst, TorchOperand)
            or _dispatch_modes()
            or torch._C._are_functorch_transforms_active()
        ):
            return None
        plain = all(type(side.array) is _Tensor and not side.array.requires_grad for side in (self, dst))
        return Known(self, dst) if plain and _Guards and self.array is not dst.array else None


class TorchCudaOperand(TorchOperand, CudaOperand):
    __slots__ = ("device",)

    like = CudaOperand.like

    def stream(self) -> int:
        # As PyTorch's own compiled kernels do: `current_stream` builds an object, which takes microseconds.
        return torch._C._cuda_getCurrentRawStream(self.device.index)  # type: ignore[no-any-return]


class Known:
    """Makes the operands of two tensors that are like two others, in half the time.

    The guards of `torch.compile` compare in one call their class, dtype, device, extents, strides, need of a
    gradient and dispatch keys. Those show a conjugate, and the thread's tracer, transforms and dispatch
    modes.
    """

    def __init__(self, src: TorchOperand, dst: TorchOperand) -> None:
        self._match = _Guards(src.array, dst.array, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
        self._sides = [
            (type(one), one.dtype, one.device, one.layout, reach(one.layout)[1]) for one in (src, dst)
        ]

    def operands(self, *tensors: Any) -> list[Operand] | None:
        """None leaves them to the full check."""
        if not self._match(*tensors) or _has_function_mode() or forward_ad._current_level >= 0:
            return None
        found: list[Operand] = []
        for kind, dtype, device, layout, high in self._sides:
            operand, tensor = _new(kind), tensors[len(found)]
            storage, address = tensor.untyped_storage(), tensor.data_ptr()
            if not 0 < (start := storage.data_ptr()) <= address <= start + storage.nbytes() - high:
                return None
            operand.array, operand.address, operand.dtype, operand.layout = tensor, address, dtype, layout
            if device:
                operand.device = device
            found.append(operand)
        return found


def dtype_named(name: str) -> Any:
    if not hasattr(torch, name):
        raise TypeError(f"PyTorch has no dtype {name}; choose one that it has, or pass a NumPy array as x")
    return getattr(torch, name)


def source(x: Any) -> TorchOperand:
    if x.is_conj() or x.is_neg():  # Then memory does not hold the tensor's values.
        x = x.resolve_conj().resolve_neg()
    return TorchOperand(x, "x") if x.is_cpu else _on_device(x, "x")


def destination(out: Any, src: Operand) -> TorchOperand:
    if out.is_conj() or out.is_neg():
        raise ValueError(
            "out is a lazily conjugated or negated view; pass a tensor that holds its own values"
        )
    return TorchOperand(out, "out") if out.is_cpu else _on_device(out, "out")


def _on_device(tensor: Any, name: str) -> TorchCudaOperand:
    if not tensor.is_cuda or _HIP:
        raise TypeError(f"{name} is on device {tensor.device}; move it to the CPU or to an NVIDIA GPU first")
    operand = TorchCudaOperand(tensor, name)
    operand.device = cuda_device(tensor.get_device())
    return operand


@lru_cache(maxsize=256)  # A look-up takes a quarter of the time.
def _described(shape: Any, steps: Any, dtype: Any) -> tuple[RawLayout, int, int]:
    """A layout and its reach."""
    if str(dtype).startswith("torch.q"):
        raise TypeError
    layout = Layout.of(shape, [step * dtype.itemsize for step in steps], dtype.itemsize)
    return layout, *reach(layout)


def _unusable(tensor: Any, name: str) -> TypeError:
    if tensor.layout is not torch.strided or tensor.is_nested:
        kind = "nested" if tensor.is_nested else tensor.layout
        return TypeError(f"{name} is a {kind} tensor, which has no strides; make it a dense one first")
    if tensor.is_quantized:
        return TypeError(f"{name} is {tensor.dtype}, and its scale would be lost; pass {name}.int_repr()")
    return TypeError(
        f"{name} is a {type(tensor).__name__} with no memory of its own, as in vmap or a trace; "
        f"pass an ordinary tensor, or {_WAY_OUT}"
    )


def _is_recording() -> bool:
    """Any dispatch mode may make a graph, but for the one that counts. Others may choose a default device."""
    modes = [type(torch._C._get_dispatch_stack_at(i)).__module__ for i in range(_dispatch_modes())]
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return bool(set(modes) - {"torch.utils.flop_counter"} or (proxies and proxies.get_proxy_mode()))


def has_gradient(tensor: Any) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def needs_operator(tensor: Any) -> bool:
    """Whether only a call that PyTorch sees can take this tensor now."""
    if tensor.layout is not torch.strided or tensor.is_nested:
        return False
    return bool(
        _is_tracing()
        or _is_recording()
        or torch._C._are_functorch_transforms_active()
        or tensor.is_meta
        or torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
        or has_gradient(tensor)
    )
