"""What a notebook shows, read back from the HTML and held against NumPy and the objects' own answers."""

import re
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest
from acl_tools import declared, make_info, make_tensor, make_window, paddings, shapes
from hypothesis import given
from hypothesis import strategies as st

import armcl
from armcl import Coordinates, SubTensor, Tensor, TensorInfo, TensorShape, Window


def page(thing):
    return ElementTree.fromstring(thing._repr_html_())


def text(thing):
    return " ".join(page(thing).itertext())


def grids(thing):
    """Each grid's caption, and its filled cells as {(row, column): element}."""
    found = {}
    for part in page(thing).iter("div"):
        if part.get("style") == "white-space:nowrap":
            head, *rows = part.find("table")
            found[part.text or ""] = {
                (int(row[0].text), int(column.text)): cell
                for row in rows
                for column, cell in zip(head, row, strict=False)
                if "background" in cell.get("style")
            }
    return found


def fill(element):
    return re.search(r"background-color:(.*?\))", element.get("style"))[1]


def kinds(thing):
    """What the key says of each cell in the first grid."""
    key = {fill(entry): entry.text for entry in page(thing).iter("span")}
    return {at: key[fill(cell)] for at, cell in next(iter(grids(thing).values())).items()}


@given(shapes, paddings)
def test_an_info_shows_the_offset_of_each_element_and_marks_its_padding(shape, padding):
    info = make_info(shape, padding=padding)
    width, height = (*shape, 1)[:2]
    top, right, bottom, left = padding
    pitch = left + width + right
    for (y, x), cell in next(iter(grids(info).values())).items():
        assert int(cell.text) == 4 * ((top + y) * pitch + left + x)
    drawn = kinds(info)
    assert {(-top, -left), (height + bottom - 1, width + right - 1)} <= drawn.keys()
    for (y, x), kind in drawn.items():
        assert kind == ("element" if 0 <= x < width and 0 <= y < height else "padding")


def test_both_dimension_orders_are_given():
    shown = text(make_info((5, 4, 3, 2)))
    assert "ACL dimension 0 (x) 1 (y) 2 (z) 3 (w) extent 5 4 3 2 stride, bytes 4 20 80 240" in shown
    assert "NumPy axis 0 (w) 1 (z) 2 (y) 3 (x) extent 2 3 4 5 stride, bytes 240 80 20 4" in shown


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float32, ml_dtypes.bfloat16])
def test_a_tensor_shows_the_values_of_any_view(dtype):
    x = np.arange(3 * 4 * 10).astype(dtype).reshape(3, 4, 10)[:, ::-1, 1:8:2]
    planes = grids(Tensor.from_numpy(x))
    assert list(planes) == ["z = 0", "z = 1", "z = 2"]
    for plane, cells in zip(x, planes.values(), strict=True):
        assert {at: float(cell.text) for at, cell in cells.items()} == dict(np.ndenumerate(plane))


def test_a_view_is_drawn_in_its_parent():
    parent = make_tensor((6, 4), "U8", padding=(0, 1, 0, 0))
    view = SubTensor(
        SubTensor(parent, TensorShape(4, 3), Coordinates(1, 1)), TensorShape(2, 2), Coordinates(1)
    )
    drawn = kinds(view)
    assert [at for at, kind in drawn.items() if kind == "element"] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert (drawn[-1, -2], drawn[2, 3], drawn[2, 4]) == ("the parent's", "the parent's", "padding")
    assert int(grids(view)[""][0, 0].text) == np.asarray(parent)[1, 2]


def test_a_view_lists_the_axes_that_numpy_sees():
    view = SubTensor(Tensor.from_numpy(np.zeros((3, 4, 5), "i2")), TensorShape(3, 2), Coordinates(1, 2, 2))
    assert np.asarray(view).shape == (2, 3)
    assert "NumPy axis 0 (y) 1 (x) extent 2 3 stride" in text(view)


def test_a_pitch_and_a_data_layout_are_told():
    info = Tensor.from_numpy(np.ndarray((30, 451, 3), "u1", bytes(1408 * 30), strides=(1408, 3, 1))).info()
    info.set_data_layout(armcl.DataLayout.NHWC)
    assert "its own; each step in z skips 55 bytes, which are not drawn data layout NHWC" in text(info)


def test_large_floats_can_be_told_apart():
    cells = grids(Tensor.from_numpy(np.float32([10000, 10001, 0.123456])))[""]
    assert [cell.text for cell in cells.values()] == ["10000", "10001", "0.1235"]


