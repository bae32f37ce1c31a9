"""Every name that armcl uses and that PyTorch does not promise to keep. Tried on 2.5 and 2.11 to 2.14.

Nothing here imports PyTorch. The public forms of these, where there are any, take microseconds at every call.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from torch import Tensor, dtype

_Function = TypeVar("_Function", bound=Callable[..., object])
_loaded = sys.modules

DYNAMO = "torch._dynamo"  # Nothing is being compiled unless this module has been imported.


class Quick(NamedTuple):
    """What each call on a tensor asks."""

    is_jit_tracing: Callable[[], bool]
    count_dispatch_modes: Callable[[], int]
    has_function_mode: Callable[[], bool]
    increment_versions: Callable[[tuple["Tensor"]], None]
    current_cuda_stream: Callable[[int], int]
    # From a shape, strides and a dtype. No mode or transform sees it, and it takes half the time of
    # `new_empty`.
    empty_on_cpu: "Callable[[tuple[int, ...], tuple[int, ...], dtype], Tensor]"


def quick() -> Quick:
    torch = _loaded["torch"]

    def increment_each(tensors: tuple["Tensor"]) -> None:
        for tensor in tensors:
            if not tensor.is_inference():
                torch.autograd.graph.increment_version(tensor)

    def empty_strided(shape: tuple[int, ...], strides: tuple[int, ...], kind: "dtype") -> "Tensor":
        return torch.empty_strided(shape, strides, dtype=kind, device="cpu")

    return Quick(
        torch._C._is_tracing,
        torch._C._len_torch_dispatch_stack,
        torch._C._is_torch_function_mode_enabled,
        torch._C._increment_version if torch.__version__ >= "2.6" else increment_each,
        getattr(torch._C, "_cuda_getCurrentRawStream", int),  # A build for the CPU never calls it.
        torch._C._dynamo.guards._empty_strided_cpu if torch.__version__ >= "2.5" else empty_strided,
    )


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing this call, or would trace the frames below it."""
    torch = _loaded["torch"]
    if torch.compiler.is_dynamo_compiling():
        return True
    callback = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", None)  # PyTorch 2.5 lacks it.
    return bool(callback and callback())


def constant_when_compiled(function: _Function) -> _Function:
    """`torch.compiler.assume_constant_result`, without loading the compiler: it runs this, untraced."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def in_forward_mode() -> bool:
    return _loaded["torch.autograd.forward_ad"]._current_level >= 0  # type: ignore[no-any-return]


def in_transform() -> bool:
    """Whether the caller is within `torch.vmap` or another of `torch.func`."""
    return bool(_loaded["torch"]._C._are_functorch_transforms_active())


def in_differentiating_transform() -> bool:
    functorch = _loaded["torch"]._C._functorch
    kinds = functorch.TransformType.Grad, functorch.TransformType.Jvp
    return any(level.key() in kinds for level in functorch.get_interpreter_stack() or ())


def is_recording() -> bool:
    """Any dispatch mode may make a graph, but for the one that counts. Others may choose a default device."""
    native = _loaded["torch"]._C
    modes = {
        type(native._get_dispatch_stack_at(i)).__module__ for i in range(native._len_torch_dispatch_stack())
    }
    proxies = _loaded.get("torch.fx.experimental.proxy_tensor")
    return bool(modes - {"torch.utils.flop_counter"} or (proxies and proxies.get_proxy_mode()))


def dispatches_in_python(tensor: "Tensor") -> bool:
    """Whether its class has a `__torch_dispatch__`, as fake and distributed tensors do."""
    native = _loaded["torch"]._C
    return bool(native._dispatch_keys(tensor).has(native.DispatchKey.Python))


def is_zero_tensor(tensor: "Tensor") -> bool:
    """Autograd makes zeros that have no memory."""
    return bool(tensor._is_zerotensor())


@contextmanager
def ignoring_subclasses() -> Iterator[None]:
    """Within this, the methods of `torch.Tensor` do what they would for a plain tensor."""
    native = _loaded["torch"]._C
    with native.DisableTorchFunctionSubclass(), native._DisableTorchDispatch():
        yield


def as_plain(tensor: "Tensor") -> "Tensor":
    """A view of a subclass's tensor that autograd and graphs follow."""
    torch = _loaded["torch"]
    with torch._C.DisableTorchFunctionSubclass():
        return torch.Tensor.as_subclass(tensor, torch.Tensor)


@contextmanager
def outside_modes() -> Iterator[None]:
    """Within this, new tensors are real ones, and no graph records them."""
    torch = _loaded["torch"]
    with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch(), torch._C.DisableTorchFunction():
        yield


def tensor_guards(*tensors: "Tensor") -> Callable[..., bool] | None:
    """The check with which `torch.compile` tells whether other tensors are like these."""
    guards = getattr(_loaded["torch"]._C._dynamo.guards, "TensorGuards", None)
    return guards and guards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check


def for_stand_ins() -> "tuple[Callable[..., Tensor], Callable[[], AbstractContextManager[None]]]":
    """What makes a subclass's tensor that has no memory; and a context with no `__torch_function__`."""
    torch = _loaded["torch"]
    return torch.Tensor._make_wrapper_subclass, torch._C.DisableTorchFunction


def is_observed() -> bool:
    """Whether a compiler, a tracer, a transform or forward-mode autograd must see each operation."""
    torch = _loaded["torch"]
    is_traced = (
        torch.compiler.is_compiling() or torch._C._is_tracing() or torch._C._len_torch_dispatch_stack()
    )
    return bool(is_traced or in_transform() or in_forward_mode())
