"""`preprocess`, as the operator takes it. Frames and placements travel as the plain data of `described`."""

from functools import reduce
from typing import Any

import torch

from armcl._arrays.frames import Frame
from armcl._arrays.torches import dtype_named
from armcl._arrays.tracing import frame_extents
from armcl._functions import frames as public
from armcl._functions.conversions import dtype_name
from armcl._functions.frames import _ORDERS, _choice
from armcl._images.placement import Placement, pair
from armcl._torch.operator import RULES, Like, Options, Rule, Tensor, call


def described(value: Frame | Placement) -> dict[str, Any]:
    if isinstance(value, Placement):
        return {"source_size": value.source_size, "size": value.size, "corner": value.corner}
    return {
        "format": value._format,
        "planes": list(value._planes),
        "colours": value._colours,
        "crop": value._crop,
    }


def _with_planes(arrays: list[Tensor], options: Options) -> list[tuple[dict[str, Any], list[Tensor]]]:
    planes = iter(arrays)
    return [(frame, [next(planes) for _ in range(frame["planes"])]) for frame in options["frames"]]


def _frame(frame: dict[str, Any], planes: list[Tensor]) -> Any:
    if frame["format"] is None:
        return planes[0]
    made = Frame(frame["format"], *planes, matrix=frame["colours"][0], full_range=frame["colours"][1])
    if frame["crop"] is None:
        return made
    top, left, height, width = frame["crop"]
    made = made[top : top + height, left : left + width]
    if made.size != (height, width):
        raise ValueError(
            f"a plane of shape {tuple(planes[0].shape)} is too small for the crop that was traced"
        )
    return made


def _placed(fit: Any) -> Any:
    return (
        list(map(_placed, fit))
        if isinstance(fit, list)
        else Placement(**fit)
        if isinstance(fit, dict)
        else fit
    )


class Preprocess(Rule):
    def request(self, arrays: list[Tensor], options: Options) -> Any:
        frames = [_frame(*one) for one in _with_planes(arrays, options)]
        options = {
            **options,
            "frames": frames if options["listed"] else frames[0],
            "fit": _placed(options["fit"]),
        }
        del options["listed"]
        return self.describe(**options)

    def results(self, arrays: list[Tensor], options: Options) -> list[Like]:
        count, sizes, is_batch = 0, [], options["listed"] or options["layout"][0] == "N"
        for frame, planes in _with_planes(arrays, options):
            batch, *size = frame_extents(frame["format"], planes)
            count, is_batch = count + (batch[0] if batch else 1), is_batch or bool(batch)
            sizes.append(frame["crop"][2:] if frame["crop"] else size)
        height, width = options["size"] or [reduce(torch.sym_max, each) for each in zip(*sizes, strict=True)]
        extents = {"N": count, "C": len(_ORDERS[options["channels"]]), "H": height, "W": width}
        return [
            Like(
                [extents[letter] for letter in "N" * is_batch + options["layout"][-3:]],
                dtype_named(options["dtype"]),
            )
        ]

    def batched(self, rank: int, options: Options) -> Options | None:
        """Bare frames of three axes are a batch as they lie."""
        is_bare = not options["listed"] and options["frames"][0]["format"] is None and rank == 3
        return (
            options
            if is_bare and options["layout"][0] != "N" and not isinstance(options["fit"], list)
            else None
        )


def preprocess(frames: Any, size: Any, channels: Any, layout: Any, dtype: Any, **options: Any) -> Tensor:
    listed = isinstance(frames, list)
    each: list[dict[str, Any]] = [
        one if isinstance(one, dict) else {"format": None, "planes": [one], "crop": None}
        for one in (frames if listed else [frames])
    ]
    if size is not None:
        both = size if isinstance(size, list) else [size, size]
        size = both if any(isinstance(one, torch.SymInt) for one in both) else pair("size", size)
    return call(
        "preprocess",
        [plane for one in each for plane in one["planes"]],
        frames=[{**one, "planes": len(one["planes"])} for one in each],
        listed=listed,
        size=size,
        channels=_choice("channels", channels, *_ORDERS),
        layout=_choice("layout", layout, "CHW", "HWC", "NCHW", "NHWC"),
        dtype=dtype_name(dtype),
        **options,
    )[0]


RULES.update(preprocess=Preprocess(public.preprocess))
