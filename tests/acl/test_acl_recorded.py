"""Replay the cases recorded from Arm Compute Library and Arm NN. Each function is named after its file."""

import io
import json
from ctypes import c_bool
from pathlib import Path

import numpy as np
import pytest
from acl_tools import declared, filled, make_info, make_region, make_window, numpy_axes, pack, ranges_of

import armcl
from armcl import (
    Coordinates,
    CpuPermuteKernel,
    DataType,
    IOFormatInfo,
    PaddingSize,
    PermutationVector,
    Strides,
    TensorInfo,
    TensorShape,
    armnn,
    capi,
)

REFUSALS = (ValueError, IndexError, RuntimeError)  # A TypeError would be a fault of this file.
ERROR = {"error": True}


def info_of(description):
    return TensorInfo() if description is None else make_info(**description)


def attempt(call, *arguments, failed=ERROR, **keywords):
    try:
        return call(*arguments, **keywords)
    except REFUSALS:
        return failed


def layout(info):
    return {
        "shape": list(info.tensor_shape()),
        "strides": list(info.strides_in_bytes()),
        "offset_first_element": info.offset_first_element_in_bytes(),
        "total_size": info.total_size(),
        "padding": list(info.padding()),
    }


def region(info):
    return {"anchor": list(info.valid_region().anchor), "shape": list(info.valid_region().shape)}


def shape(dims, op, args):
    result = {"permute_coordinates": Coordinates, "permute_strides": Strides}.get(op, TensorShape)(*dims)
    match op:
        case "construct":
            pass
        case "set" | "remove_dimension" | "collapse" | "shift_right":
            getattr(result, op)(*args)
        case "collapsed_from":
            result = result.collapsed_from(*args)
        case "broadcast_shape":
            result = TensorShape.broadcast_shape(result, *[TensorShape(*other) for other in args])
        case "permute":
            armcl.permute_dimensions(result, PermutationVector(*args[0]))
        case "permute_coordinates":
            return {"value": list(armcl.permute_dimensions(result, PermutationVector(*args[0])))}
        case "permute_strides":
            return {"value": list(armcl.permute_strides(result, PermutationVector(*args[0])))}
        case "equal":
            return {"value": result == TensorShape(*args[0])}
        case "index2coords":
            return {"value": list(armcl.index2coords(result, *args))}
        case "coords2index":
            return {"value": armcl.coords2index(result, Coordinates(*args[0]))}
        case _:
            return {"value": getattr(result, op)(*args)}
    return {
        "rank": result.num_dimensions(),
        "slots": [result[d] for d in range(6)],
        "total_size": result.total_size(),
    }


def apply(info, op, *args):
    match op:
        case "auto_init_if_empty":
            return armcl.auto_init_if_empty(info, TensorShape(*args[0]), args[1], DataType[args[2]])
        case "init":
            args = TensorShape(*args[0]), args[1], DataType[args[2]], Strides(*args[3]), *args[4:]
        case "extend_padding":
            args = [PaddingSize(*args[0])]
        case "set_tensor_shape":
            args = [TensorShape(*args[0])]
        case "set_data_type":
            args = [DataType[args[0]]]
        case "set_valid_region":
            args = [make_region(*args)]
    result = getattr(info, op)(*args)
    return None if result is info else result


def changed(info, ops, probe):
    returns = []
    for i, op in enumerate(ops):
        returns.append(attempt(apply, info, *op))
        if returns[-1] is ERROR:
            return {**ERROR, "at_op": i}
    offsets = [attempt(info.offset_element_in_bytes, Coordinates(*at), failed="error") for at in probe]
    return {**layout(info), "valid_region": region(info), "returns": returns, "offsets": offsets}


def tensor_info(tensor, ops, probe):
    result = changed(info := info_of(tensor), ops, probe)
    return result if "error" in result else {**result, "element_size": info.element_size()}


def sub_tensor(parent, shape, coords, extend_parent, ops, probe):
    whole = declared(info_of(parent))
    view = armcl.SubTensor(whole, TensorShape(*shape), Coordinates(*coords), extend_parent)
    result = changed(view.info(), ops, probe)
    return result if "error" in result else {**result, "parent_shape": list(whole.info().tensor_shape())}


