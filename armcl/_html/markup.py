"""The few elements that pictures are made of. Text is escaped here, and nowhere else.

Jupyter strips SVG and style sheets from a notebook that it has not run itself, so everything is a table
with inline styles. Text takes the page's colour, and fills are translucent, which suits light and dark.
"""

from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import NamedTuple

GREY = "128,128,128"
_HUES = ("30,136,229", "245,140,0", "20,165,110", "220,80,170", "215,195,0", "135,95,235")
_EDGE = f"1px solid rgba({GREY},.45)"
_LABEL = "padding:1px 5px;border:none;opacity:.75"


class Markup(str):
    """HTML. Any other string is text."""


class Cell(NamedTuple):
    text: str
    hue: str = GREY
    faint: bool = False


def hue(index: int) -> str:
    return _HUES[index % len(_HUES)]


def tag(name: str, style: str, *content: str) -> Markup:
    inner = "".join(part if isinstance(part, Markup) else escape(part) for part in content)
    return Markup(f'<{name} style="{style}">{inner}</{name}>')


def picture(title: str, *parts: str) -> str:
    """A whole picture: a title, and parts one below another."""
    lines = [tag("div", "margin:5px 0", part) for part in (tag("b", "", title), *parts) if part]
    return str(tag("div", "font-size:13px;line-height:1.4;overflow-x:auto", *lines))


def beside(*parts: str) -> Markup:
    """Parts in a line, which wraps in a narrow page."""
    return tag(
        "div",
        "",
        *[tag("div", "display:inline-block;vertical-align:top;margin:0 16px 6px 0", p) for p in parts],
    )


def facts(rows: Iterable[Sequence[str]], align: str = "left") -> Markup:
    """Rows of text, each of which begins with its label."""
    return _table(
        [
            tag("td", f"{_LABEL};text-align:left", label),
            *[tag("td", f"padding:1px 7px;border:none;text-align:{align}", text) for text in texts],
        ]
        for label, *texts in rows
    )


def key(*cells: Cell) -> Markup:
    """What each fill means."""
    return tag("div", "", *[tag("span", f"{_fill(cell)};margin-right:6px", cell.text) for cell in cells])


def grid(
    caption: str,
    rows: Sequence[int | None],
    columns: Sequence[int | None],
    cell: Callable[[int, int], Cell],
    note: Callable[[int], str] | None = None,
) -> Markup:
    """`cell(row, column)` under numbered rows and columns, of which None stands for those left out."""

    def label(text: object) -> Markup:
        return tag("td", f"{_LABEL};text-align:center;font-size:11px", "…" if text is None else str(text))

    def box(row: int | None, column: int | None) -> Markup:
        if row is None or column is None:
            return label("⋮" if row is None else None)
        drawn = cell(row, column)
        return tag("td", f"{_fill(drawn)};text-align:right", drawn.text)

    lines = [[label(""), *map(label, columns)]]
    for row in rows:
        lines.append([label("⋮" if row is None else row), *[box(row, column) for column in columns]])
        if note and row is not None:
            lines[-1].append(tag("td", f"{_LABEL};text-align:left;font-size:11px", note(row)))
    return tag("div", "white-space:nowrap", caption, _table(lines))


def summarised(positions: range, most: int, edges: Iterable[int] = ()) -> list[int | None]:
    """All of `positions` if there are at most `most`. Otherwise those near its ends and its `edges`.

    An edge lies just before the position that names it. None stands for each stretch that is left out.

    >>> summarised(range(-20, 100), 8, [0])
    [-20, -19, None, -2, -1, 0, 1, None, 98, 99]
    """
    count = -((positions.start - positions.stop) // positions.step)  # `len` overflows past 63 bits.
    if count <= most:
        return list(positions)
    marks = {0, count, *[(edge - positions.start) // positions.step for edge in edges]}
    reach = 2 if len(marks) <= 4 else 1
    shown: list[int | None] = []
    previous = -1
    for index in sorted({i for mark in marks for i in range(mark - reach, mark + reach) if 0 <= i < count}):
        if index > previous + 1:
            shown.append(positions[index - 1] if index == previous + 2 else None)
        shown.append(positions[index])
        previous = index
    return shown


def _fill(cell: Cell) -> str:
    strength = ".13);opacity:.7" if cell.faint else ".38)"
    return f"padding:1px 5px;border:{_EDGE};background-color:rgba({cell.hue},{strength}"


def _table(rows: Iterable[Sequence[Markup]]) -> Markup:
    style = (
        "border-collapse:collapse;margin:0;width:auto;table-layout:auto;font-family:monospace;font-size:12px"
    )
    lines = [tag("tr", "background-color:transparent;border:none", *row) for row in rows]
    return tag("table", f"{style};color:inherit", *lines)
