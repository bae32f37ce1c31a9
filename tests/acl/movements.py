"""Cases for ACL's functions, each with what NumPy makes of it, and a check that runs one on either device."""

from math import prod
from typing import NamedTuple

import numpy as np
from acl_tools import elements, make_info, paddings
from hypothesis import strategies as st

import armcl
from armcl import Coordinates, DataLayout, PaddingList, PaddingMode, PixelValue, SubTensor, TensorShape

TYPES = {"u1": "U8", "i2": "S16", "f4": "F32", "f8": "F64"}
CASES = {}


class Case(NamedTuple):
    inputs: list
    outputs: list
    arguments: object  # From the tensors of both lists.
    layout: str = "NCHW"
    fills: bool = True  # Whether `configure` can fill an empty output.


def case(draws):
    CASES[draws.__name__] = st.composite(draws)
    return draws


def extents(least=1, most=6, largest=3):
    return st.lists(st.integers(1, largest), min_size=least, max_size=most)


def array(draw, shape, dtype=None):
    dtype = dtype or draw(st.sampled_from(list(TYPES)))
    return np.random.default_rng(draw(st.integers(0, 9))).integers(0, 200, shape).astype(dtype)


def one(a, expected, *settings, **more):
    return Case([a], [expected], lambda inputs, outputs: (*inputs, *outputs, *settings), **more)


def acl_rank(a):
    return max([1] + [d + 1 for d, n in enumerate(a.shape[::-1]) if n != 1])


@case
def Copy(draw):
    return one(a := array(draw, draw(extents())), a)


@case
def Transpose(draw):
    return one(a := array(draw, draw(extents(largest=4))), np.atleast_2d(a).swapaxes(-1, -2))


@case
def ReshapeLayer(draw):
    factors = draw(extents(largest=4))
    shapes = []
    for order in (factors, draw(st.permutations(factors))):
        cuts = sorted(draw(st.lists(st.integers(0, len(order)), max_size=5)))
        shapes.append([prod(order[i:j]) for i, j in zip([0, *cuts], [*cuts, None], strict=True)])
    return one(a := array(draw, shapes[0]), a.reshape(shapes[1]), fills=False)


@case
def PadLayer(draw):
    a, mode = array(draw, draw(extents())), draw(st.sampled_from(PaddingMode))
    width = st.integers(0, 8 if a.ndim < 4 else 2)
    widths = draw(st.lists(st.tuples(width, width), max_size=a.ndim))
    expected = a
    for d, (before, after) in enumerate(widths):  # By index: some NumPys are wrong past the first mirror.
        axis = a.ndim - 1 - d
        n, at = a.shape[axis], np.arange(-before, a.shape[axis] + after)
        if mode is PaddingMode.CONSTANT:
            expected = np.pad(expected, [(0, 0)] * axis + [(before, after)] + [(0, 0)] * d, constant_values=7)
        else:
            period = [*range(n), *(range(n)[::-1] if mode is PaddingMode.SYMMETRIC else range(n)[-2:0:-1])]
            expected = expected.take(np.take(period, at, mode="wrap"), axis)
    return one(a, expected, PaddingList(widths), PixelValue(7), mode)


def parts(draw, axis, shape, counts):
    dtype = draw(st.sampled_from(list(TYPES)))
    return [array(draw, [*shape[:axis], n, *shape[axis + 1 :]], dtype) for n in counts]


@case
def ConcatenateLayer(draw):
    shape = draw(extents())
    axis = draw(st.integers(0, len(shape) - 1))
    xs = parts(draw, axis, shape, draw(extents(most=4)))
    return Case(xs, [np.concatenate(xs, axis)], lambda i, o: (i, *o, len(shape) - 1 - axis))


@case
def StackLayer(draw):
    shape = draw(extents(most=5))
    xs = parts(draw, 0, shape, shape[:1] * draw(st.integers(1, 3)))
    given = draw(st.integers(-acl_rank(xs[0]) - 1, len(shape)))
    d = given + (acl_rank(xs[0]) + 1) * (given < 0)
    return Case(xs, [np.stack(xs, len(shape) - d)], lambda i, o: (i, given, *o))


