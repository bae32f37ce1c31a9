"""What a deferred tensor will hold: its elements in C order, whatever its shape.

So a reshape changes nothing here, and a stack is its parts in turn. Each kind writes itself into its place in
the result.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import groupby
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from armcl._arrays.frames import Frame
from armcl._arrays.torches import empty
from armcl._functions.copies import copy
from armcl._functions.joins import pad
from armcl._fuse.affines import Affine, affine_of, in_turn
from armcl._fuse.pictures import Picture, draw
from armcl._plan.extents import Shape

CPU = torch.device("cpu")


class Content(ABC):
    __slots__ = ("count", "device", "dtype")

    count: int  # Of elements.
    dtype: torch.dtype
    device: torch.device

    @abstractmethod
    def write(self, out: Tensor) -> None:
        """`out` is contiguous, and has as many elements."""

    @abstractmethod
    def part(self, start: int, stop: int) -> "Content | None":
        """Those elements, unless it takes work to tell them apart."""

    def converted(self, affine: Affine, image: Shape) -> "Content | None":
        """`image` is the tensor's last three extents, of which the first counts the channels."""
        return None

    def pictures(self, image: Shape) -> list[Picture] | None:
        """As images of that shape."""
        return None

    def unconverted(self, image: Shape) -> "tuple[Content, Affine | None]":
        """It without its last conversion, if all its images have the same; and that conversion."""
        return self, None

    def value(self, shape: Shape) -> Tensor:
        out = empty(shape, self.dtype, self.device)
        self.write(out)
        return out


class Drawn(Content):
    """Pictures of one shape and dtype, in turn."""

    __slots__ = ("each",)

    def __init__(self, each: list[Picture], device: torch.device) -> None:
        channels, (height, width), is_float, _, _, _, _, affine = each[0].look
        self.each, self.device = each, device
        self.count = channels * height * width * (each[0].count if len(each) == 1 else _frames_in(each))
        self.dtype = torch.float32 if affine or is_float else torch.uint8

    def write(self, out: Tensor) -> None:
        _draw_all(self.each, out)

    def part(self, start: int, stop: int) -> Content | None:
        length = prod(self.each[0].shape)
        if start % length or stop % length:
            return None
        found, first, last = [], start // length, stop // length
        for picture in self.each:
            low, high = max(first, 0), min(last, picture.count)
            if high - low == picture.count:
                found.append(picture)
            elif high > low:
                found.append(picture.frames(low, high))
            first, last = first - picture.count, last - picture.count
        return Drawn(found, self.device)

    def converted(self, affine: Affine, image: Shape) -> Content | None:
        if image != self.each[0].shape and affine.channels > 1:
            return None
        return Drawn([picture.converted(affine) for picture in self.each], self.device)

    def pictures(self, image: Shape) -> list[Picture] | None:
        return self.each if image == self.each[0].shape else None

    def unconverted(self, image: Shape) -> tuple[Content, Affine | None]:
        affine = self.each[0].look.affine
        if not affine or any(one.look.affine != affine or one.look.is_fill_converted for one in self.each):
            return self, None
        if image != self.each[0].shape and affine.channels > 1:
            return self, None
        return Drawn(
            [one._replace(look=one.look._replace(affine=None)) for one in self.each], self.device
        ), affine


