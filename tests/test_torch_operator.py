"""The functions under autograd, compilers and transforms, against the same calls on plain tensors."""

import doctest
import gc
import io
import subprocess
import sys
import weakref
from array import array
from collections import deque
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from test_refusals import refused

import armcl

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning:torch")


from torch_calls import CALLS, SMOOTH, Module, Recorder, check_operator, everything, example, same  # noqa: E402

each_smooth = pytest.mark.parametrize("name", SMOOTH)
each_call = pytest.mark.parametrize("name", CALLS)


@pytest.fixture(autouse=True)
def fresh_compiler():
    yield
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()


def test_every_function_that_makes_a_result_is_covered():
    from armcl._jobs.definitions import DEFINITIONS
    from armcl._torch import calls

    with mock.patch.object(calls, "enter", wraps=calls.enter) as entered:
        everything(example().to("meta"))
    assert {call.args[0] for call in entered.call_args_list} == set(DEFINITIONS)


def test_a_plain_call_takes_no_operator():
    from armcl._torch import calls

    with mock.patch.object(calls, "enter") as entered:
        everything(example())
        with torch.no_grad():
            everything(example().requires_grad_())
    assert not entered.called


@each_smooth
def test_gradients_agree_with_differences(name):
    x, options = example(2, 3, 4).requires_grad_(), {"fast_mode": True}
    same(CALLS[name](x), CALLS[name](x.detach()))
    assert torch.autograd.gradcheck(CALLS[name], x, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(lambda x: CALLS[name](x) ** 2, x, check_fwd_over_rev=True, **options)


@each_smooth
def test_function_transforms_give_the_jacobian(name):
    x = example(2, 3, 4)
    steps = torch.eye(24, dtype=x.dtype).reshape(24, *x.shape)
    columns = torch.stack([CALLS[name](x + step) - CALLS[name](x) for step in steps], -1)
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(jacobian(CALLS[name])(x).flatten(-3), columns)


def test_transforms_nest():
    def loss(x):
        return armcl.convert(x, x.dtype, flip=0, scale=torch.tensor([1, 3]), channel_axis=0).square().sum()

    xs = example(4, 2)
    same(torch.func.hessian(loss)(xs[0]), torch.diag(xs.new_tensor([18, 2])))
    same(torch.vmap(torch.func.grad(loss))(xs), torch.func.grad(lambda xs: torch.vmap(loss)(xs).sum())(xs))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_gradient_comes_back_in_the_dtype_of_x(dtype):
    x = example().to(dtype).requires_grad_()
    armcl.convert(x, "float16", axes=(2, 0, 1), scale=0.5).float().sum().backward()
    same(x.grad, torch.full_like(x, 0.5))


def test_complex_gradients():
    x = torch.randn(2, 3, dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: armcl.pad(armcl.permute(x.conj()), 1, constant_values=2j), x)


@pytest.mark.parametrize(
    "name", [name for name in CALLS if name not in ("to_layout", "copy", "edge", "symmetric", "wrap")]
)
def test_opcheck(name):
    check_operator(name, example())


@each_call
@pytest.mark.parametrize("count", [0, 3])
def test_vmap(name, count):
    xs = torch.stack([example() + i for i in range(3)], 1)
    each = [CALLS[name](x) for x in xs.unbind(1)]
    same(torch.vmap(CALLS[name], 1)(xs[:, :count]), torch.stack(each)[:count])


def test_vmap_over_constants_and_some_arrays():
    x, scales = example(), torch.rand(5, 3)

    def both(scale):
        return armcl.concatenate([x, armcl.convert(x, x.dtype, scale=scale, channel_axis=1)], 2)

    same(torch.vmap(both)(scales), torch.stack(list(map(both, scales))))


def test_one_graph_serves_every_shape():
    from torch._dynamo.testing import CompileCounterWithBackend

    backend = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(everything, backend=backend, fullgraph=True, dynamic=True)
    for shape in ((5, 3, 64), (7, 3, 128)):
        x = example(*shape).requires_grad_()
        got, expected = compiled(x), everything(x)
        same(got, expected)
        losses = [sum((one**2).sum() for one in results[: len(SMOOTH)]) for results in (got, expected)]
        torch.testing.assert_close(*[torch.autograd.grad(loss, x) for loss in losses])
    assert backend.frame_count == 1


def test_an_exported_program_is_saved_and_takes_other_shapes():
    shapes, file = {"x": {0: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}}, io.BytesIO()
    torch.export.save(torch.export.export(Module(), (example(5, 3, 64),), dynamic_shapes=shapes), file)
    file.seek(0)
    x = example(7, 3, 128)
    same(torch.export.load(file).module()(x), everything(x))


def test_a_strict_export():
    module = type("Padding", (torch.nn.Module,), {"forward": lambda self, x: armcl.pad(x, 1, "wrap")})()
    same(torch.export.export(module, (example(),), strict=True).module()(-example()), module(-example()))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", ["jit", "real", "symbolic", "pre_dispatch"])
def test_a_recorded_graph_computes_afresh(mode):
    from torch.fx.experimental.proxy_tensor import make_fx

    if mode == "jit":
        graph = torch.jit.trace(everything, example())
    else:
        options = (
            {"pre_dispatch": True}
            if mode == "pre_dispatch"
            else {"tracing_mode": mode, "_allow_non_fake_inputs": True}
        )
        graph = make_fx(everything, **options)(example())
    x = example().flip(0) * 3
    same(graph(x), everything(x))


def test_any_dispatch_mode_sees_the_call():
    x = example()
    job = armcl.prepare(armcl.permute, x)
    with Recorder() as recorder:
        result = armcl.permute(x)
        with refused(TypeError, "such as armcl.permute"):
            job(x)
    assert [op for op, _ in recorder.seen] == ["armcl.call.default"]
    same(result, x.permute(2, 1, 0))


def test_arguments_as_users_have_them_compile():
    frame, mean = armcl.Frame("NV12", torch.randint(256, (12, 8), dtype=torch.uint8))[1:, 2:], np.arange(3.0)
    half = pytest.importorskip("gguf").GGMLQuantizationType.F16
    placement = armcl.Placement((7, 6), (4, 5), (1, -1))

    def model(x, frame, axes, scale, out):
        armcl.convert(x, np.float32, axes=axes, mean=mean, scale=scale, channel_axis=-1, out=out[1])
        y = armcl.preprocess([frame, frame], 6, fit=placement, dtype=np.dtype("f2"))
        return (
            y,
            armcl.stack((x, x)),
            armcl.gguf.dequantize(x.half(), half),
            armcl.permute(x=x, axes=range(3)),
        )

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for axes, scale in (((2, 0, 1), 0.5), ((0, 2, 1), 0.25), ((2, 0, 1), 3.0)):
        x, outs = example(4, 3, 4), torch.zeros(2, 2, 4, 4, 3)
        same(compiled(x, frame, axes, scale, outs[0]), model(x, frame, axes, scale, outs[1]))
        same(*outs)


@pytest.mark.parametrize("spell", [np.array, lambda axes: tuple(np.array(axes)), torch.tensor])
def test_axes_that_the_compiler_takes_for_data_break_the_graph_and_are_right(spell):
    x, compiled = (
        example().requires_grad_(),
        torch.compile(lambda x, axes: armcl.permute(x, axes), backend="aot_eager"),
    )
    for axes in ((2, 0, 1), (1, 0, 2)):
        result = compiled(x, spell(axes))
        same(result, x.permute(axes))
        same(torch.autograd.grad(result, x, result)[0], x)


@each_smooth
def test_no_input_is_kept_alive(name):
    x = example().requires_grad_() * 2
    gone = weakref.ref(x)
    gc.disable()  # Nor by a cycle, until that is collected.
    try:
        result = CALLS[name](x)
        del x
        assert gone() is None
    finally:
        gc.enable()
    assert result.requires_grad


class Index:
    def __index__(self):
        return 2


@pytest.mark.parametrize("spell", [deque, partial(array, "q"), lambda axes: dict.fromkeys(axes).keys(), iter])
def test_axes_of_any_iterable_reach_the_operator(spell):
    x = example().requires_grad_()
    same(armcl.permute(x, spell((2, 0, 1))), x.permute(2, 0, 1))
    same(armcl.permute(x, (Index(), 0, 1)), x.permute(2, 0, 1))


def test_each_member_of_a_batch_keeps_fortran_order():
    assert torch.vmap(partial(armcl.copy, order="F"))(example(5, 16, 3)).stride() == (48, 1, 16)


def test_what_has_no_gradient_says_so():
    x, out = example().requires_grad_(), torch.zeros(example().shape, dtype=torch.float64)
    with refused(ValueError, "copy: out is set, but it or the input carries a gradient"):
        armcl.copy(x, out=out)
    assert not out.any()
    with refused(ValueError, "pass x.detach(), or give a tensor"):
        armcl.prepare(armcl.permute, out)(x)
    assert not armcl.quantize(x, "int8", 0.5).requires_grad
    with refused(RuntimeError, "armcl.quantize_dynamic has no derivative"):
        armcl.quantize_dynamic(x, "int8")[1].backward()
    scale = torch.nn.Parameter(torch.ones(3))
    with pytest.warns(UserWarning, match="scale needs a gradient") as caught:
        armcl.convert(x, "float32", scale=scale, channel_axis=1)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: armcl.permute(x, (0, 1, 1)), "permute: axes (0, 1, 1) repeats 1"),
        (lambda x: armcl.convert(x, "f4", flip=-4), "convert: flip names axis -4"),
        (lambda x: armcl.convert(x, "f4", mean=(1, 2), channel_axis=1), "convert: mean has 2 values"),
        (lambda x: armcl.to_layout(x, "HW", "WH"), "to_layout: layout 'HW' names 2 axes"),
        (lambda x: armcl.copy(x, order="K"), "copy: order must be"),
        (lambda x: armcl.stack([x, x[0]]), "stack: arrays[1] has shape"),
        (lambda x: armcl.stack([x, x[1:]]), "all need one shape"),
        (lambda x: armcl.pad(x, -1), "pad: pad_width is -1 along axis 0"),
        (lambda x: armcl.rearrange(x, "a (b c) d -> a b c d", c=2), "rearrange: pattern"),
    ],
)
def test_mistakes_are_refused_as_ever(call, text):
    with refused(ValueError, text):
        call(example().requires_grad_())
    with refused(ValueError, text.partition(":")[0]):
        torch.vmap(call)(example()[None])