def test_the_valid_region_and_quantization_are_shown():
    info = make_info((3, 2), "QASYMM8", quant=(0.5, 7), valid_region={"anchor": (1, 0), "shape": (2, 1)})
    assert [at for at, kind in kinds(info).items() if kind == "element"] == [(0, 1), (0, 2)]
    assert "scale 0.5 zero point 7" in text(info)


def test_a_tensor_without_memory_shows_offsets():
    tensor = declared(make_info((3, 2)))
    assert "no memory" in text(tensor)
    assert grids(tensor)[""][1, 2].text == "20"


@pytest.mark.parametrize("thing", [Tensor(), TensorInfo(), Tensor.from_numpy(np.zeros((0, 3)))])
def test_what_has_no_layout_leaves_the_notebook_its_repr(thing):
    assert thing._repr_html_() is None


def test_the_plain_repr_names_the_padding():
    assert "PaddingSize(top=1, right=2, bottom=3, left=4)" in repr(make_tensor((3, 2), padding=(1, 2, 3, 4)))


def test_large_things_are_summarised():
    info = make_info((100_000, 50_000, 300, 7), padding=(40, 40, 40, 40))
    huge = np.broadcast_to(np.uint8(0), (3, 50, 7, 300, 11, 400))
    window = make_window((0, 10**12, 4), (0, 10**9, 1))
    for thing in (info, Tensor.from_numpy(huge), armcl.explain(huge), window, window.split_window(1, 5, 999)):
        assert 0 < sum(map(len, grids(thing).values())) <= 300
    assert "2 of 2,100 planes" in text(info)
    assert (kinds(info)[49_999, 99_999], kinds(info)[49_999, 100_000]) == ("element", "padding")


@given(st.integers(-3, 3), st.integers(1, 10), st.integers(1, 3), st.integers(2, 8), st.integers(0, 2))
def test_a_share_is_drawn_among_the_others_of_its_split(start, count, step, total, along):
    whole = make_window((0, 2, 1), (0, 2, 1))
    whole.set(along, Window.Dimension(start, start + count * step, step))
    parts = [whole.split_window(along, i, total)[along] for i in range(total)]
    owners = {at: i for i, part in enumerate(parts) for at in range(part.start(), part.end(), step)}
    cells = grids(whole.split_window(along, 1, total))[""]
    assert {row if along else x: int(cell.text) for (row, x), cell in cells.items()} == owners


def test_a_window_numbers_its_steps_and_a_changed_share_is_one_again():
    share = make_window((0, 8, 4), (0, 4, 1)).split_window(1, 1, 2)
    assert "share 1 of 2" in text(share)
    share.shift(0, 4)
    assert "share" not in text(share)
    turns = {at: cell.text for at, cell in grids(share)[""].items()}
    assert turns == {(2, 4): "0", (2, 8): "1", (3, 4): "2", (3, 8): "3"}


@pytest.mark.parametrize(("ranges", "count"), [([(0, 0, 0), (0, 3, 1)], 3), ([(2, 2, 1)], 0), ([], 1)])
def test_broadcast_and_empty_windows_are_drawn(ranges, count):
    assert sum(map(len, grids(make_window(*ranges)).values())) == count


@given(st.data(), st.lists(st.integers(1, 9), min_size=1, max_size=6).filter(lambda shape: max(shape) > 1))
def test_explain_shows_each_element_where_numpy_puts_it(data, shape):
    axes = data.draw(st.permutations(range(len(shape))))
    sides = {"x": {}, "result": {}}
    for caption, cells in grids(armcl.explain(np.empty(shape), axes)).items():
        name, index = caption.rstrip("]").split("[")
        for at, cell in cells.items():
            free = list(at[-index.count(":") :])
            where = tuple(free.pop(0) if part == ":" else int(part) for part in index.split(", "))
            sides[name][where] = cell.text, fill(cell)
    assert len(set(sides["x"].values())) == len(sides["x"]) > 1
    assert sides["result"] == {tuple(at[axis] for axis in axes): cell for at, cell in sides["x"].items()}


@pytest.mark.parametrize("shape", [(), (1, 1), (0, 3)])
def test_explain_with_nothing_to_reorder_gives_its_text_alone(shape):
    explanation = armcl.explain(np.empty(shape))
    assert not grids(explanation)
    assert f"float64 {shape}" in text(explanation)


def test_names_from_the_user_stay_text():
    name = "<img src=x onerror=alert(1)>&"
    records = armcl.explain(np.zeros((2, 3), [(name, "u1")]))
    for thing in (records, type(name, (Tensor,), {}).from_numpy(np.zeros(3))):
        assert name in text(thing)
        assert page(thing).find(".//img") is None