def window(window, op, args):
    w = make_window(*window)
    match op:
        case "validate":
            w.validate()
            return {"ok": True}
        case "num_iterations":
            counts = [w.num_iterations(d) for d in range(6)]
            return {"per_dim": counts, "total": w.num_iterations_total(), "shape": list(w.shape())}
        case "split_window":
            return {"windows": [ranges_of(w.split_window(args[0], i, args[1])) for i in range(args[1])]}
        case "slices":
            part = getattr(w, f"first_slice_window_{args[0]}D")()
            found = [ranges_of(part)]
            while getattr(w, f"slide_window_slice_{args[0]}D")(part):
                found.append(ranges_of(part))
            return {"windows": found}
        case "collapse_if_possible":
            w = w.collapse_if_possible(make_window(*args[0]), *args[1:], collapsed := c_bool())
            return {"window": ranges_of(w), "collapsed": collapsed.value}
        case "broadcast_if_dimension_le_one":
            w = w.broadcast_if_dimension_le_one(TensorShape(*args[0]))
            return {"window": ranges_of(w), "broadcasted": [d for d in range(6) if w.is_broadcasted(d)]}
        case "collapse":
            w = w.collapse(make_window(*args[0]), *args[1:])
        case "shift_dimensions":
            w = w.shift_dimensions(*args)
        case "use_tensor_dimensions":
            w.use_tensor_dimensions(TensorShape(*args[0]), args[1])
        case "calculate_max_window":
            steps, border = armcl.Steps(*args[1]), armcl.BorderSize(*args[3])
            w = armcl.calculate_max_window(TensorShape(*args[0]), steps, args[2], border)
        case _:
            getattr(w, op)(*args)
    return {"window": ranges_of(w)}


def iterator(tensor, window, iterator_window=None):
    memory, offsets, visited = filled(declared(info_of(tensor))), [], []
    it = armcl.Iterator(memory, make_window(*(iterator_window or window)))

    def note(coords):
        offsets.append(it.ptr().ctypes.data - memory.buffer().ctypes.data)
        assert offsets[-1] == it.offset() + memory.info().offset_first_element_in_bytes()
        visited.append(list(coords))

    armcl.execute_window_loop(make_window(*window), note, it)
    return {"byte_offsets": offsets, "last_coords": visited[-1]}


def allocator(tensor, alignment, ops):
    block = np.ones(1 << 16, np.uint8)
    page, subject, states = block[-block.ctypes.data % 4096 :], armcl.Tensor(), []
    subject.allocator().init(info_of(tensor), alignment)
    for op, *args in ops:
        state = {}
        if op == "import_memory":
            state["ok"] = bool(
                subject.allocator().import_memory(None if args[0] is None else page[args[0] :])
            )
        elif op == "extend_padding":
            state = ERROR if attempt(apply, subject.info(), op, *args) is ERROR else {}
        else:
            getattr(subject.allocator(), op)()
        buffer = subject.buffer()
        if op == "allocate":
            state = {"zeroed": not buffer.any(), "aligned": buffer.ctypes.data % (alignment or 64) == 0}
        states.append(
            {**state, "has_buffer": buffer is not None, "is_resizable": subject.info().is_resizable()}
        )
    return {"after_each_op": states}


def permute_run(src, dst, perm, kernel):
    src, dst, kernel = declared(info_of(src)), declared(info_of(dst)), CpuPermuteKernel()
    kernel.configure(src.info(), dst.info(), PermutationVector(*perm))
    kernel.run_op(pack(filled(src), filled(dst, 0xFF)), kernel.window())
    return {"dst": layout(dst.info()), "dst_hex": dst.buffer().tobytes().hex()}


def copy_from(src, dst):
    dst = filled(declared(info_of(dst)), 0xFF)
    dst.copy_from(filled(declared(info_of(src))))
    return {"dst_hex": dst.buffer().tobytes().hex(), "dst_valid_region": region(dst.info())}


def print_(tensor, buffer_hex, format):
    subject, stream = declared(info_of(tensor)), io.StringIO()
    subject.allocator().import_memory(bytes.fromhex(buffer_hex)).throw_if_error()
    enums = {"print_region": IOFormatInfo.PrintRegion, "precision_type": IOFormatInfo.PrecisionType}
    subject.print(stream, IOFormatInfo(**{k: enums[k][v] if k in enums else v for k, v in format.items()}))
    return {"text": stream.getvalue()}


