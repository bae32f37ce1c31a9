"""Carry out a resolved run in host memory, through the path that `armcl.permute` takes."""

from armcl._acl.core.geometry import IDENTITY
from armcl._acl.runtime.movement import PARTS_OVERLAP, Run
from armcl._arrays.memory import Memory
from armcl._arrays.operand import on_host
from armcl._jobs.work import move
from armcl._plan.guard import overlap

_UNCHANGED = [IDENTITY[:rank] for rank in range(len(IDENTITY) + 1)]


def move_on_host(run: Run, src: Memory, dst: Memory) -> None:
    (have, src_offset, want, dst_offset), whole_src, whole_dst, (nearest, farthest) = run
    src_address, dst_address = src.address, dst.address
    check_writable("dst", dst)
    if nearest < dst_address - src_address < farthest and overlap(
        whole_src.layout(), src_address + whole_src.offset, whole_dst.layout(), dst_address + whole_dst.offset
    ):
        raise ValueError(PARTS_OVERLAP)
    read, written = on_host(have, src_address + src_offset), on_host(want, dst_address + dst_offset)
    move(read, _UNCHANGED[len(have[0])], written)


def check_writable(name: str, memory: Memory) -> None:
    if not memory.writable:
        raise ValueError(f"{name} is in read-only memory; give it a writable array, or allocate it")
