"""The text of a program: one for all copies, one for each rule of conversion, and those of other files."""

from pathlib import Path
from typing import NamedTuple

from armcl._gpu.schedule import MOST_CONVERTED, TAG
from armcl._gpu.tiles import BATCH, MARGIN, NARROW, SPREAD
from armcl._plan import op
from armcl._plan.op import Rule, Scalar

WALKS = 28  # Each has at least 2 boxes, so these cover a terabyte.
DIGITS = 32  # A box has at most 2**15 units, and each of its loops is listed twice.
CARRIED = 256  # Bytes of `a`, and of `b`, that travel with a launch. OpenCL promises 1 KB of arguments.
_SIZES = (1, 2, 4, 8, 16)
_KINDS = {"bool": "BOOLEAN", "uint": "UNSIGNED", "int": "SIGNED", "float": "IEEE", "bfloat": "BFLOAT"}
WORDS = 56  # Of a `Call`.
SLOTS = {"cuda": 96, "opencl": 32}  # Its arrays. With these, OpenCL's arguments are within that 1 KB.


class Source(NamedTuple):
    """A file, or several between spaces, of kernels that each take a `Call`, after arithmetic.cl if there
    is a rule.
    """

    file: str
    kernels: tuple[str, ...]
    rule: Rule | None = None
    defines: tuple[tuple[str, object], ...] = ()

    def __str__(self) -> str:
        return ", ".join([self.file, *[f"{name}={value}" for name, value in self.defines], str(self.rule)])


Key = Source | Rule | None  # What names a program.


def kernels(rule: Key) -> dict[str, str]:
    """The name of each kernel, and the line that defines it."""
    if isinstance(rule, Source):
        return dict.fromkeys(rule.kernels, "")
    units = [(rule.src.size, rule.dst.size)] if rule else zip(_SIZES, _SIZES, strict=True)
    tiles = {
        f"tile_{unit}_{width}": f"TILE({unit}, {width}, {width // stored})"
        for unit, stored in units
        for width in _SIZES
        if stored <= width and not (rule and width > MOST_CONVERTED * stored)
    }
    return tiles if rule else {"direct": "DIRECT", **tiles}


def defines_of(side: str, scalar: Scalar) -> dict[str, object]:
    """A type as arithmetic.cl knows it. `KEPT` is how many bits of a result may be set."""
    name, size, bits = scalar.name, scalar.size, scalar.bits
    kind = (
        "MINIFLOAT"
        if name in op.MINIFLOATS
        else "POWER"
        if name == op.POWER
        else _KINDS[name.split()[0].rstrip("0123456789")]
    )
    facts = {
        "KIND": kind,
        "SIZE": size,
        "BITS": bits,
        "KEPT": op.NARROW.get(name, 8 * size),
        "SWAPPED": int(scalar.swapped),
    }
    facts["TYPE"] = ", ".join(map(str, [kind, size, bits, *op.MINIFLOATS.get(name, (0, 0, 0, 0))]))
    return {f"{side}_{fact}": value for fact, value in facts.items()}


def source(key: Key) -> str:
    file, _, rule, own = key if isinstance(key, Source) else ("kernels.cl", (), key, ())
    defines: dict[str, object] = {"WALKS": WALKS, "DIGITS": DIGITS, "BATCH": BATCH, "MARGIN": MARGIN}
    defines |= {
        **dict(own),
        **{f"{name.upper()}_SLOTS": count for name, count in SLOTS.items()},
        "WORDS": WORDS,
        "NARROW": NARROW,
        "SPREAD": SPREAD,
        "TAG": TAG if rule else 0,
        "CARRIED": CARRIED if rule and rule.pair_size else 0,
    }
    if rule:
        defines |= {
            "STEP": rule.step.name,
            "WORK_SIZE": rule.work.size,
            "SAME_TYPE": int(rule.src.name == rule.dst.name),
        }
        defines |= defines_of("SRC", rule.src) | defines_of("DST", rule.dst)
    names = ["dialects.cl", *["arithmetic.cl"] * bool(rule), *file.split()]
    texts = [Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names]
    return "\n".join(
        [*[f"#define {name} {value}" for name, value in defines.items()], *texts, *kernels(key).values()]
    )