@case
def Unstack(draw):
    a = array(draw, draw(extents()))
    given = draw(st.integers(-acl_rank(a), a.ndim - 1))
    planes = np.moveaxis(a, a.ndim - 1 - given - acl_rank(a) * (given < 0), 0)
    return Case([a], list(planes[: draw(st.integers(1, 3))]), lambda i, o: (*i, o, given))


@case
def Split(draw):
    shape, counts = draw(extents()), draw(extents(most=3))
    axis = draw(st.integers(0, len(shape) - 1))
    xs, d = parts(draw, axis, shape, counts), len(shape) - 1 - axis
    return Case([np.concatenate(xs, axis)], xs, lambda i, o: (*i, o, d), fills=len(set(counts)) == 1)


@case
def Slice(draw):
    a = array(draw, draw(extents(largest=4)))
    starts = [draw(st.integers(0, n - 1)) for n in a.shape[::-1][: draw(st.integers(0, a.ndim))]]
    ends = [draw(st.integers(-3, -1) | st.integers(start + 1, 6)) for start in starts]
    index = [slice(start, None if end < 0 else end) for start, end in zip(starts, ends, strict=True)]
    return one(a, a[(..., *index[::-1])], Coordinates(*starts), Coordinates(*ends))


@case
def StridedSlice(draw):
    a = array(draw, draw(extents(largest=4)))
    index, columns, masks = [], ([], [], []), [0, 0, 0]
    for d, n in enumerate(a.shape[::-1]):
        start, end = draw(st.integers(-n, n - 1)), draw(st.integers(-6, 6))
        step, bits = draw(st.sampled_from([1, -1, 2, -2, 3])), [draw(st.booleans()) for _ in range(3)]
        bits[0] &= not bits[2]
        bits[1] |= not range(n)[None if bits[0] else start : end : step]
        index.append(start if bits[2] else slice(None if bits[0] else start, None if bits[1] else end, step))
        for k, value in enumerate((start, end, step)):
            columns[k].append(value)
            masks[k] |= bits[k] << d
    return one(a, a[tuple(index[::-1])], *[Coordinates(*column) for column in columns], *masks)


@case
def Reverse(draw):
    a, inverted = array(draw, draw(extents())), draw(st.booleans())
    rank = acl_rank(a)
    given = draw(st.lists(st.integers(-rank, rank - 1), min_size=1, max_size=6))
    axes = {d % rank - rank if inverted else -1 - d % rank for d in given}
    inputs = [a, np.array(given, "i4")]
    return Case(inputs, [np.flip(a, tuple(axes))], lambda i, o: (i[0], *o, i[1], inverted))


@case
def Tile(draw):
    a, multiples = array(draw, draw(extents())), draw(extents(largest=2))
    return one(a, np.tile(a, multiples[::-1]), multiples)


def images(draw, nchw, expected, setting):
    layout = draw(st.sampled_from(["NCHW", "NHWC"]))
    sides = [np.moveaxis(x, -3, -1) if layout == "NHWC" else x for x in (nchw, expected)]
    return one(*sides, setting, layout=layout)


def blocks(draw):
    """Images, the same with each block in the channels, and the side of a block."""
    n, c, h, w, b = draw(extents(5, 5))
    a = array(draw, (n, c, h * b, w * b))
    return a, a.reshape(n, c, h, b, w, b).transpose(0, 3, 5, 1, 2, 4).reshape(n, -1, h, w), b


@case
def SpaceToDepthLayer(draw):
    return images(draw, *blocks(draw))


@case
def DepthToSpaceLayer(draw):
    space, depth, b = blocks(draw)
    return images(draw, depth, space, b)


@case
def ChannelShuffleLayer(draw):
    n, groups, each, h, w = draw(extents(5, 5))
    a = array(draw, (n, groups * each, h, w))
    return images(draw, a, a.reshape(n, groups, each, h, w).swapaxes(1, 2).reshape(a.shape), groups)


@case
def Fill(draw):
    a, value = array(draw, draw(extents())), draw(st.integers(0, 255))
    return Case([], [np.full_like(a, value)], lambda _, o: (*o, PixelValue(value)), fills=False)


