"""How infos, tensors and windows look in a notebook."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from armcl._acl.core.arguments import MAX_DIMS
from armcl._acl.core.datatypes import DataLayout, DataType, numpy_dtype
from armcl._acl.core.dimensions import Coordinates, Slots, TensorShape
from armcl._acl.core.drawn import draw
from armcl._acl.core.geometry import Geometry
from armcl._acl.core.info import ITensorInfo
from armcl._acl.core.shapes import index2coords
from armcl._acl.core.window import Window
from armcl._acl.runtime.tensor import ITensor
from armcl._html.markup import GREY, Cell, beside, facts, grid, hue, key, picture, summarised

_COLUMNS, _ROWS, _PLANES, _CHANNELS, _SHARES = 16, 10, 4, 4, 8  # Any more are summarised.
_NAMES = ("x", "y", "z", "w", "v", "u")

_ELEMENT, _INVALID = Cell("element", hue(0)), Cell("outside the valid region", hue(1))
_PARENT, _PADDING = Cell("the parent's", hue(2), faint=True), Cell("padding", GREY, faint=True)


@draw.register
def draw_info(info: ITensorInfo) -> str | None:
    """The buffer, with the byte offset of each element. None if there is no layout to draw."""
    return _draw_buffer(type(info).__name__, info, "Cells give byte offsets.", str)


@draw.register
def draw_tensor(tensor: ITensor) -> str | None:
    """The buffer with its values, or with offsets if the host cannot read it. Nothing is mapped or copied."""
    info, name, buffer = tensor.info(), type(tensor).__name__, tensor.buffer()
    if buffer is None:
        state = "no memory" if tensor._device_memory() is None else "its values on the device"
        return _draw_buffer(name, info, f"It has {state}, so cells give byte offsets.", str)

    def value(offset: int) -> str:
        scalars = np.frombuffer(buffer, numpy_dtype(info.data_type()), info.num_channels(), offset)
        if info.data_type() is DataType.BFLOAT16:
            scalars = (scalars.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        texts = [_number(x) for x in scalars[:_CHANNELS].tolist()]
        return " ".join(texts) + " …" * (len(scalars) > _CHANNELS)

    return _draw_buffer(name, info, "Cells give values; @ is the byte offset of a row's x = 0.", value)


def _number(x: float) -> str:
    """Four digits, or all that come before the point if they are few."""
    if not isinstance(x, float):
        return str(x)
    return f"{x:.0f}" if 1e3 <= abs(x) < 1e8 else f"{x:.4g}"


def _draw_buffer(name: str, info: ITensorInfo, meaning: str, text: Callable[[int], str]) -> str | None:
    try:
        own = info._geometry()
    except IndexError:  # A view whose parent has shrunk.
        return None
    if own.data_type is DataType.UNKNOWN or 0 in own.shape:
        return None
    origin, whole = _origin(info), info._root._geometry()
    rank = min(max(len(info._shape.to_numpy()), len(info._root._shape), 1), MAX_DIMS)
    # All positions are counted from the first element of `info`, which may be a view of `whole`.
    columns, rows = (
        summarised(range(side.start - at, side.stop - at), most, (-at, 0, own.shape[d], whole.shape[d] - at))
        for d, (side, at, most) in enumerate(
            zip(info._root._reach(), origin, (_COLUMNS, _ROWS), strict=False)
        )
    )
    met: set[Cell] = set()

    def kind(position: Slots) -> Cell:
        if all(0 <= p < n for p, n in zip(position, own.shape, strict=True)):
            valid = info is not info._root or all(
                info._valid.start(d) <= p < info._valid.end(d) for d, p in enumerate(position)
            )
            return _ELEMENT if valid else _INVALID
        inside = all(0 <= p + at < n for p, at, n in zip(position, origin, whole.shape, strict=True))
        return _PARENT if inside else _PADDING

    def plane(index: int) -> str:
        outer = index2coords(TensorShape(*own.shape[2:]), index)._slots[: MAX_DIMS - 2]

        def cell(y: int, x: int) -> Cell:
            met.add(drawn := kind((x, y, *outer)))
            return drawn._replace(text=text(own.offset_of((x, y, *outer))))

        def note(y: int) -> str:
            return f"@ {own.offset_of((0, y, *outer))}"

        caption = ", ".join(f"{_NAMES[d]} = {at}" for d, at in enumerate(outer[: max(rank - 2, 0)], 2))
        return grid(caption, rows, columns, cell, None if text is str else note)

    count = math.prod(own.shape[2:])
    planes = [plane(index) for index in (range(count) if count <= _PLANES else (0, count - 1))]
    return picture(
        f"{name} of {own.channels} x {own.data_type.name}, in a buffer of {info.total_size():,} bytes",
        _orders(own, rank, min(len(info._shape.to_numpy()), rank)),
        facts(_remarks(info, whole, origin[:rank])),
        beside(*planes),
        key(*[cell for cell in (_ELEMENT, _INVALID, _PARENT, _PADDING) if cell in met]),
        f"x runs across and y down. {meaning}" + f" These are 2 of {count:,} planes." * (count > _PLANES),
    )


def _origin(info: Any) -> Slots:
    """Where a view begins in the info that describes the whole buffer."""
    if info is info._root:
        return (0,) * MAX_DIMS
    return tuple(map(int.__add__, info._origin._slots, _origin(info._parent)))


def _orders(geometry: Geometry, rank: int, ndim: int) -> str:
    """The extents and strides, once in each order of dimensions. A view's array may have fewer."""

    def table(heading: str, labels: list[str], dims: tuple[int, ...]) -> str:
        strides = [str(geometry.strides[d]) if geometry.shape[d] > 1 else "-" for d in dims]
        extents = [str(geometry.shape[d]) for d in dims]
        return facts([[heading, *labels], ["extent", *extents], ["stride, bytes", *strides]], "right")

    inward = Coordinates(*range(ndim)).to_numpy()
    return beside(
        table("ACL dimension", [f"{d} ({_NAMES[d]})" for d in range(rank)], tuple(range(rank))),
        table("NumPy axis", [f"{axis} ({_NAMES[d]})" for axis, d in enumerate(inward)], inward),
    )


