"""The GGUF types that are written by a search: how each searches, and where its bits go.

The sweeps were chosen on GPT-2's and SmolLM2's weights. More trials take little more off the error.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from armcl._lowbit.ggml import IQ4_LEVELS, GgmlType
from armcl._lowbit.search import Search, Sweep

# A block's codes are bytes: a quant for each value; a multiple and a min for each sub-block; and two of each
# float16.
Source = Literal["quant", "multiple", "min", "d", "dmin"]


class Piece(NamedTuple):
    """`width` bits of one code, from bit `shift` up."""

    source: Source
    number: int
    shift: int
    width: int


Field = Callable[[int], list[Piece]]  # The pieces of its byte `j`, the lowest first.


class Packing(NamedTuple):
    search: Search
    fields: dict[str, Field]
    bias: int = 0  # What is added to a multiple that is stored.
    needs_importance: bool = False  # Without it, the type is written as the `gguf` package does.

    def bytes_of(self, kind: GgmlType) -> Iterator[list[Piece]]:
        for name in kind.block.fields:
            yield from map(self.fields[name], range(kind.block.dtype[name].itemsize))


def _strided(source: Source, shift: int, width: int, stride: int) -> Field:
    """In each run of `stride` bytes, a byte holds codes that lie `stride` apart."""
    each = 8 // width
    return lambda j: [
        Piece(source, (j // stride * each + k) * stride + j % stride, shift, width) for k in range(each)
    ]


def _scales_and_mins(j: int) -> list[Piece]:
    """Six bits of each. Those of the last four sub-blocks are split."""
    if j >= 8:
        return [Piece("multiple", j - 4, 0, 4), Piece("min", j - 4, 0, 4)]
    source: Source = "multiple" if j < 4 else "min"
    return [Piece(source, j % 4, 0, 6), Piece(source, j % 4 + 4, 4, 2)]


def _q3_k_scales(j: int) -> list[Piece]:
    return _strided("multiple", 0, 4, 8)(j) if j < 8 else _strided("multiple", 4, 2, 4)(j - 8)


def _with_min(most: int, size: int = 32, multiples: tuple[int, int] | None = (0, 63)) -> Search:
    sweeps = Sweep(-0.6, 0.6, 4), Sweep(most - 0.6, most + 0.6, 4)
    return Search(size, range(most + 1), multiples, sweeps, has_min=True)


_D, _DMIN = _strided("d", 0, 8, 1), _strided("dmin", 0, 8, 1)
_NIBBLES = {"d": _D, "m": _DMIN, "qs": _strided("quant", 0, 4, 16), "qh": _strided("quant", 4, 1, 1)}
_K_NIBBLES = {
    **{"d": _D, "dmin": _DMIN, "scales": _scales_and_mins},
    **{"qs": _strided("quant", 0, 4, 32), "qh": _strided("quant", 4, 1, 32)},
}
_IQ4_SWEEPS = Sweep(-140, -100, 9), Sweep(97, 123, 6)

PACKINGS = {
    "Q2_K": Packing(
        _with_min(3, 16, (0, 15))._replace(sweeps=(Sweep(-0.6, 0.2, 4), Sweep(2.8, 3.6, 4))),
        {
            **{"d": _D, "dmin": _DMIN, "qs": _strided("quant", 0, 2, 32)},
            "scales": lambda j: [Piece("multiple", j, 0, 4), Piece("min", j, 0, 4)],
        },
    ),
    "Q3_K": Packing(
        Search(16, range(-4, 4), (-32, 31), (Sweep(-5, -2.8, 12), Sweep(2.4, 3.9, 6))),
        {
            "d": _D,
            "scales": _q3_k_scales,
            "qs": _strided("quant", 0, 2, 32),
            "hmask": _strided("quant", 2, 1, 32),
        },
        bias=32,
    ),
    "Q4_K": Packing(_with_min(15), _K_NIBBLES),
    "Q5_K": Packing(_with_min(31), _K_NIBBLES),
    "Q6_K": Packing(
        # Output embeddings get this type, and their large values meet the large activations. In GPT-2's, the
        # stress adds 3% to the squared error of the weights, and takes 18% from that of their products.
        Search(16, range(-32, 32), (-128, 127), (Sweep(-32.6, -27.5, 14),), stress=4),
        {
            **{"d": _D, "scales": _strided("multiple", 0, 8, 1)},
            **{"ql": _strided("quant", 0, 4, 64), "qh": _strided("quant", 4, 2, 32)},
        },
    ),
    "IQ4_NL": Packing(Search(32, IQ4_LEVELS, None, _IQ4_SWEEPS), _NIBBLES),
    "IQ4_XS": Packing(
        Search(32, IQ4_LEVELS, (-32, 31), _IQ4_SWEEPS),
        {**_NIBBLES, "scales_l": _strided("multiple", 0, 4, 1), "scales_h": _strided("multiple", 4, 2, 1)},
        bias=32,
    ),
    **{
        name: Packing(search, _NIBBLES, needs_importance=True)
        for name, search in {
            "Q4_0": Search(32, range(-8, 8), None, (Sweep(-9, -6.8, 12), Sweep(6.6, 7.8, 4))),
            "Q5_0": Search(32, range(-16, 16), None, (Sweep(-17, -14, 16),)),
            "Q4_1": _with_min(15, multiples=None),
            "Q5_1": _with_min(31, multiples=None),
        }.items()
    },
}


def packing_of(kind: GgmlType, has_importance: bool) -> Packing | None:
    """If it is written by a search."""
    packing = PACKINGS.get(kind.name)
    if packing and has_importance:
        return packing._replace(search=packing.search._replace(stress=0))
    return None if packing and packing.needs_importance else packing
