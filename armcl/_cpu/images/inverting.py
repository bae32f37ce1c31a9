"""From one of OpenCV's matrices to a `Warp`. `_gpu/geometry.cl` takes the same steps."""

import math
from functools import cache

from armcl._cpu.codegen.memory import address_of, float32s, float64s
from armcl._cpu.emit import inlined
from armcl._cpu.runtime.jit import routine
from armcl._images.pictures import SINGULAR, Picture, Warp
from armcl._images.plan import MIRRORED, TRANSPOSED, UPSIDE_DOWN

Row = tuple[float, float, float]


@cache
def warp_maker() -> int:
    return routine(make_warp)


def make_warp(values: int, count: int, picture: Picture, warp: Warp) -> None:
    """From 6 or 9 float64. The adjugate serves as the inverse, since a common factor changes nothing."""
    m, matrix = float64s(values), float32s(address_of(warp.matrix))
    a, b, c, d, e, f = m[0], m[1], m[2], m[3], m[4], m[5]
    g, h, i = (m[6], m[7], m[8]) if count == 9 else (0.0, 0.0, 1.0)
    determinant = a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g)
    terms = (
        abs(a) * (abs(e * i) + abs(f * h))
        + abs(b) * (abs(f * g) + abs(d * i))
        + abs(c) * (abs(d * h) + abs(e * g))
    )
    xs = _from_middle(picture, e * i - f * h, c * h - b * i, b * f - c * e)
    ys = _from_middle(picture, f * g - d * i, a * i - c * g, c * d - a * f)
    zs = _from_middle(picture, d * h - e * g, b * g - a * h, a * e - b * d)
    warp.is_affine = zs[0] == 0 and zs[1] == 0
    unit = zs[2] if warp.is_affine else max(abs(zs[0]), abs(zs[1]), abs(zs[2]))
    if not abs(determinant) > terms * SINGULAR:
        unit = math.nan
    if picture.turn & TRANSPOSED:
        xs, ys = ys, xs
    warp.origin_x = _set_row(address_of(matrix), xs, zs, unit, picture.across.needed, picture.turn & MIRRORED)
    warp.origin_y = _set_row(
        address_of(matrix) + 12, ys, zs, unit, picture.down.needed, picture.turn & UPSIDE_DOWN
    )
    for k in range(3):
        matrix[6 + k] = zs[k] / unit


@inlined
def _from_middle(picture: Picture, by_x: float, by_y: float, constant: float) -> Row:
    return by_x, by_y, by_x * (picture.width >> 1) + by_y * (picture.height >> 1) + constant


@inlined
def _set_row(to: int, own: Row, zs: Row, unit: float, length: int, is_backwards: int) -> int:
    """It gives the origin. In the upright picture that is even, so that halves round as they would from 0."""
    middle = own[2] / zs[2]
    origin = int(min(middle, length - 1)) & -2 if middle > 0 else 0
    for k in range(3):
        float32s(to)[k] = (own[k] - origin * zs[k]) / (-unit if is_backwards else unit)
    return length - 1 - origin if is_backwards else origin
