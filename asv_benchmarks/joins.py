"""Patterns, joins and pads, beside the fastest of NumPy, PyTorch, einops and OpenCV. All allocate.

`python -m asv_benchmarks.joins` prints them all.
"""

from functools import partial

import numpy as np

import armcl
from armcl._selfcheck.limit import best_times, plain_copies

from .beside import levels, ragged_batches
from .gpu_contenders import cuda_share, cuda_torch_module, queued_times, wait_for_cuda
from .tracks import lead, report, requires

PATTERNS = {
    "patchify": ("f4", (64, 3, 224, 224), "b c (h p) (w q) -> b (h w) (p q c)", {"p": 16, "q": 16}),
    "patchify-u8": ("u1", (256, 3, 224, 224), "b c (h p) (w q) -> b (h w) (p q c)", {"p": 14, "q": 14}),
    "shuffle": ("f4", (8, 48, 192, 256), "b (c p q) h w -> b c (h p) (w q)", {"p": 4, "q": 4}),
    "unshuffle": ("f4", (8, 3, 512, 512), "b c (h p) (w q) -> b (c p q) h w", {"p": 2, "q": 2}),
    "heads": ("f2", (8, 2048, 2048), "b t (h d) -> b h t d", {"h": 16}),
}
MODES = {
    "constant": "constant",
    "edge": "replicate",
    "reflect": "reflect",
    "symmetric": None,
    "wrap": "circular",
}
BORDERS = dict(zip(MODES, range(5), strict=True)) | {
    "reflect": 4,
    "symmetric": 2,
    "wrap": 3,
}  # OpenCV's numbers.


def checked_lead(ours, *peers):
    for peer in peers:
        np.testing.assert_array_equal(ours(), peer())
    return lead(ours, *peers)


class Patterns:
    params, param_names = (list(PATTERNS),), ("pattern",)
    unit = "times einops on NumPy or PyTorch"

    def track_lead(self, name):
        (dtype, shape, pattern, sizes), einops = PATTERNS[name], requires("einops")
        x = levels(*shape).astype(dtype)
        tensor = requires("torch").from_numpy(x)
        return checked_lead(
            partial(armcl.rearrange, x, pattern, **sizes),
            lambda: np.ascontiguousarray(einops.rearrange(x, pattern, **sizes)),
            lambda: einops.rearrange(tensor, pattern, **sizes).contiguous(),
        )


class Joins:
    unit = "times the best peer"

    def track_stack_images(self):
        torch, images = requires("torch"), [image.astype("f4") for image in levels(64, 3, 224, 224)]
        tensors = list(map(torch.from_numpy, images))
        return checked_lead(
            *[partial(f, x) for f, x in ((armcl.stack, images), (np.stack, images), (torch.stack, tensors))]
        )

    def track_stack_bytes(self):
        torch, images = requires("torch"), [image.copy() for image in levels(64, 224, 224, 3)]
        tensors = list(map(torch.from_numpy, images))
        return checked_lead(
            *[partial(f, x) for f, x in ((armcl.stack, images), (np.stack, images), (torch.stack, tensors))]
        )

    def track_merge_planes(self):
        planes = [plane.copy() for plane in levels(3, 1080, 1920)]
        return checked_lead(partial(armcl.stack, planes, -1), partial(requires("cv2").merge, planes))

    def track_small_arrays(self):
        arrays = [np.full((1 + i % 7, 8), i, "f4") for i in range(1000)]
        return checked_lead(partial(armcl.concatenate, arrays), partial(np.concatenate, arrays))

    def track_ragged_batch(self):
        torch, batches = requires("torch"), ragged_batches(3)

        def with_torch(images):
            batch = torch.zeros(len(images), *np.max([image.shape for image in images], 0), dtype=torch.uint8)
            for image, slot in zip(images, batch, strict=True):
                slot[: image.shape[0], : image.shape[1]].copy_(torch.from_numpy(image))
            return batch

        np.testing.assert_array_equal(armcl.stack(images := next(batches), fill=0), with_torch(images))
        return lead(lambda: armcl.stack(next(batches), fill=0), lambda: with_torch(next(batches)))


class Pads:
    """64 MB of float32, by 3 on each side of the last two axes."""

    params, param_names = (["matrix", "planes"], list(MODES)), ("shape", "mode")
    unit = "times the best peer"

    def given(self, shape):
        x = levels(*{"matrix": (1, 4096, 4096), "planes": (1280, 112, 112)}[shape]).astype("f4")
        return x, [(0, 0), (3, 3), (3, 3)]

    def track_lead(self, shape, mode):
        (x, widths), torch, cv2 = self.given(shape), requires("torch"), requires("cv2")
        peers = [partial(np.pad, x, widths, mode)]
        if MODES[mode]:
            peers.append(partial(torch.nn.functional.pad, torch.from_numpy(x), (3,) * 4, MODES[mode]))
        if len(x) == 1:
            peers.append(lambda: cv2.copyMakeBorder(x[0], 3, 3, 3, 3, BORDERS[mode])[None])
        return checked_lead(partial(armcl.pad, x, widths, mode), *peers)

    def track_share(self, shape, mode):
        x, widths = self.given(shape)
        out = armcl.pad(x, widths, mode)
        plain = plain_copies(*[np.ones((x.nbytes + out.nbytes) // 2, "u1") for _ in range(2)])
        ours, *limits = best_times([partial(armcl.pad, x, widths, mode, out=out), *plain])
        return min(limits) / ours

    track_share.unit = "share of the copy limit, with out"


def cuda_floats(*shape):
    return cuda_torch_module().randn(shape, device="cuda")


class JoinsCuda:
    """Of float32. Calls are queued."""

    unit = "share of a device copy"

    def track_stack(self):
        torch, images = cuda_torch_module(), [cuda_floats(3, 448, 448) for _ in range(64)]
        calls = partial(armcl.stack, images), partial(torch.stack, images)
        torch.testing.assert_close(calls[0](), calls[1](), rtol=0, atol=0)
        return lead(*calls, timer=partial(queued_times, wait_for_cuda))

    track_stack.unit = "times PyTorch"

    def track_concatenate_rows(self):
        torch, halves = cuda_torch_module(), [cuda_floats(64, 64, 112, 112) for _ in range(2)]
        ours = partial(armcl.concatenate, halves, -1)
        torch.testing.assert_close(ours(), torch.cat(halves, -1), rtol=0, atol=0)
        return cuda_share(ours, 4 * halves[0].nbytes)


class PadsCuda:
    """Float32 of shape (64, 64, 112, 112), by 1 on each side of the last two axes. Calls are queued."""

    params, param_names = (list(MODES),), ("mode",)
    unit = "share of a device copy"

    def track_share(self, mode):
        x, widths = cuda_floats(64, 64, 112, 112), [(0, 0), (0, 0), (1, 1), (1, 1)]
        padded = armcl.pad(x, widths, mode)
        np.testing.assert_array_equal(padded[-2:].cpu(), np.pad(x[-2:].cpu(), widths, mode))
        return cuda_share(partial(armcl.pad, x, widths, mode), x.nbytes + padded.nbytes)


if __name__ == "__main__":
    report(Patterns, Joins, Pads, JoinsCuda, PadsCuda)
