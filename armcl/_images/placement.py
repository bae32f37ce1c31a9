"""Where a resized frame lies in a result."""

from dataclasses import dataclass
from operator import index
from typing import Any

import numpy as np

from armcl._plan.extents import is_symbol
from armcl._process.imported import is_instance

Size = tuple[int, int]
FITS = "stretch", "letterbox", "crop", "pad", "center_crop"
STRETCH, LETTERBOX, CROP, PAD, CENTER_CROP = range(len(FITS))


@dataclass(frozen=True)
class Placement:
    """A frame of `source_size`, resized to `size`, with its top left pixel at `corner` of the result.

    All three are `(height, width)` or `(top, left)`. A corner may be negative, and what falls outside the
    result is cut off. Pass one to `preprocess` as `fit`.

    >>> placement = Placement.of((1080, 1920), 640, "letterbox")
    >>> placement
    Placement(source_size=(1080, 1920), size=(360, 640), corner=(140, 0))
    >>> placement.to_source([0, 140, 320, 500])
    array([   0.,    0.,  960., 1080.])
    """

    source_size: Size
    size: Size
    corner: Size

    def __post_init__(self) -> None:
        for name, least in (("source_size", 1), ("size", 1), ("corner", None)):
            object.__setattr__(self, name, pair(name, getattr(self, name), least))

    @classmethod
    def of(cls, source_size: Any, size: Any, fit: str, short_side: int | None = None) -> "Placement":
        """What `preprocess` does with a frame of `source_size`, for a result of `size`."""
        source = pair("source_size", source_size)
        name, short_side = checked_fit(fit, short_side)
        height, width, top, left = fitted(*source, *pair("size", size), FITS.index(name), short_side or 0)
        return cls(source, (height, width), (top, left))

    def inverse(self, size: object) -> "Placement":
        """What takes the picture in a result of `size` back to the frame: for a model's masks and depth maps.

        The whole result is scaled so that the picture has the frame's size, to the nearest pixel. For masks
        that are smaller than that result, replace its `source_size` with theirs.

        >>> Placement.of((1080, 1920), 640, "letterbox").inverse(640)
        Placement(source_size=(640, 640), size=(1920, 1920), corner=(-420, 0))
        """
        own = pair("size", size)
        sides, corner = [], []
        for axis in (0, 1):
            scale, start = self.source_size[axis] / self.size[axis], self.corner[axis]
            before, rest = round(start * scale), round((own[axis] - start) * scale)
            sides.append(max(before + rest, 1))
            corner.append(-before)
        return Placement(own, (sides[0], sides[1]), (corner[0], corner[1]))

    def to_source(self, coordinates: Any = None, clip: bool = False, *, boxes: Any = None) -> Any:
        """From the result to floats in the frame: boxes `(..., 4)` of x1, y1, x2, y2, or points `(..., 2)`.

        With `clip`, they are held to the frame. `boxes` is another name for `coordinates`.
        """
        name, given = ("coordinates", coordinates) if boxes is None else ("boxes", boxes)
        if not hasattr(given, "shape"):
            try:
                given = np.asarray(given, float).reshape(np.shape(given) if len(given) else (0, 4))
            except (TypeError, ValueError):
                raise TypeError(
                    f"{name} must be an array of x1, y1, x2, y2 or of x, y, not {given!r}"
                ) from None
        if tuple(given.shape) == (0,):
            given = given.reshape(0, 4)
        if tuple(given.shape[-1:]) not in ((2,), (4,)):
            raise ValueError(
                f"{name} has shape {tuple(given.shape)}, but its last axis must be x1, y1, x2, y2, or x, y"
            )
        if is_instance(given, "pyopencl.array", "Array"):
            raise TypeError(
                f"{name} is a pyopencl array, which has no arithmetic on slices; pass {name}.get()"
            )
        found = given * 1.0
        if found.dtype.itemsize < 4:  # A bfloat16 counts a frame's pixels only in eights.
            found = found.float() if hasattr(found, "float") else found.astype(np.float32)
        for axis, own in enumerate(((..., slice(1, None, 2)), (..., slice(0, None, 2)))):
            part = (found[own] - self.corner[axis]) * (self.source_size[axis] / self.size[axis])
            part = part.clip(0, self.source_size[axis]) if clip else part
            if is_instance(found, "jax", "Array"):
                found = found.at[own].set(part)
            elif not is_instance(found, "dask.array", "Array") or part.size:  # Dask cannot assign nothing.
                found[own] = part
        return found


def pair(name: str, value: Any, least: int | None = 1) -> Size:
    """Two integers, from two or from one."""
    if type(value) is int and 0 < value < 1 << 24:
        return value, value
    if type(value) is tuple and len(value) == 2:
        first, second = value
        if type(first) is type(second) is int and 0 < first < 1 << 24 and 0 < second < 1 << 24:
            return value
    both = value if isinstance(value, (tuple, list)) else (value, value)
    if len(both) == 2 and (is_symbol(both[0]) or is_symbol(both[1])):
        return both[0], both[1]
    try:
        first, second = map(
            index, value if isinstance(value, (tuple, list)) or np.ndim(value) else (value, value)
        )
    except (TypeError, ValueError):
        order = "(height, width)" if least else "(top, left)"
        raise TypeError(f"{name} must be {order} in integers, or one for both, not {value!r}") from None
    if (least and min(first, second) < least) or max(abs(first), abs(second)) >> 24:
        raise ValueError(f"{name} is {value!r}, but must be {'at least 1 and ' if least else ''}below 2**24")
    return first, second


def checked_fit(fit: Any, short_side: Any) -> tuple[str, int | None]:
    if not isinstance(fit, str) or fit.lower() not in FITS:
        raise ValueError(f"fit must be one of {', '.join(FITS)}, or a Placement for each frame, not {fit!r}")
    if short_side is None:
        return fit.lower(), None
    if fit.lower() not in ("crop", "center_crop"):
        raise ValueError(
            f"short_side is {short_side!r}, but only fit='crop' and 'center_crop' use it, and fit is {fit!r}"
        )
    if getattr(short_side, "ndim", 0) or not hasattr(short_side, "__index__"):
        raise TypeError(f"short_side must be one integer, not {short_side!r}")
    return fit.lower(), pair("short_side", short_side)[0]


def fitted(
    rows: int, columns: int, height: int, width: int, fit: int, short_side: int
) -> tuple[int, int, int, int]:
    """The height, width, top and left of a frame of `rows` and `columns`. Numba compiles this too."""
    if fit == LETTERBOX:
        ratio = min(height / rows, width / columns)
        rows, columns = max(1, round(rows * ratio)), max(1, round(columns * ratio))
        return rows, columns, (height - rows) // 2, (width - columns) // 2
    if fit in (CROP, CENTER_CROP):
        tall, wide = short_side or height, short_side or width
        if tall * columns >= wide * rows:
            rows, columns = tall, tall * columns // rows
        else:
            rows, columns = wide * rows // columns, wide
        top, left = -((rows - height) // 2), -((columns - width) // 2)
        if fit == CENTER_CROP:  # Half of an excess is rounded to even, and the smaller border comes first.
            top = -round((rows - height) / 2) if rows > height else (height - rows) // 2
            left = -round((columns - width) / 2) if columns > width else (width - columns) // 2
        return rows, columns, top, left
    return (height, width, 0, 0) if fit == STRETCH else (rows, columns, 0, 0)