class Device(NamedTuple):
    prefix: str

    def function(self, name):
        return getattr(armcl, self.prefix + name)

    def declare(self, info=None):
        tensor = armcl.Tensor() if self.prefix == "NE" else armcl.CLTensor()
        tensor.allocator().init(info or armcl.TensorInfo())
        return tensor

    def bytes_of(self, tensor, new=None):
        """A copy of the whole buffer, after it is set to `new` if that is given."""
        getattr(tensor, "map", int)()
        if new is not None:
            tensor.buffer()[:] = new
        found = tensor.buffer().copy()
        getattr(tensor, "unmap", int)()
        return found

    def holding(self, values, dtype="U8", **more):
        tensor = self.declare(make_info(np.shape(values)[::-1], dtype, **more))
        tensor.allocator().allocate()
        getattr(tensor, "map", int)()
        np.asarray(tensor)[...] = values
        getattr(tensor, "unmap", int)()
        return tensor

    def values(self, tensor):
        getattr(tensor, "map", int)()
        found = np.array(tensor)
        getattr(tensor, "unmap", int)()
        return found

    def run(self, name, *arguments, empty=()):
        function = self.function(name)()
        function.configure(*arguments)
        for tensor in empty:
            tensor.allocator().allocate()
        function.run()
        return function

    def result(self, name, first, *settings):
        self.run(name, first, output := self.declare(), *settings, empty=[output])
        return self.values(output)


class Placed:
    """Room for an array: a padded tensor, a sub-tensor of one, or an empty tensor."""

    def __init__(self, device, draw, a, layout, empty=False):
        self.device, self.a = device, a
        shape = [*a.shape[::-1], 1, 1, 1, 1, 1, 1][:6]
        sub = not empty and draw(st.booleans())
        self.origin = [draw(st.integers(0, 1)) * sub for _ in range(3)] + [0, 0, 0]
        self.outer = [n + 2 * start for n, start in zip(shape, self.origin, strict=True)]
        self.padding = draw(st.just((0, 0, 0, 0)) | paddings)
        info = make_info(self.outer if sub else a.shape[::-1] or [1], TYPES.get(a.dtype.str[1:], "S32"))
        self.root = self.tensor = device.declare(None if empty else info.set_data_layout(DataLayout[layout]))
        if sub:
            self.tensor = SubTensor(self.root, TensorShape.from_numpy(a.shape), Coordinates(*self.origin))

    def allocate(self):
        self.root.info().extend_padding(armcl.PaddingSize(*self.padding))
        self.root.allocator().allocate()

    def buffer(self, holding):
        """The bytes that it has with the array in it, or without."""
        buffer = np.full(self.root.info().total_size(), 0xEE, np.uint8)
        box = [slice(start, n - start) for start, n in zip(self.origin, self.outer, strict=True)]
        view = elements(buffer, self.outer, self.a.itemsize, self.padding)[tuple(box[::-1])]
        if holding:
            view[...] = np.frombuffer(self.a.tobytes(), np.uint8).reshape(view.shape)
        return buffer


def check(device, name, draw):
    """Every byte of every buffer is as NumPy has it. Padding comes after `configure`, as it may in ACL."""
    made, function = draw(CASES[name]()), device.function(name)()
    empty = made.fills and draw(st.booleans())
    inputs = [Placed(device, draw, a, made.layout) for a in made.inputs]
    outputs = [Placed(device, draw, a, made.layout, empty) for a in made.outputs]
    tensors = [[placed.tensor for placed in side] for side in (inputs, outputs)]
    status = function.validate(*made.arguments(*[[tensor.info() for tensor in side] for side in tensors]))
    assert status, status
    assert all((tensor.info().total_size() == 0) == empty for tensor in tensors[1])
    function.configure(*made.arguments(*tensors))
    for placed in inputs + outputs:
        assert placed.tensor.info().tensor_shape() == TensorShape.from_numpy(placed.a.shape)
        assert placed.tensor.info().data_layout().name == made.layout
        placed.allocate()
        device.bytes_of(placed.root, placed.buffer(placed in inputs))
    function.run()
    for placed in inputs + outputs:
        assert np.array_equal(device.bytes_of(placed.root), placed.buffer(True))