TRAINING = """
import sys, torch, armcl

def ours(x, mix, weight):
    x = armcl.to_layout(x @ mix, "NHWC", "NCHW")
    x = armcl.rearrange(x, "b c (h p) (w q) -> b (h w) (p q c)", p=2, q=2)
    return armcl.convert(x, "float64", flip=1, scale=0.5) @ armcl.permute(weight)

def theirs(x, mix, weight):
    x = (x @ mix).permute(0, 3, 1, 2).reshape(-1, 4, 3, 2, 3, 2).permute(0, 2, 4, 3, 5, 1).reshape(-1, 9, 16)
    return x.flip(1) * 0.5 @ weight.T

def trained(model):
    torch.manual_seed(0)
    x = torch.randn(5, 6, 6, 3)
    weights = [torch.randn(size, requires_grad=True) for size in ((3, 4), (2, 16))]
    before = [one.clone() for one in weights]
    for _ in range(10):
        steps = torch.autograd.grad((model(x, *weights).tanh() - 1).square().mean(), weights)
        with torch.no_grad():
            for one, step in zip(weights, steps):
                one -= 0.05 * step
    assert all((new - old).abs().max() > 0.01 for new, old in zip(weights, before))
    return weights

torch.set_default_dtype(torch.float64)
if sys.argv[1] == "compiled":
    quick = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}  # Less C++ to compile.
    ours = torch.compile(ours, fullgraph=True, options=quick)
torch.testing.assert_close(trained(ours), trained(theirs), rtol=1e-12, atol=1e-12)
print("torch._dynamo" in sys.modules)
"""


@pytest.mark.parametrize("how", ["eager", "compiled"])
def test_a_model_trains_to_the_same_weights_with_no_further_import(how):
    done = subprocess.run([sys.executable, "-c", TRAINING, how], text=True, capture_output=True)
    assert done.stdout.strip() == str(how == "compiled"), done.stderr


def test_the_documented_example():
    page = (Path(__file__).parents[1] / "docs/pytorch.md").read_text(encoding="utf-8")
    page = page.replace("# doctest: +SKIP", "").replace(
        "fullgraph=True, d", "backend='aot_eager', fullgraph=True, d"
    )
    test = doctest.DocTestParser().get_doctest(page, {}, "pytorch.md", None, 0)
    assert tuple(doctest.DocTestRunner().run(test, clear_globs=False)) == (0, 5)
