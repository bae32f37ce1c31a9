"""One file for each instruction set, behind operations that are named for their effect.

`portable.py` defines every operation in plain LLVM vector code. The others override those that their
processors do better, with the same bits. Nothing outside this folder asks which processor it runs on.
"""

from armcl._cpu.isa.avx2 import Avx2
from armcl._cpu.isa.avx512 import Avx512
from armcl._cpu.isa.neon import Neon
from armcl._cpu.isa.portable import Portable
from armcl._cpu.isa.sse2 import Sse2
from armcl._cpu.isa.ssse3 import Ssse3
from armcl._cpu.isa.target import Target, numba_target


def instruction_set(target: Target) -> Portable:
    """The best that the target has."""
    return next(kind(target) for kind in (Avx512, Avx2, Ssse3, Sse2, Neon, Portable) if kind.runs_on(target))


ISA = instruction_set(numba_target())