def _remarks(info: ITensorInfo, whole: Geometry, origin: Slots) -> list[tuple[str, str]]:
    rows = []
    if info is not info._root:
        rows.append(("view", f"at {Coordinates(*origin)!r} of {info._root._shape!r}"))
    if info._root._explicit:
        rows.append(("strides", "; ".join(["its own", *_gaps(whole)])))
    elif info.has_padding():
        rows.append(("padding", repr(info.padding())))
    if info.data_layout() is not DataLayout.NCHW:  # That is the default, whatever the tensor holds.
        rows.append(("data layout", info.data_layout().name))
    if not info.quantization_info().empty():
        scales, offsets = info.quantization_info().scale(), info.quantization_info().offset()
        for label, values in (("scale", scales), ("zero point", offsets)):
            shown = ", ".join(f"{value:g}" for value in values[:_CHANNELS])
            rows += [(label, shown + ", …" * (len(values) > _CHANNELS))] * bool(values)
    return [*rows, ("first element", f"at byte {info.offset_first_element_in_bytes():,}")]


def _gaps(geometry: Geometry) -> list[str]:
    """The bytes that each dimension steps over, such as those that end a pitched row."""
    gaps, reach = [], geometry.itemsize
    for stride, d in sorted((abs(stride), d) for d, stride in enumerate(geometry.strides)):
        if geometry.shape[d] > 1 and stride:
            if stride > reach:
                gaps.append(f"each step in {_NAMES[d]} skips {stride - reach:,} bytes, which are not drawn")
            reach = stride * geometry.shape[d]
    return gaps


@draw.register
def draw_window(window: Window) -> str:
    """Its ranges, and its iterations in two dimensions. A share is drawn among the others of its split."""
    before, along, number, total = getattr(window, "_split", (window._ranges, 0, 0, 1))
    whole = Window._of(before)
    if total == 1 or whole.split_window(along, number, total) != window:  # No share, or changed since.
        whole, along, number, total = window, 0, 0, 1
    used = max((d + 1 for d in range(MAX_DIMS) if whole[d] != Window.Dimension()), default=1)
    ranges = [
        ["ACL dimension", *[f"{d} ({_NAMES[d]})" for d in range(used)]],
        *[
            [name, *[str(r[i]) for r in window._ranges[:used]]]
            for i, name in enumerate(("start", "end", "step"))
        ],
        ["iterations", *[str(window.num_iterations(d)) for d in range(used)]],
    ]
    count = window.num_iterations_total()
    title = f"Window of {count:,} iteration" + "s" * (count != 1)
    if total > 1:
        title += f": share {number} of {total}, split along {_NAMES[along]}"
    if not whole.num_iterations_total():
        return picture(title, facts(ranges, "right"))

    down = max(along, 1)
    numbers = range(total) if total <= _SHARES else (number,)
    shares = [whole.split_window(along, i, total)[along] for i in numbers] if total > 1 else []
    edges = [edge for share in shares for edge in (share.start(), share.end())]
    columns, rows = (
        summarised(_positions(whole, d), most, edges if d == along else ())
        for d, most in ((0, _COLUMNS), (down, _ROWS))
    )

    def cell(row: int, x: int) -> Cell:
        if total == 1:
            index = _positions(whole, 1).index(row) * whole.num_iterations(0) + _positions(whole, 0).index(x)
            return Cell(str(index), hue(0))
        index = _positions(whole, along).index(row if along else x)
        each, extra = divmod(whole.num_iterations(along), total)
        share = index // (each + 1) if index < extra * (each + 1) else (index - extra) // each
        return Cell(str(share), hue(share), faint=share != number)

    meaning = "the share that runs it" if total > 1 else "its turn" + " in the first plane" * (used > 2)
    return picture(
        title,
        beside(facts(ranges, "right"), grid("", rows, columns, cell)),
        f"x runs across and {_NAMES[down]} down. Each cell is one step, and gives {meaning}.",
    )


def _positions(window: Window, dimension: int) -> range:
    """Where each iteration along a dimension begins."""
    start, _, step = window._ranges[dimension]
    return range(start, start + window.num_iterations(dimension) * (step or 1), step or 1)
