"""Plans that learn their schedules from the calls that they are given."""

import threading

import numpy as np
import pytest
import schedules
from hypothesis import given
from hypothesis import strategies as st

import armcl
from armcl._cpu import program
from armcl._cpu.runtime import jit, trials
from armcl._cpu.runtime.trials import Made, Ready, Trials


class Bench:
    """Choices are numbers, whose times are made up. It is their clock too."""

    def __init__(self, monkeypatch, seconds):
        self.seconds, self.now, self.ran = seconds, 0.0, []
        monkeypatch.setattr(trials, "perf_counter", lambda: self.now)
        self.trials = Trials(0, [lambda best: range(len(seconds))], 1e9 * seconds[0])
        self.ready = Ready(self.make, 0, lambda nbytes: None)

    def make(self, choice, phase):
        bench = self

        class Launch:
            def run(self, src, dst, constants):
                bench.ran.append(choice)
                bench.now += bench.seconds[choice]

        return self.seconds[choice] and Made([Launch()], choice, 0)

    def call(self, count):
        """The choices that ran."""
        self.ran = []
        for _ in range(count):
            self.trials.run(self.ready, 0, 0, None)
        return self.ran


times = st.floats(1e-3, 2e-2)


@given(times, st.lists(st.one_of(st.none(), times), max_size=7))
def test_each_call_runs_once_and_the_quickest_choice_stays(first, others):
    with pytest.MonkeyPatch.context() as patch:
        bench = Bench(patch, [first, *others])
        assert len(bench.call(3000)) == 3000
    assert bench.seconds[bench.trials.best] * trials.MARGIN <= min(filter(None, bench.seconds))


@given(times, st.lists(st.floats(1, 3), min_size=1, max_size=20), st.integers(100, 3000))
def test_worse_choices_waste_a_small_part_of_any_number_of_calls(first, factors, count):
    with pytest.MonkeyPatch.context() as patch:
        bench = Bench(patch, [first, *[first * factor for factor in factors]])
        bench.call(count)
    assert bench.now < 1.3 * count * first


def test_a_later_challenge_puts_right_one_that_was_misled(monkeypatch):
    bench = Bench(monkeypatch, [0.01, 0.015, 0.013])
    assert set(bench.call(20)) == {0, 1, 2}
    bench.seconds[1] = 0.002
    bench.call(300)
    assert bench.trials.best == 1


def test_no_kernel_is_compiled_for_a_trial_until_the_plan_has_run_as_long(monkeypatch):
    class Compiling(Bench):
        def make(self, choice, phase):
            if choice and not jit._may_compile.get():
                raise jit.NotCompiled
            return super().make(choice, phase)

    bench = Compiling(monkeypatch, [0.01, 0.001])
    assert set(bench.call(int(trials.COMPILING / 0.01))) == {0}
    bench.call(3000)
    assert bench.trials.best == 1


def test_an_interrupted_trial_begins_again(monkeypatch):
    bench = Bench(monkeypatch, [0.01, "no number"])
    with pytest.raises(TypeError):
        bench.call(10)
    bench.seconds[1] = 0.001
    bench.call(30)
    assert bench.trials.best == 1


@pytest.mark.parametrize(
    ("shape", "dtype", "axes"),
    [((1024, 1008), "f4", (1, 0)), ((150, 128, 130), "u1", (2, 1, 0)), ((700, 900, 3), "u1", (2, 0, 1))],
)
def test_every_trial_is_right_from_several_threads(monkeypatch, shape, dtype, axes):
    monkeypatch.setattr(trials, "COMPILING", 0)
    schedules.hurry_trials(monkeypatch)
    x, wrong = np.random.default_rng(0).integers(0, 255, shape).astype(dtype), []
    expected = x.transpose(axes).copy()

    def calls(shift):
        room = np.empty(x.nbytes + 64, "u1")
        for turn in range(40):
            out = np.ndarray(expected.shape, dtype, room, (shift + turn // 8 * 16) % 64)
            out[...] = 255
            if not np.array_equal(armcl.permute(x, axes, out=out), expected):
                wrong.append(turn)

    threads = [threading.Thread(target=calls, args=[shift]) for shift in (0, 4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


@pytest.mark.parametrize("flip", [1, -1])
@pytest.mark.parametrize(("shape", "axes"), [((1001, 2111), (1, 0)), ((37, 250, 230), (0, 2, 1))])
def test_the_slabs_of_one_large_call_are_its_trials(monkeypatch, shape, axes, flip):
    schedules.forget_plans(monkeypatch)
    monkeypatch.setattr(program, "SLAB_BYTES", 1 << 17)
    monkeypatch.setattr(trials, "COMPILING", 0)
    tried, made = set(), program._made
    monkeypatch.setattr(program, "_made", lambda *given: tried.add(given[2]) or made(*given))
    schedules.hurry_trials(monkeypatch)
    x = np.arange(np.prod(shape), dtype="f4").reshape(shape)[::flip, ..., ::flip]
    assert np.array_equal(armcl.permute(x, axes), x.transpose(axes))
    assert len(tried) > 1


def test_results_that_begin_at_each_phase_in_turn_are_planned_once():
    asked = []

    def make(choice, phase):
        asked.append((choice, phase))
        return Made([], choice, 0, suits_any_phase=False) if choice < 2 else None

    ready = Ready(make, 0, lambda nbytes: None)
    for _ in range(3):
        for phase in range(0, 64, 16):
            for choice in range(3):
                ready.get(choice, phase)
    assert len(asked) == len(set(asked)) == 12
