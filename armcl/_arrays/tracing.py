"""Tell when PyTorch must see a call: for gradients, a graph, or tensors with no memory."""

import sys
from typing import Any

from armcl._images.formats import DECODED, FORMATS
from armcl._process.loading import importing

DYNAMO, loaded = "torch._dynamo", sys.modules


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing this call, or would trace the frames below it."""
    torch = loaded["torch"]
    if torch.compiler.is_dynamo_compiling():
        return True
    callback = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", None)  # PyTorch 2.5 lacks it.
    return bool(callback and callback())


def has_operators() -> bool:
    """Whether PyTorch is in use, and is at least 2.5."""
    return "torch" in loaded and hasattr(loaded["torch"].library, "register_vmap")


def leaves(value: Any) -> list[Any]:
    """The arrays and other values within lists and frames."""
    if isinstance(value, (list, tuple)):
        return [leaf for part in value for leaf in leaves(part)]
    return list(value._planes) if isinstance(value, loaded["armcl"].Frame) else [value]


def are_tensors(value: Any) -> bool:
    found = leaves(value)
    return len(found) > 0 and all(isinstance(leaf, loaded["torch"].Tensor) for leaf in found)


def need_operator(values: Any) -> bool:
    """Whether that is why the adapter refuses some tensor among these."""
    if not has_operators():
        return False
    with importing:
        from armcl._arrays.torches import needs_operator

    return any(isinstance(leaf, loaded["torch"].Tensor) and needs_operator(leaf) for leaf in leaves(values))


def frame_extents(format: str | None, planes: Any) -> tuple[Any, Any, Any]:
    """The batch's shape, the height and the width, which may be symbols. A bare array has no format."""
    shape = planes[0].shape
    components = (
        (FORMATS.get(format) or DECODED[format]).planes if format else ("RGB" if len(shape) > 2 else "L",)
    )
    rank = 3 if len(components[0]) > 1 or (components[0] == "L" and len(shape) > 2 and shape[-1] == 1) else 2
    if len(shape) - rank not in (0, 1):
        raise ValueError(
            f"a plane of shape {tuple(shape)} is no {format or 'RGB'} frame, nor a batch of them"
        )
    height, width = shape[-rank:][:2]
    return shape[:-rank], height // 3 * 2 if len(planes) < len(components) else height, width
