"""What ggml_search.cl needs defined: the search of `_lowbit/search.py` as C, and a table of pieces."""

from collections.abc import Callable
from itertools import accumulate
from typing import cast

from armcl._gpu.sources import Defines, literal
from armcl._lowbit.ggml import GgmlType
from armcl._lowbit.packings import Packing, Piece
from armcl._lowbit.reals import Handles, Operation, Real
from armcl._lowbit.search import inverse_of, quant_of, search, tame

_FORMS = {
    **{sign: f"{{}} {sign} {{}}" for sign in "+-*<"},
    "/": "nearest_quotient({}, {})",
    "pick": "{} ? {} : {}",
    "half": "from_half(to_half({}))",
    "team_greatest": "as_float(team_max((int)as_uint({}), LOG2_TEAM, PASSED))",
}
_HEADER = {"multiple": 0, "min": 1, "d": 4, "dmin": 6}  # Where a lane's codes lie, after its quants.
HEADER_BYTES = 8


class Statements:
    """The `Backend` of the search. Handles are the names of variables."""

    def __init__(self, has_importance: bool) -> None:
        self._lines: list[str] = []
        self._weight = "weights[k]" if has_importance else 1.0

    def operate(self, operation: Operation, operands: Handles) -> str:
        kind = "const int" if operation == "<" else "const float"
        return self._declared(kind, _FORMS[operation].format(*map(_text, operands)))

    def repeat(self, stop: int, start: Handles, step: Callable[[object, Handles], Handles]) -> Handles:
        i = f"i{len(self._lines)}"
        return self._loop(
            f"ROLLED for (float {i} = 0; {i} < {stop}; {i} += 1)", start, lambda state: step(i, state)
        )

    def each_value(self, start: Handles, step: Callable[[object, object, Handles], Handles]) -> Handles:
        return self._loop("EACH_VALUE(k)", start, lambda state: step("x[k]", self._weight, state))

    def setting(self, **results: Real | float) -> str:
        """All that has been written since the last call, and then the assignment of these variables."""
        lines, self._lines = self._lines, []
        return " ".join(["{", *lines, *[f"{name} = {_text(value)};" for name, value in results.items()], "}"])

    def _declared(self, kind: str, value: str) -> str:
        name = f"v{len(self._lines)}"
        self._lines.append(f"{kind} {name} = {value};")
        return name

    def _loop(self, head: str, start: Handles, step: Callable[[Handles], Handles]) -> Handles:
        state = [self._declared("float", _text(one)) for one in start]
        self._lines.append(f"{head} {{")
        changes = [f"{name} = {_text(new)};" for name, new in zip(state, step(state), strict=True)]
        self._lines += [*changes, "}"]
        return state


def _text(handle: object) -> str:
    handle = handle.handle if isinstance(handle, Real) else handle
    return handle if isinstance(handle, str) else literal(cast(float, handle))


def search_defines(kind: GgmlType, packing: Packing, has_importance: bool) -> Defines:
    how, code = packing.search, Statements(has_importance)
    taming = code.setting(value=tame(Real(code, "value")))
    found = search(code, how)
    searching = code.setting(**found._asdict(), inverse=inverse_of(found.d * found.multiple))
    least = Real(code, "least") if how.has_min else 0
    rounding = code.setting(quant=quant_of(how, Real(code, "value"), Real(code, "inverse"), least))

    def entry(piece: Piece, start: int) -> int:
        lane, offset = divmod(piece.number, how.size)
        if piece.source != "quant":
            is_half = piece.source in ("d", "dmin")
            lane, offset = (0, piece.number) if is_half else (piece.number, 0)
            offset += how.size + _HEADER[piece.source]
        return (
            (lane * (how.size + HEADER_BYTES) + offset) << 16
            | (1 << piece.width) - 1 << 8
            | piece.shift << 4
            | start
        )

    pieces = [*packing.bytes_of(kind)]
    entries = [[*map(entry, own, accumulate([piece.width for piece in own], initial=0))] for own in pieces]
    most = max(map(len, entries))
    return {
        "LOG2_TEAM": (kind.values // how.size).bit_length() - 1,
        "HAS_IMPORTANCE": int(has_importance),
        "BIAS": packing.bias,
        "TAME": taming,
        "SEARCH": searching,
        "ROUND": rounding,
        "MOST_PIECES": most,
        "PIECES": ", ".join([str(one) for own in entries for one in own + [0] * (most - len(own))]),
    }
