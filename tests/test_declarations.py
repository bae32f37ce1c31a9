"""A pixel format, a GGUF type and a function are each declared once, and one that is half done raises."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from test_frames import LEVELS, noise
from test_refusals import refused

import armcl
from armcl._arrays.adapters import source
from armcl._cpu.lowbit import ggml_read
from armcl._functions import operation
from armcl._functions.conversions import convert_back
from armcl._images.formats import FORMATS, Component, Model, PixelFormat
from armcl._jobs import definitions
from armcl._jobs.joining import Copies, Part
from armcl._jobs.request import Request
from armcl._jobs.results import deliver
from armcl._jobs.work import Outline, Recipe, unchanged
from armcl._lowbit.ggml import TYPES, GgmlType
from armcl._plan.op import Change, Step
from armcl._plan.records import Half, Int8, Int32, Record, typedefs

GRAY9 = PixelFormat("gray9le", Model.GRAY, (Component(0, 2, 0, depth=9),))


class BlockQ8_1(Record):
    d: Half
    s: Half
    qs: Annotated[Sequence[Int8], 32]


Q8_1 = GgmlType("Q8_1", 9, BlockQ8_1, 32)


class Point(Record):
    x: Int32
    y: int = 5


class Path(Record):
    closed: Int8
    start: Point
    steps: Annotated[Sequence[Point], 2]


def test_a_record_has_one_layout_for_python_numpy_and_c():
    packed = Path(closed=1, start=Point(x=2), steps=[Point(x=3, y=4)]).pack()
    (found,) = np.frombuffer(packed, Path.dtype)
    assert (found["closed"], found["start"].item(), found["steps"].tolist()) == (1, (2, 5), [(3, 4), (0, 0)])
    assert (Path.nbytes, Path.offset_of("steps")) == (56, 24)
    assert "Point steps[2]; } Path;" in " ".join(typedefs(Path).split())
    assert Point.packed(y=4, x=3) == Point.packer("x", "y")(3, 4) == Point(x=3, y=4).pack()
    with refused(TypeError, "Point has no field z"):
        Point(x=1, z=2)
    with refused(TypeError, "Point has the fields x, y, in that order"):
        Point.packer("y", "x")


def test_a_format_that_an_existing_reader_takes_needs_only_its_declaration(monkeypatch):
    components = Component(0, 2, 0), Component(0, 4, 3), Component(0, 4, 1)
    monkeypatch.setitem(FORMATS, "yvyu", PixelFormat("YVYU", Model.YUV, components, 1, 0))
    x = noise(6, 40, 2)
    as_yuyv = x.reshape(6, 20, 4)[..., [0, 3, 2, 1]].reshape(x.shape)
    found = armcl.preprocess(armcl.Frame("YVYU", x), **LEVELS)
    assert np.array_equal(found, pytest.importorskip("cv2").cvtColor(as_yuyv.copy(), 115))  # YUV2RGB_YUYV


@pytest.mark.parametrize(
    ("name", "components", "log2_chroma_h"),
    [
        ("yuv420p10be", [(0, 2, 0, 0, 10), (1, 2, 0, 0, 10), (2, 2, 0, 0, 10)], 1),
        ("p210le", [(0, 2, 0, 6, 10), (1, 4, 0, 6, 10), (1, 4, 2, 6, 10)], 0),
        ("y210le", [(0, 4, 0, 6, 10), (0, 8, 2, 6, 10), (0, 8, 6, 6, 10)], 0),
    ],
)
def test_ffmpegs_descriptors_can_be_taken_as_they_are(name, components, log2_chroma_h, monkeypatch):
    format = PixelFormat(name, Model.YUV, tuple(map(Component._make, components)), 1, log2_chroma_h)
    monkeypatch.setitem(FORMATS, name, format)
    rows, columns = np.indices((48, 64))
    rgb = np.stack([2 * rows + 40, 200 - columns, rows + columns + 60], -1).astype("u1")
    frame = pytest.importorskip("av").VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=name)
    assert np.abs(armcl.preprocess(frame, **LEVELS).astype(int) - rgb).max() <= 5


def test_a_format_with_no_reader_raises(monkeypatch):
    monkeypatch.setitem(FORMATS, "gray9le", GRAY9)
    with refused(NotImplementedError, "gray9le is declared, but the CPU has no reader"):
        armcl.preprocess(armcl.Frame("gray9le", np.full((4, 4), 1020, "u2")))


def test_a_gguf_type_raises_until_it_has_a_reader(monkeypatch):
    blocks = np.zeros((3, 2), [("d", "f2"), ("s", "f2"), ("qs", "i1", 32)])
    blocks["d"], blocks["qs"] = 0.25, noise(3, 2, 32)
    monkeypatch.setitem(TYPES, "Q8_1", Q8_1)
    with refused(NotImplementedError, "Q8_1 is declared, but the CPU has no reader"):
        armcl.gguf.dequantize(blocks.view("u1"), "Q8_1")
    monkeypatch.setitem(ggml_read.READERS, "Q8_1", ggml_read.READERS["Q8_0"])
    assert np.array_equal(armcl.gguf.dequantize(blocks.view("u1"), "Q8_1"), blocks["qs"].reshape(3, 64) / 4)


@dataclass(unsafe_hash=True)
class Diagonal(Recipe):
    too_long: int = 0

    def outline(self, src, change):
        shape, _, itemsize = src
        return Outline((min(shape) + self.too_long,), itemsize, "the diagonal")

    def plan(self, src, outline, setting):
        _, strides, itemsize = src
        return Copies(src, [Part(0, (outline.shape, (sum(strides),), itemsize), setting.result, 0)], setting)


def test_a_copy_of_another_view_is_a_recipe_and_is_guarded():
    x = noise(5, 9)[::-1, ::-1]
    assert np.array_equal(deliver(Request(source(x), Diagonal())), x.diagonal())
    with refused(ValueError, "a part of the source"):
        deliver(Request(source(x), Diagonal(too_long=1)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning:torch")
def test_one_definition_serves_calls_jobs_dask_and_torch(monkeypatch):
    monkeypatch.setitem(definitions.DEFINITIONS, "mirror", None)

    @operation.operation(gradient=convert_back)
    def mirror(x, axis, *, out=None):
        src = source(x)
        change = Change(Step.CAST, src.dtype_name(), src.dtype_name(), flip=(axis,))
        return Request(src, unchanged(src.layout[0]), out, change)

    try:
        x = np.arange(6.0).reshape(2, 3)
        assert np.array_equal(mirror(x, 1), x[:, ::-1])
        assert np.array_equal(armcl.prepare(mirror, x, 1)(x), x[:, ::-1])
        assert np.array_equal(
            mirror(pytest.importorskip("dask.array").from_array(x, 2), 1).compute(), x[:, ::-1]
        )
        torch = pytest.importorskip("torch")
        tensor = torch.tensor(x, requires_grad=True)
        assert torch.autograd.gradcheck(lambda x: mirror(x, 1), tensor, check_forward_ad=True)
        assert torch.equal(torch.vmap(lambda row: mirror(row, 0))(tensor), tensor.flip(1))
        with refused(ValueError, "mirror: flip names axis 2"):
            mirror(tensor.to("meta"), 2)
    finally:
        del operation.BY_FUNCTION[mirror]
