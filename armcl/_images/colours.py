"""From Y, U and V to red, green and blue, and from those to gray, in fixed point."""

from armcl._plan.records import Int32, Record

# Kr and Kb: the weights of red and of blue in luma.
MATRICES = {
    "BT601": (0.299, 0.114),
    "BT709": (0.2126, 0.0722),
    "BT2020": (0.2627, 0.0593),
    "FCC": (0.30, 0.11),
    "SMPTE240M": (0.212, 0.087),
}
BY_NAME = "BT601", "BT709", "BT2020"  # What `Frame` takes. The others come only with PyAV's frames.

MATRIX_POINT = 20  # Bits after the point in a `Matrix`.
GRAY_WEIGHTS, GRAY_POINT = (9798, 19235, 3735), 15  # OpenCV's, for red, green and blue.

FLOAT_GRAY_WEIGHTS = 0.299, 0.587, 0.114


class Matrix(Record):
    """With `L = (max(Y, least) - black) * luma`, red is `L + red_v * (V - neutral)`, rounded; and so on."""

    least: Int32 = 0
    black: Int32 = 0
    neutral: Int32 = 0
    luma: Int32 = 0
    red_v: Int32 = 0
    green_u: Int32 = 0
    green_v: Int32 = 0
    blue_u: Int32 = 0


_OPENCV = Matrix(
    least=16,
    black=16,
    neutral=128,
    luma=1220542,
    red_v=1673527,
    green_u=-409993,
    green_v=-852492,
    blue_u=2116026,
)


def matrix_of(name: str, full_range: bool, depth: int) -> Matrix:
    """To 8-bit levels, from samples of `depth` bits."""
    if name == "BT601" and not full_range and depth == 8:
        return _OPENCV
    red, blue = MATRICES[name]
    green, unit, one = 1 - red - blue, 1 << depth - 8, 255 << MATRIX_POINT
    if full_range:
        luma = chroma = one / ((1 << depth) - 1)
    else:
        luma, chroma = one / (219 * unit), one / (224 * unit)
    red_v, blue_u = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma
    return Matrix(
        black=0 if full_range else 16 * unit,
        neutral=128 * unit,
        luma=round(luma),
        red_v=round(red_v),
        green_u=round(-blue_u * blue / green),
        green_v=round(-red_v * red / green),
        blue_u=round(blue_u),
    )


def matrix_of_gray(depth: int) -> Matrix:
    return Matrix(luma=round((255 << MATRIX_POINT) / ((1 << depth) - 1)))
