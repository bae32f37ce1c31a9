"""Under PyTorch's tracers, compilers and switches, a call is right or clearly refused."""

import io
import warnings

import numpy as np
import pytest
from test_refusals import refused

import armcl

torch = pytest.importorskip("torch")


def traced(function, x):
    return torch.jit.trace(function, x)


def exported_to_onnx(function, x):
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, t: function(t)})()
    torch.onnx.export(module, (x,), io.BytesIO(), dynamo=False)


def made_fx(function, x):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(function)(x)


def symbolically_traced(function, x):
    return torch.fx.symbolic_trace(function)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("record", [traced, exported_to_onnx, made_fx, symbolically_traced])
@pytest.mark.parametrize(
    "function",
    [
        lambda t: armcl.prepare(armcl.permute, np.zeros((2, 3), "f4"))(t),
        lambda t: armcl.permute_inplace(t + 1, None),
        lambda t: torch.from_numpy(armcl.copy(t, out=np.zeros((2, 3), "f4"))),
    ],
    ids=["job", "inplace", "to_numpy"],
)
def test_a_graph_that_would_miss_the_write_is_refused(record, function):
    with refused(TypeError, "call armcl outside"):
        record(function, torch.zeros(2, 3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("record", [traced, made_fx])
def test_a_graph_holds_the_write_to_out(record):
    graph, x = record(lambda t: armcl.permute(t, out=t.T + 1), torch.zeros(2, 3)), torch.rand(2, 3)
    assert torch.equal(graph(x), x.T)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("record", "text"), [(exported_to_onnx, "armcl::call"), (symbolically_traced, "outside")]
)
def test_a_graph_that_cannot_hold_the_operator_is_refused(record, text):
    with refused((RuntimeError, TypeError), text):
        record(lambda t: armcl.permute(t), torch.zeros(2, 3))


def test_a_subclass_whose_extents_are_tensors_is_copied_within_its_bounds():
    class Symbolic(torch.Tensor):
        @property
        def shape(self):
            return tuple(map(torch.tensor, self.size()))

    x = torch.arange(24.0).reshape(2, 3, 4)
    assert torch.equal(armcl.permute(x.as_subclass(Symbolic)), x.permute(2, 1, 0))


def test_modes_that_record_nothing_are_no_obstacle():
    from torch.utils.flop_counter import FlopCounterMode

    x = torch.arange(6.0).reshape(2, 3)
    with torch.device("cpu"), FlopCounterMode(display=False):
        assert torch.equal(armcl.permute(x), x.T)


@pytest.mark.filterwarnings("ignore")
def test_a_job_and_a_permutation_in_place_break_the_graph_and_are_right():
    job = armcl.prepare(armcl.permute, torch.empty(2, 3, 4, dtype=torch.float16))

    @torch.compile(backend="eager")
    def model(x):
        y = job(armcl.convert(x * 2, "float16", mean=(1, 2, 3), channel_axis=1))
        return armcl.permute_inplace(y, (2, 1, 0)) + 1

    for _ in range(2):
        x = torch.randint(9, (2, 3, 4)).float()
        assert torch.equal(model(x), (x * 2 - torch.tensor([[1], [2], [3]]) + 1).half())


@pytest.mark.parametrize("spell", [lambda p: p, list, lambda p: p * 1], ids=["leaf", "list", "product"])
def test_a_constant_that_needs_a_gradient_warns_at_the_call(spell):
    scale = spell(torch.nn.Parameter(torch.tensor([1.0, 2.0])))
    with pytest.warns(UserWarning, match="scale needs a gradient") as caught:
        assert armcl.convert(torch.ones(2), "float32", scale=scale, channel_axis=0).tolist() == [1, 2]
    assert [warning.filename for warning in caught] == [__file__]
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("error")
        armcl.convert(torch.ones(2), "float32", scale=scale, channel_axis=0)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn", "int32", "uint8", "float64"])
@pytest.mark.parametrize("count", [2, 50])
def test_tensors_of_any_type_are_constants(dtype, count):
    scale = (torch.arange(count) % 5).to(getattr(torch, dtype))
    for given in (scale, list(scale)):
        assert (
            armcl.convert(torch.ones(count), "float32", scale=given, channel_axis=0).tolist()
            == scale.float().tolist()
        )


@pytest.mark.parametrize(
    "no", [torch.tensor(False), [torch.tensor(False)], torch.tensor([False]), np.array(False)]
)
def test_a_false_of_any_library_is_not_axis_zero(no):
    with refused(TypeError, "takes the numbers of axes"):
        armcl.convert(torch.ones(2, 3), "float32", flip=no)
    with refused(TypeError, "channel_axis must be an integer"):
        armcl.convert(torch.ones(2, 3), "float32", scale=(1, 2), channel_axis=no)


def test_flushing_denormals_in_one_thread_changes_no_result():
    x = np.full((1500, 1500), 1e-40, np.float32)
    expected = (x * np.float32(2)).tobytes()
    assert armcl.convert(x, "float32", scale=2).tobytes() == expected
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush")
    try:
        results = [armcl.convert(x, "float32", scale=2) for _ in range(3)]
        assert not (x[0] * np.float32(2)).view("u4").any()  # The caller's own setting stays.
    finally:
        torch.set_flush_denormal(False)
    assert all(result.tobytes() == expected for result in results)


def test_a_parameter_permuted_in_place_can_be_trained_afterwards():
    weight = torch.nn.Parameter(torch.arange(6.0).reshape(2, 3))
    with torch.no_grad():
        result = armcl.permute_inplace(weight, (1, 0))
    factor = torch.ones(3, 2, requires_grad=True)
    (result * factor).sum().backward()
    assert factor.grad.tolist() == [[0, 3], [1, 4], [2, 5]]


def shrunk(tensor):
    tensor.untyped_storage().resize_(8)
    return tensor


@pytest.mark.filterwarnings("ignore")
def test_a_job_that_has_run_on_tensors_keeps_every_check():
    from torch_calls import Recorder

    def fresh():
        return torch.rand(2, 3, dtype=torch.complex64), torch.zeros(3, 2, dtype=torch.complex64)

    job, (x, out) = armcl.prepare(armcl.permute, fresh()[0]), fresh()
    job(*fresh())
    for source in (x, x.conj(), torch._neg_view(x), x.numpy(), out.view(2, 3)):
        expected, version = torch.as_tensor(source).T.clone(), out._version
        assert torch.equal(job(source, out), expected)
        assert out._version > version
    assert job._known.operands(x, out)
    spoilers = [
        (lambda t: t[:1], "has shape"),
        (lambda t: t.T.contiguous().T, "has byte strides"),
        (lambda t: t.view(torch.int64), "has dtype"),
        (lambda t: t.requires_grad_(), "gradient"),
        (lambda t: t.to("meta"), "meta"),
        (lambda t: t.to_sparse(), "sparse"),
        (shrunk, "holds 8"),
    ]
    for spoil, text in spoilers:
        for x, out in ((spoil(fresh()[0]), fresh()[1]), (fresh()[0], spoil(fresh()[1]))):
            with refused((TypeError, ValueError), text):
                job(x, out)
    x, out = fresh()
    with refused(ValueError, "lazily"):
        job(x, out.conj())
    with torch.autograd.forward_ad.dual_level(), refused(ValueError, "gradient"):
        job(torch.autograd.forward_ad.make_dual(x, x), out)
    with Recorder(), refused(TypeError, "in a trace"):
        job(x, out)
    for record in (traced, made_fx):
        with refused(TypeError, "in a trace"):
            record(lambda t: job(t, out), x)
    with refused(TypeError, "no memory"):
        torch.vmap(lambda t: job(t, out))(x[None])
    assert not out.any()
