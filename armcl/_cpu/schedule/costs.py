"""One model of how long a schedule takes: counts of what it does, each with a price from `Tuning`.

`tools/refit.py` times candidates on a machine, and finds the prices that rank them best.
"""

from operator import mul

from armcl._cpu.kernels.transpose import BAND
from armcl._cpu.machine import LINE, NEAREST_CACHE, WAYS, Machine
from armcl._cpu.schedule import candidates
from armcl._cpu.schedule.blocks import as_read
from armcl._cpu.schedule.schedule import Schedule
from armcl._cpu.tuning import Prices
from armcl._cpu.walk.loops import DST, SRC, CutLoop, crowding, volume
from armcl._plan.extents import round_up
from armcl._plan.plan import Plan


def is_resident(plan: Plan, machine: Machine) -> bool:
    """Whether both sides fit two private caches. Then nothing gains by streaming.

    On 16 cores of a virtual machine, a copy that would fit the caches of all did not stay in them.
    """
    return plan.traffic <= machine.private_cache * min(machine.threads, 2)


def choose(plan: Plan, machine: Machine, shift: int | None, times_over: int = 1) -> tuple[Schedule, float]:
    """The best schedule for a destination that begins `shift` bytes into a line, and its time.

    The plan may be one tile of a job that is so many `times_over` as large, and so finds less in the caches.
    """
    found = list(candidates.cached(plan, machine))
    if times_over > 1 or not is_resident(plan, machine):
        found += candidates.streamed(plan, machine, shift)
    times = [
        sum(map(mul, counts(plan, schedule, machine, times_over), machine.tuning.prices))
        for schedule in found
    ]
    return found[times.index(min(times))], min(times)


def rough_time(plan: Plan, cycles: float, machine: Machine) -> float:
    """In nanoseconds of one thread, for a plan that is too small to be worth counting."""
    prices = machine.tuning.prices
    return cycles * prices.cycle + plan.traffic / LINE * prices.line


def counts(plan: Plan, schedule: Schedule, machine: Machine, times_over: int = 1) -> Prices:
    """How much there is of each thing that has a price, over all threads."""
    block, stages, walk, _, (fetch_src, fetch_dst), run, _ = schedule
    blocks = round_up(volume(walk), machine.threads)  # Some threads may wait for the last.
    (src_lines, src_runs), (dst_lines, dst_runs) = _touched(as_read(plan, block), SRC), _touched(block, DST)
    footprint = times_over * volume(walk) * (src_lines + dst_lines) * LINE
    # The parts of the lines that come from beyond the private caches, and from beyond the shared one.
    near = _missed(footprint, machine.private_cache * machine.threads)
    far = near * _missed(footprint, min(machine.shared_cache, machine.tuning.shared_cache))
    registers, scratch = schedule.from_registers, run > 0
    cached, cycles = not (registers or scratch), sum([stage.cycles for stage in stages])
    buffers = (len(stages) - 1 + 2 * scratch) * dst_lines
    first, last = stages[0], stages[-1]
    rows = crowding(first.inner, SRC, BAND) if first.outer else 1
    columns = crowding(last.outer, DST, BAND) if last.outer and not scratch else 1
    crowded_rows, crowded_columns = (max(0, 1 - WAYS / count) for count in (rows, columns))
    one = Prices(
        cycle=cycles * (1 - far * fetch_src),
        hidden_cycle=cycles * far * fetch_src,
        block=1,
        line=src_lines + dst_lines,
        spilled_line=buffers * _missed(buffers * LINE, NEAREST_CACHE),
        prefetch=fetch_src * src_lines + fetch_dst * dst_lines,
        near_read=src_lines * near,
        far_read=src_lines * far,
        near_jump=src_runs * near * (not fetch_src),
        far_jump=src_runs * far * (not fetch_src),
        fetched_jump=src_runs * far * fetch_src,
        crowded_read=src_lines * crowded_rows,
        crowded_fetch=src_lines * crowded_rows * fetch_src,
        near_write=dst_lines * near * cached,
        far_write=dst_lines * far * cached,
        near_write_jump=dst_runs * near * (cached and not fetch_dst),
        far_write_jump=dst_runs * far * (cached and not fetch_dst),
        fetched_write_jump=dst_runs * far * fetch_dst,
        crowded_write=dst_lines * crowded_columns * cached,
        scratch_line=dst_lines * scratch,
        scratch_run=dst_runs * scratch,
        register_line=dst_lines * registers,
        register_run=dst_runs * registers,
        crowded_run=dst_runs * crowded_columns * registers,
    )
    return Prices._make([blocks * count for count in one])


def _touched(loops: list[CutLoop], side: int) -> tuple[float, float]:
    """How many lines loops over bytes touch on one side, and in how many pieces."""
    run, pieces = 1, 1
    for stride, extent in sorted([(abs(loop[side]), loop[0]) for loop in loops]):
        if stride < run + LINE:
            run += (extent - 1) * stride
        else:
            pieces *= extent
    return pieces * max(run / LINE, 1), pieces


def _missed(nbytes: float, cache: int) -> float:
    """A smooth step from 0 to 1, which is at one half where the bytes fill the cache."""
    return nbytes**2 / (nbytes**2 + cache**2)
