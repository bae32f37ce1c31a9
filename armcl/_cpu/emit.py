"""A few words for writing LLVM IR over integer addresses, and for handing it to Numba."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from armcl._cpu.records import Emitted, Reference, emitted_address, emitted_at
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.records import Record

_Function = TypeVar("_Function")
_Record = TypeVar("_Record", bound=Record)
Value: TypeAlias = ir.Value

WORD = types.int64
TABLE = types.CPointer(WORD)
Table = list[int]  # How a pointer to words reads to a type checker.

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def vector(count: int, size: int = 1) -> ir.VectorType:
    """The type of `count` integers of `size` bytes."""
    return ir.VectorType(ir.IntType(8 * size), count)


def filled(like: Value, number: int) -> Value:
    """A constant vector of the same type, with that number in every element."""
    return like.type([number] * like.type.count)


class Emitter:
    """An IR builder whose memory accesses assume no alignment."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.ir = builder

    def pointer(self, address: Value, kind: ir.Type, offset: Value = 0) -> Value:
        base = self.ir.inttoptr(address, I8.as_pointer())
        return self.ir.bitcast(self.ir.gep(base, [word(offset)]), kind.as_pointer())

    def load(self, kind: ir.Type, address: Value, offset: Value = 0) -> Value:
        return self.ir.load(self.pointer(address, kind, offset), align=1)

    def store(self, value: Value, address: Value, offset: Value = 0) -> None:
        self.ir.store(value, self.pointer(address, value.type, offset), align=1)

    def record(self, kind: type[_Record], address: Value) -> _Record:
        return emitted_at(self.ir, kind, address)

    def nth(self, table: Value, index: Value) -> Value:
        """Word `index` of a list of them at address `table`."""
        return self.load(I64, table, self.ir.mul(word(index), word(8)))

    def external(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        """Call one of LLVM's intrinsics, or a function of Python's C interface."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), arguments)

    def variable(self, value: Value) -> Value:
        """Something to load and store, which holds `value` from here on. LLVM keeps it in a register."""
        slot = cgutils.alloca_once(self.ir, value.type)
        self.ir.store(value, slot)
        return slot

    def array(self, count: int, aligned: bool = False) -> Value:
        """The address of so many words, which last until the kernel returns. They may begin a cache line."""
        words = cgutils.alloca_once(self.ir, I64, count)
        words.align = 64 if aligned else 8
        return self.ir.ptrtoint(words, I64)

    def constant_bytes(self, data: bytes) -> Value:
        """The address of a table that is part of the kernel."""
        module, value = self.ir.module, cgutils.make_bytearray(data)
        return self.ir.ptrtoint(cgutils.global_constant(module, module.get_unique_name("table"), value), I64)

    def shuffle(self, a: Value, b: Value, picks: Iterable[int]) -> Value:
        """Elements `picks` of `a` followed by `b`."""
        mask = list(picks)
        return self.ir.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(mask)), mask))

    def lesser(self, a: Value, b: Value) -> Value:
        return self.ir.select(self.ir.icmp_signed("<", a, b), a, b)

    def greater(self, a: Value, b: Value) -> Value:
        return self.ir.select(self.ir.icmp_signed("<", a, b), b, a)

    def splat(self, value: Value, kind: ir.VectorType) -> Value:
        """The low bits of a word, in every element."""
        one = self.ir.insert_element(kind(None), self.ir.trunc(value, kind.element), I32(0))
        return self.shuffle(one, one, [0] * kind.count)

    def join(self, parts: list[Value]) -> Value:
        """Equal vectors end to end. The last is repeated until they number a power of two."""
        while len(parts) > 1:
            parts = parts + parts[-1:] * (len(parts) % 2)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [self.shuffle(a, b, range(2 * a.type.count)) for a, b in pairs]
        return parts[0]

    @contextmanager
    def loop(self, count: Value) -> Iterator[Value]:
        """Repeat the body `count` times, and give it the index."""
        with cgutils.for_range(self.ir, count) as loop:
            yield loop.index

    @contextmanager
    def walk(self, start: Value, stop: Value, step: int) -> Iterator[Value]:
        """A loop of a few rounds, too short to gain from unrolling. It gives the body each position."""
        before, body, done = self.ir.block, self.ir.append_basic_block(), self.ir.append_basic_block()
        self.ir.cbranch(self.ir.icmp_signed("<", start, stop), body, done)
        self.ir.position_at_end(body)
        at = self.ir.phi(I64)
        yield at
        following = self.ir.add(at, word(step))
        at.add_incoming(start, before)
        at.add_incoming(following, self.ir.block)
        again = self.ir.cbranch(self.ir.icmp_signed("<", following, stop), body, done)
        module = self.ir.module
        hint = module.add_metadata(["llvm.loop.unroll.disable"])
        loop = ir.MDValue(module, [], str(len(module.metadata)))
        loop.operands = loop, hint  # LLVM tells one loop's hints from another's by this cycle.
        again.set_metadata("llvm.loop", loop)
        self.ir.position_at_end(done)

    @contextmanager
    def steps(self, count: Value, n: int) -> Iterator[Value]:
        """Where each step of `n` through `count` begins. The last one overlaps the one before it."""
        last = self.ir.sub(count, word(n))
        with self.loop(self.ir.udiv(self.ir.add(count, word(n - 1)), word(n))) as step:
            yield self.lesser(self.ir.mul(step, word(n)), last)

    @contextmanager
    def few_steps(self, count: Value, n: int) -> Iterator[Value]:
        """`steps` that cost nothing to start, since they are not unrolled."""
        last = self.ir.sub(count, word(n))
        with self.walk(word(0), count, n) as at:
            yield self.lesser(at, last)

    @contextmanager
    def aligned_steps(self, count: Value, n: int, first: Value) -> Iterator[Value]:
        """Steps of `n` from `first` on, which is below `n`; and two more that overlap them, for the ends."""
        build, last = self.ir, self.ir.sub(count, word(n))
        has_rest = build.icmp_signed("!=", build.urem(build.sub(count, first), word(n)), word(0))
        begin = build.zext(build.icmp_signed("==", first, word(0)), I64)
        with self.walk(begin, build.add(build.zext(has_rest, I64), word(2)), 1) as part:
            is_head, is_body = (build.icmp_signed("==", part, word(i)) for i in (0, 1))
            start = build.select(is_head, word(0), build.select(is_body, first, last))
            with self.walk(start, build.add(build.select(is_head, word(0), last), word(1)), n) as at:
                yield at

    def steps_after_first(self, count: Value, n: int, move: Callable[[Value], None]) -> None:
        """Move all but the first of `count`, `n` at a time. Later steps begin at multiples of `n`."""
        move(word(1))
        with self.steps(self.ir.sub(count, word(n)), n) as i:
            move(self.ir.add(i, word(n)))

    def switch(self, selector: Value, cases: Iterable[int]) -> Iterator[int]:
        """Yield each case while its branch is being written."""
        done = self.ir.append_basic_block("done")
        branches = self.ir.switch(selector, done)
        for case in cases:
            block = self.ir.append_basic_block(f"case{case}")
            branches.add_case(word(case), block)
            self.ir.position_at_end(block)
            yield case
            self.ir.branch(done)
        self.ir.position_at_end(done)


def word(value: Value) -> Value:
    """A Python integer as a constant, and a record as its address."""
    if isinstance(value, Emitted):
        return emitted_address(value)
    return ir.Constant(I64, value) if isinstance(value, int) else value


def emitted(constants: int = 0) -> Callable[[Callable[..., Value]], Callable[..., int]]:
    """Turn `write(emitter, *arguments)` into a function that kernels call with `arguments`.

    The first `constants` arguments reach `write` as Python integers. A record keeps its fields, and all
    the rest are 64-bit values. The call gives the word that `write` returns, if it returns one.
    """

    def decorate(write: Callable[..., Value]) -> Callable[..., int]:
        def define(typing_context: object, *kinds: types.Type) -> object:
            if not all(isinstance(kind, types.IntegerLiteral) for kind in kinds[:constants]):
                return None
            fixed = [kind.literal_value for kind in kinds[:constants]]

            def generate(context: object, builder: ir.IRBuilder, _: object, values: list[Value]) -> Value:
                given = zip(kinds, cgutils.unpack_tuple(builder, values[0]), strict=True)
                arguments = [_argument(builder, kind, value) for kind, value in list(given)[constants:]]
                result = write(Emitter(builder), *fixed, *arguments)
                return word(0) if result is None else result

            return WORD(types.StarArgTuple.from_types(kinds)), generate

        define.__name__ = write.__name__
        compiled: Callable[..., int] = intrinsic(prefer_literal=True)(define)
        return compiled

    return decorate


def _argument(builder: ir.IRBuilder, kind: types.Type, value: Value) -> Value:
    if isinstance(kind, Reference):
        return Emitted(builder, kind.kind, value)
    if isinstance(kind, types.CPointer):
        return builder.ptrtoint(value, I64)
    return (builder.sext if getattr(kind, "signed", False) else builder.zext)(value, I64)


_QUICK = {"no_cfunc_wrapper": True, "no_rewrites": True, "_nrt": False}  # Less to compile.


def inlined(function: _Function) -> _Function:
    """Let kernels call `function`. It becomes part of their code, and so of their cache entries."""
    return cast(_Function, register_jitable(forceinline=True, error_model="numpy", **_QUICK)(function))


inlined(ceil_div)
inlined(round_up)