def quantize(op, dtype, scale, offset, values, rounding=None):
    call, policy = (
        getattr(armcl, f"{op}_{dtype.lower()}"),
        [armcl.RoundingPolicy[rounding]] if rounding else [],
    )
    return {"values": [call(value, armcl.QuantizationInfo(scale, offset), *policy) for value in values]}


def strided_slice(shape, starts, ends, strides, **masks):
    src, dst, function = numbered(shape), armcl.Tensor(), armcl.NEStridedSlice()
    bounds = [Coordinates(*values) for values in (starts, ends, strides)]
    function.configure(armcl.Tensor.from_numpy(src), dst, *bounds, **masks)
    dst.allocator().allocate()
    function.run()
    return {"shape": list(dst.info().tensor_shape()), "taken": np.asarray(dst).ravel().tolist()}


def numbered(shape):
    return np.arange(np.prod(shape)).reshape(shape[::-1])


def taken(given, shape, starts, ends, strides):
    """ACL recorded the ranges that it would take. What can be seen of armcl's is their elements."""
    src = numbered([*given, 1, 1, 1][: len(starts)])
    return {
        "shape": shape,
        "taken": src[np.ix_(*map(range, *[x[::-1] for x in (starts, ends, strides)]))].ravel().tolist(),
    }


def c_api(op, target=0, mode=None, function=None, desc=None, allocate=None):
    status, context = capi.AclCreateContext(target, None if mode is None else capi.AclContextOptions(mode))
    if op == "null_handle":
        descriptor = capi.AclTensorDescriptor(1, [2], capi.AclFloat32)
        rest = {
            "AclUnmapTensor": [None],
            "AclTensorImport": [bytearray(8), capi.AclHostPtr],
            "AclCreateTensor": [descriptor, True],
            "AclPackTensor": [capi.AclCreateTensor(context, descriptor, True)[1], capi.AclSrc],
        }
        result = getattr(capi, function)(None, *rest.get(function, []))
        status = result[0] if isinstance(result, tuple) else result
    elif op == "create_tensor":
        status, tensor = capi.AclCreateTensor(context, desc and capi.AclTensorDescriptor(**desc), allocate)
        if tensor:
            return {
                "status": status,
                "size": capi.AclGetTensorSize(tensor)[1],
                "desc": vars(capi.AclGetTensorDescriptor(tensor)[1]),
                "map_status": (mapped := capi.AclMapTensor(tensor))[0],
                "map_is_null": mapped[1] is None,
                "unmap_status": capi.AclUnmapTensor(tensor, mapped[1]),
                "import_null_status": capi.AclTensorImport(tensor, None, capi.AclHostPtr),
                "import_status": capi.AclTensorImport(tensor, bytearray(1 << 16), capi.AclHostPtr),
                "destroy_status": capi.AclDestroyTensor(tensor),
            }
    return {"status": status}


def armnn_strides(shape, dtype):
    info = armnn.TensorInfo(armnn.TensorShape(len(shape), shape), armnn.DataType[dtype])
    strides = list(armnn.GetUnpaddedTensorStrides(info))
    return {"strides": strides, "num_elements": info.GetNumElements(), "num_bytes": info.GetNumBytes()}


def armnn_permute(op, shape, dtype, mappings):
    shape, mappings = armnn.TensorShape(shape), armnn.PermutationVector(mappings)
    size = armnn.GetDataTypeSize(armnn.DataType[dtype])
    src = (np.arange(shape.GetNumElements() * size) % 251).astype(np.uint8)
    dst = np.full_like(src, 0xFF)
    if op == "Permute":
        armnn.Permute(result := armnn.Permuted(shape, mappings), mappings, src, dst, size)
    else:
        result = armnn.TransposeTensorShape(shape, mappings)
        armnn.Transpose(shape, mappings, src, dst, size)
    return {"shape": list(result), "dst_hex": dst.tobytes().hex()}


