"""The Zarr recipe of docs/large-arrays.md, beside the same with `np.ascontiguousarray` in place of armcl.

Run as a module, this prints both times, or with --kill runs the recipe once and kills a worker midway.
Every result is checked. Stores go in a temporary folder, which TMPDIR moves.
"""

import argparse
import shutil
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

import armcl
from armcl._selfcheck.limit import best_times

SIDE, CHANNELS, AXES = 1024, 4, (3, 0, 1, 2)  # From ZYXC to CZYX.
SOURCE_CHUNKS, TARGET_CHUNKS = (16, 512, 512, CHANNELS), (1, 64, 256, 256)
WORKERS, MEMORY_LIMIT = 2, 1_000_000_000

CONTENDERS = {
    "armcl": lambda x: armcl.to_layout(x, "ZYXC", "CZYX"),
    "numpy": lambda x: x.transpose(AXES).map_blocks(np.ascontiguousarray),
}


def noise(depth):
    """Samples of 12 bits, as from a microscope's camera."""
    import dask.array as da

    shape = (depth, SIDE, SIDE, CHANNELS)
    return da.random.default_rng(0).integers(4096, size=shape, dtype=np.uint16, chunks=SOURCE_CHUNKS)


@contextmanager
def stores(depth, compressors):
    """A client of new workers, a source of noise, and a path for the target."""
    from distributed import Client

    workers = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": MEMORY_LIMIT}
    with TemporaryDirectory() as folder, Client(**workers, dashboard_address=None) as client:
        source, target = Path(folder, "source.zarr"), Path(folder, "target.zarr")
        noise(depth).to_zarr(str(source), compressors=compressors)
        yield client, source, target


def reorder(contender, source, target, compressors):
    """Start the recipe, and give its future chunks."""
    import dask.array as da

    planar = CONTENDERS[contender](da.from_zarr(str(source))).rechunk(TARGET_CHUNKS, method="tasks")
    return planar.to_zarr(str(target), compute=False, compressors=compressors).persist()


def finish(stored):
    """Wait for the future chunks, with a bar."""
    from distributed import as_completed, futures_of

    chunks = futures_of(stored)
    for chunk in tqdm(as_completed(chunks), "chunks", len(chunks), leave=False, disable=None):
        chunk.result()


def verify(source, target):
    """Compare every element, with neither Dask nor armcl."""
    import zarr

    before, after = zarr.open_array(source, mode="r"), zarr.open_array(target, mode="r")
    if (after.shape, after.chunks) != (tuple(before.shape[axis] for axis in AXES), TARGET_CHUNKS):
        raise RuntimeError(f"the target has shape {after.shape} and chunks {after.chunks}")
    for start in tqdm(range(0, before.shape[0], TARGET_CHUNKS[1]), "checking", leave=False, disable=None):
        slab = slice(start, start + TARGET_CHUNKS[1])
        if not np.array_equal(after[:, slab], before[slab].transpose(AXES)):
            raise RuntimeError(f"the target is wrong in planes {slab.start} to {slab.stop}")


def measure(depth, compressors, rounds=3):
    """The seconds of each contender's runs. They take turns, after one that is checked and loads kernels."""
    times = {contender: [] for contender in CONTENDERS}
    with stores(depth, compressors) as (_, source, target):
        for turn in tqdm(range(rounds + 1), "rounds", leave=False, disable=None):
            for contender, taken in times.items():
                begun = time.perf_counter()
                finish(reorder(contender, source, target, compressors))
                if turn:
                    taken.append(time.perf_counter() - begun)
                else:
                    verify(source, target)
                shutil.rmtree(target)
    return times


def measure_in_memory(depth):
    """The best seconds of each contender alone, on Dask's threads, from chunks that are in memory."""
    x = noise(depth).persist()
    return best_times([lambda run=run: run(x).persist() for run in CONTENDERS.values()], budget=5)


def survive(depth, compressors):
    """Kill one worker outright once half of the target's chunks are on disk."""
    import psutil

    with stores(depth, compressors) as (client, source, target):
        chunks = np.prod(np.ceil(np.divide((CHANNELS, depth, SIDE, SIDE), TARGET_CHUNKS)), dtype=int)
        victim, finished = psutil.Process(client.cluster.workers[0].pid), threading.Event()

        def kill():
            while not finished.wait(0.2):
                if (written := len(list(target.glob("c/*/*/*/*")))) >= chunks // 2:
                    victim.kill()
                    return tqdm.write(f"killed a worker with {written} of {chunks} chunks written")

        begun = time.perf_counter()
        stored = reorder("armcl", source, target, compressors)
        threading.Thread(target=kill, daemon=True).start()
        finish(stored)
        finished.set()
        print(f"finished in {time.perf_counter() - begun:.1f} s")
        if victim.is_running():
            raise RuntimeError(f"{depth} planes were done before a worker could be killed; raise --depth")
        verify(source, target)
        print("every element is right")


class Zarr:
    """Only with Dask and Zarr 3 installed."""

    timeout = 1200

    def setup_cache(self):
        return measure(256, None)

    setup_cache.timeout = timeout

    def track_seconds(self, times):
        return median(times["armcl"])

    track_seconds.unit = "seconds"

    def track_times_plain_dask(self, times):
        return median(times["numpy"]) / median(times["armcl"])

    track_times_plain_dask.unit = "ratio"


def main():
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.stores", description=__doc__)
    parser.add_argument("--depth", type=int, default=256, help="planes of 8.4 MB in the store")
    parser.add_argument("--compress", action="store_true", help="with Zarr's default codec, on both sides")
    parser.add_argument("--kill", action="store_true", help="run once, and kill a worker midway")
    parser.add_argument("--memory", action="store_true", help="only the permutation, with no store")
    options = parser.parse_args()
    if options.memory:
        ours, plain = measure_in_memory(options.depth)
        print(f"armcl {ours:.3f} s, numpy {plain:.3f} s; times as fast as plain Dask: {plain / ours:.2f}")
        return
    compressors = "auto" if options.compress else None

    nbytes = options.depth * SIDE * SIDE * CHANNELS * 2
    print(f"{nbytes / 1e9:.1f} GB through {WORKERS} workers, each limited to {MEMORY_LIMIT / 1e9:g} GB")
    if options.kill:
        survive(options.depth, compressors)
        return
    times = measure(options.depth, compressors)
    for contender, taken in times.items():
        print(f"{contender}: median {median(taken):.1f} s, from {min(taken):.1f} to {max(taken):.1f}")
    print(f"times as fast as plain Dask: {median(times['numpy']) / median(times['armcl']):.2f}")


if __name__ == "__main__":
    main()
