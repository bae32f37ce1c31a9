"""What a reader of GGUF's blocks is given, and the list of the readers."""

from collections.abc import Callable, Iterator, Sequence

from armcl._cpu.codegen.arithmetic import Lanes
from armcl._cpu.emit import I32, I64, Emitter, Value, vector
from armcl._cpu.isa import ISA
from armcl._lowbit.ggml import QK, GgmlType
from armcl._plan.op import Scalar

_HALF = Scalar("float16")


class Block(Lanes):
    """One block at `address`, in registers of 32 lanes of 32 bits. It loads nothing outside a named field."""

    def __init__(self, emit: Emitter, kind: GgmlType, address: Value) -> None:
        super().__init__(emit, QK)
        self.kind, self.address = kind, address

    def bytes(self, field: str, start: int = 0, count: int = QK, signed: bool = False) -> Value:
        """So many bytes of a field, each widened."""
        return Lanes(self.emit, count).resize(self._load(field, start, count, 1), 4, signed)

    def bits(self, field: str, start: int, shift: int, width: int) -> Value:
        """`width` bits from `shift` up, of each of 32 bytes."""
        return self.apply("and_", self.apply("lshr", self.bytes(field, start), shift), (1 << width) - 1)

    def half(self, field: str, count: int = QK) -> Value:
        """A float16, widened, in so many lanes."""
        return Lanes(self.emit, count).repeated(
            Lanes(self.emit, 1).to_float(self._load(field, 0, 1, 2), _HALF, 4)
        )

    def nibbles(self) -> Value:
        """The low halves of the 16 bytes of `qs`, and then the high halves."""
        qs, sixteen = self.bytes("qs", 0, QK // 2), Lanes(self.emit, QK // 2)
        return self.emit.join([sixteen.apply("and_", qs, 15), sixteen.apply("lshr", qs, 4)])

    def five_bits(self) -> Value:
        """`nibbles`, each under its bit of `qh`."""
        qh = self.repeated(self._load("qh", 0, 1, 4))
        own_bit, low = self.ir.and_(qh, self.ints(4)([1 << i for i in range(QK)])), self.nibbles()
        return self.pick(self.compare("!=", own_bit, 0), self.apply("or_", low, 16), low)

    def number(self, field: str, start: int, size: int = 1) -> Value:
        """An unsigned integer of so many bytes, as one word."""
        return self.ir.zext(self.ir.extract_element(self._load(field, start, 1, size), I32(0)), I64)

    def fields(self, field: str, start: int, size: int, width: int, count: int) -> Value:
        """So many runs of `width` bits from an integer of `size` bytes, each in a lane."""
        lanes = Lanes(self.emit, count)
        each = lanes.repeated(Lanes(self.emit, 1).resize(self._load(field, start, 1, size), 4))
        return lanes.apply(
            "and_", self.ir.lshr(each, each.type([width * i for i in range(count)])), (1 << width) - 1
        )

    def spread(self, scales: Value, j: int) -> Value:
        """Of a block's scales, those for its `j`th 32 values."""
        each = self.kind.values // scales.type.count
        return self.emit.shuffle(scales, scales, [(QK * j + i) // each for i in range(QK)])

    def looked_up(self, levels: Sequence[int], start: int, run: int = QK // 2) -> Value:
        """The int8 `levels` of 32 quants in `qs`. A `run` of bytes has that many, under as many more."""
        qs, sixteen = self._load("qs", start, QK // 2, 1), Lanes(self.emit, QK // 2)
        halves = sixteen.apply("and_", qs, 15), sixteen.apply("lshr", qs, 4)
        quants = self.emit.shuffle(
            *halves, [i // (2 * run) * run + i % run + i // run % 2 * 16 for i in range(QK)]
        )
        return self.real(self.resize(ISA.look_up_bytes(self.emit, levels, quants), 4, signed=True))

    def real(self, whole: Value) -> Value:
        return self.ir.sitofp(whole, Lanes(self.emit, whole.type.count).floats(4))

    def _load(self, field: str, start: int, count: int, size: int) -> Value:
        block = self.kind.block
        if not 0 <= start <= block.dtype[field].itemsize - count * size:
            raise IndexError(f"the reader of {self.kind.name} leaves {field}, from its byte {start} on")
        return self.emit.load(vector(count, size), self.address, block.offset_of(field) + start)


Reader = Callable[[Block], Iterator[Value]]
READERS: dict[str, Reader] = {}


def reads(*names: str) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(names, reader))
        return reader

    return register