REPLAYS = [
    shape,
    tensor_info,
    sub_tensor,
    window,
    iterator,
    allocator,
    permute_run,
    copy_from,
    print_,
    quantize,
]
REPLAYS = {f.__name__.rstrip("_"): f for f in [*REPLAYS, strided_slice, c_api, armnn_strides, armnn_permute]}
CASES = {
    path.stem: [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    for path in sorted(Path(__file__).with_name("cases").glob("*.jsonl"))
}
VALIDATIONS = CASES.pop("permute_validate")
for line in CASES["strided_slice"]:
    line["expected"] = taken(line["input"]["shape"], **line["expected"])


def permuted_hex(shape, axes):
    return np.arange(np.prod(shape), dtype=np.uint8).reshape(shape).transpose(axes).tobytes().hex()


# For each recorded defect, the fields that armcl gives in place of the library's.
INSTEAD = {
    "shape-274": {"total_size": 2**32},
    "tensor_info-145": {"strides": [4, 2**17, 2**32], "total_size": 2**33, "offsets": [2**31]},
    "tensor_info-146": {"strides": [12, 48], "total_size": 48},
    "sub_tensor-65": ERROR,
    "window-183": {"window": [[0, 4, 1], [1, 3, 1], [0, 3, 1]], "collapsed": False},
    "window-184": {"windows": [[[0, 4, 1]], [[0, 4, 1], [2, 3, 1]]]},
    "window-185": {"shape": [0]},
    "permute_run-116": {"dst_hex": permuted_hex((2, 1, 2, 2, 2), (0, 1, 3, 2, 4))},
    "permute_run-117": {"dst_hex": permuted_hex((2, 2, 3, 2), (0, 1, 3, 2))},
    "permute_run-118": ERROR,
    "print-55": {"text": "4294967295          1 \n\n"},
    "quantize-51": {"values": [255]},
    "strided_slice-66": {"shape": [3], "taken": [1, 11, 21]},
    "strided_slice-67": ERROR,
    "c_api-43": {"status": 0, "size": 6, "map_is_null": False},
    "c_api-44": {
        "size": 144,
        "desc": {"ndims": 2, "shape": [2, 3], "data_type": 9, "strides": [8, 64], "boffset": 4},
    },
    "c_api-45": {
        "size": 0,
        "desc": {"ndims": 2, "shape": [0, 3], "data_type": 9, "strides": None, "boffset": 0},
    },
    "c_api-46": {"status": 6},
    "c_api-47": {"status": 6},
    "armnn_strides-43": {"num_elements": 2**32, "num_bytes": 2**34},
}


def cases(unsafe):
    return [
        pytest.param(name, case, id=case["id"])
        for name, lines in CASES.items()
        for case in lines
        if case.get("acl_unsafe", False) == unsafe
    ]


def test_every_kind_of_case_is_there_to_replay():
    assert set(CASES) == set(REPLAYS)
    assert {case.id for case in cases(unsafe=True)} == set(INSTEAD)


@pytest.mark.parametrize(("name", "case"), cases(unsafe=False))
def test_armcl_gives_what_the_library_gave(name, case):
    assert attempt(REPLAYS[name], **case["input"]) == case["expected"]


@pytest.mark.parametrize(("name", "case"), cases(unsafe=True))
def test_a_recorded_defect_is_refused_or_made_right(name, case):
    got, wanted = attempt(REPLAYS[name], **case["input"]), INSTEAD[case["id"]]
    assert {field: got.get(field) for field in wanted} == wanted


def makes_sense(src, dst, perm):
    """Whether NumPy could do it, with no limit of ACL's on rank or length."""
    if src is None or sorted(perm) != list(range(len(perm))):
        return False
    if dst is None:
        return True
    have, want = ((*side["shape"], 1, 1, 1, 1, 1, 1)[:6][::-1] for side in (src, dst))
    return (
        np.broadcast_to(0, have).transpose(numpy_axes(perm, 6)).shape == want
        and src["dtype"] == dst["dtype"]
        and (not src["dtype"].startswith("Q") or src.get("quant") == dst.get("quant"))
    )


@pytest.mark.parametrize("case", VALIDATIONS, ids=lambda case: case["id"])
def test_validate_agrees_with_the_cpu_kernel_and_lifts_its_limit_on_length(case):
    given = case["input"]
    src, dst, perm = info_of(given["src"]), info_of(given["dst"]), PermutationVector(*given["perm"])
    status = CpuPermuteKernel.validate(src, dst, perm)
    assert (src, dst) == (info_of(given["src"]), info_of(given["dst"]))
    assert bool(status) == makes_sense(**given)
    if 2 <= len(perm) <= 4:
        assert bool(status) == case["expected"]["cpu"]
    if case.get("acl_unsafe"):
        assert "omits" in status.error_description()
    if not status:
        with pytest.raises(ValueError, match=r"^CpuPermuteKernel\.validate: ") as caught:
            CpuPermuteKernel().configure(src, dst, perm)
        assert str(caught.value) == status.error_description()
        assert dst == info_of(given["dst"])