class Stored(Content):
    """A view of a real tensor, and a conversion that is still to come, whose channels lie along `axis`."""

    __slots__ = ("affine", "axis", "tensor")

    def __init__(self, tensor: Tensor, affine: Affine | None = None, axis: int | None = None) -> None:
        self.tensor, self.affine = tensor, affine
        self.axis = (tensor.ndim - 3 if axis is None else axis) if affine and affine.channels > 1 else None
        self.count, self.device = tensor.numel(), tensor.device
        self.dtype = torch.float32 if affine else tensor.dtype

    def value(self, shape: Shape) -> Tensor:
        is_ready = not self.affine and self.tensor.is_contiguous()
        return self.tensor.view(shape) if is_ready else super().value(shape)

    def write(self, out: Tensor) -> None:
        out = out.view(self.tensor.shape)
        if not self.affine:
            copy(self.tensor, out=out)
            return
        self.affine.apply(self.tensor, self.axis, out)

    def viewed(self, view: Callable[[Tensor], Tensor]) -> "Stored | None":
        """None if the channels would not lie along one axis."""
        tensor = self.tensor
        if self.axis is None or not self.affine:
            return Stored(view(tensor), self.affine)
        # The same view of a tensor whose offsets are the channels' numbers tells where they go.
        strides = [int(axis == self.axis) for axis in range(tensor.ndim)]
        numbers = view(torch.empty(self.affine.channels, device=CPU).as_strided(tensor.shape, strides))
        moving = [
            (axis, extent, step)
            for axis, (extent, step) in enumerate(zip(numbers.shape, numbers.stride(), strict=True))
            if extent > 1 and step
        ]
        if len(moving) > 1:
            return None
        first, (axis, count, step) = numbers.storage_offset(), moving[0] if moving else (0, 1, 1)
        affine: Affine | None = self.affine
        if (first, count, step) != (0, self.affine.channels, 1):
            affine = affine_of(
                *[
                    one[first::step][:count] if len(one) > 1 else one
                    for one in (self.affine.mean, self.affine.scale)
                ]
            )
        return Stored(view(tensor), affine, axis)

    def shaped(self, shape: Shape) -> "Stored | None":
        """If that is a view, in which the channels keep an axis to themselves."""
        own, axis = self.tensor.shape, self.axis
        if own == shape:
            return self
        if axis is not None:
            channels = prod(own[:axis]), own[axis]
            axis = next((i for i, extent in enumerate(shape) if (prod(shape[:i]), extent) == channels), None)
            if axis is None:
                return None
        try:
            return Stored(self.tensor.view(shape), self.affine, axis)
        except RuntimeError:
            return None

    def part(self, start: int, stop: int) -> Content | None:
        shape = self.tensor.shape
        axis = next((axis for axis, extent in enumerate(shape) if extent > 1), 0)
        inner = prod(shape[axis + 1 :])
        if start % inner or stop % inner or axis == self.axis:
            return None
        return Stored(
            self.tensor.narrow(axis, start // inner, (stop - start) // inner), self.affine, self.axis
        )

    def converted(self, affine: Affine, image: Shape) -> Content | None:
        if self.tensor.dtype not in (torch.uint8, torch.float32):
            return None
        if affine.channels == 1:
            return Stored(self.tensor, in_turn(self.affine, affine), self.axis)
        images = self._as_images(image)
        return images and Stored(images.tensor, in_turn(self.affine, affine))

    def pictures(self, image: Shape) -> list[Picture] | None:
        images, is_float = self._as_images(image), self.tensor.dtype is torch.float32
        images = images and images.shaped((self.count // prod(image), *image))
        if not images or not (is_float or self.tensor.dtype is torch.uint8):
            return None
        tensor, channels = images.tensor, image[0]
        is_colour = channels == 3 and tensor.stride(1) == 1 and not is_float
        frame = Frame("RGB", tensor.permute(0, 2, 3, 1)) if is_colour else Frame("CHW", tensor)
        picture = Picture.of(frame, channels, (image[1], image[2]), len(tensor), is_float)
        return [picture.converted(self.affine) if self.affine else picture]

    def unconverted(self, image: Shape) -> tuple[Content, Affine | None]:
        if self.affine and (self.axis is None or self._as_images(image)):
            return Stored(self.tensor), self.affine
        return self, None

    def _as_images(self, image: Shape) -> "Stored | None":
        """With those last three axes, of which the first has the channels of its conversion."""
        images = self if self.tensor.shape[-3:] == image else self.shaped((self.count // prod(image), *image))
        return images if images and images.axis in (None, images.tensor.ndim - 3) else None


class Filled(Content):
    """One number, as in a canvas. In a mask, a box has another."""

    __slots__ = ("box", "number")

    def __init__(self, number: float, count: int, like: "Content | Tensor", box: "Box | None" = None) -> None:
        self.number, self.count, self.dtype, self.device, self.box = (
            number,
            count,
            like.dtype,
            like.device,
            box,
        )

    def write(self, out: Tensor) -> None:
        number, shape, margins = self.box or (self.number, (self.count,), ((0, 0),))
        inside = [extent - before - after for extent, (before, after) in zip(shape, margins, strict=True)]
        same = torch.full((), number, dtype=self.dtype, device=self.device).expand(inside)
        if self.box:
            pad(same, margins, constant_values=self.number, out=out.view(shape))
        else:
            copy(same, out=out.view(shape))

    def part(self, start: int, stop: int) -> Content | None:
        return None if self.box else Filled(self.number, stop - start, self)


class Box(NamedTuple):
    number: float
    shape: Shape  # Of the whole.
    margins: tuple[tuple[int, int], ...]  # Before it and after it, along each axis.


def _frames_in(pictures: list[Picture]) -> int:
    return sum([picture.count for picture in pictures])


def _draw_all(pictures: list[Picture], out: Tensor) -> None:
    out = out.view(-1, *pictures[0].shape)
    if len(pictures) == 1:
        draw(pictures, "NCHW", out)
        return
    start = 0
    for _, run in groupby(pictures, lambda picture: (picture.look, picture.frame._format == "CHW")):
        alike = list(run)
        stop = start + _frames_in(alike)
        draw(alike, "NCHW", out[start:stop])
        start = stop
