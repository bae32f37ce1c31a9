"""Programs that hold the operator: those that earlier and later releases saved, and compiled packages.

`stored` has what each release made of `torch_calls`, with its input and results. Those files never change.
"""

from pathlib import Path

import pytest
from test_refusals import refused

import armcl

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

from torch_calls import Recorder, example, same  # noqa: E402

import armcl.torch  # noqa: E402

STORED = Path(__file__).parent / "stored"
RELEASES = [path.name.partition("-")[0] for path in sorted(STORED.glob("*-results.pt"))]
LOADERS = {"exported.pt2": lambda path: torch.export.load(path).module(), "traced.pt": torch.jit.load}


@pytest.mark.skipif(torch.__version__ < "2.13", reason="PyTorch 2.13 saved them")
@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("kind", LOADERS)
def test_what_a_release_saved_gives_its_results_and_gradients(release, kind):
    program, saved = LOADERS[kind](STORED / f"{release}-{kind}"), torch.load(STORED / f"{release}-results.pt")
    x = saved["x"].requires_grad_()
    results = program(x)
    same(dict(zip(saved["results"], results, strict=True)), saved["results"])
    loss = sum((one**2).sum() for one in results[: saved["smooth"]])
    torch.testing.assert_close(torch.autograd.grad(loss, x)[0], saved["gradient"])


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("permute", "armcl 3 {'x':{'#array':0}}"),
        ("permute", "armcl 10 anything"),
        ("unwarp", "armcl 2 {'x':{'#array':0}}"),
        ("permute", "armcl 2 {'x':{'#array':0},'mirrored':true}"),
        ("permute", "armcl 2 {'x':{'#array':0},'axes':{'#letters':'WH'}}"),
        ("unwarp", '{"axes": [1, 0]}'),
    ],
)
def test_what_a_later_release_saved_asks_for_an_upgrade(function, options, device):
    with refused(RuntimeError, "so a later release saved it; upgrade armcl"):
        torch.ops.armcl.call(function, [torch.ones(2, 3, device=device)], [], [], options)


def test_users_text_stays_text_in_the_options():
    pattern = "é -> a\"');\\%27??/\n"
    with Recorder() as recorder, refused(ValueError, repr(pattern)):
        armcl.rearrange(example(), pattern)
    (options,) = [arguments[-1] for op, arguments in recorder.seen if op == "armcl.call.default"]
    assert options.isascii()
    assert not set(options) & set('"\\?\n')


class Model(torch.nn.Module):
    def forward(self, x):
        y = armcl.convert(x, "float32", axes=(2, 0, 1), scale=x[0, :, 0].contiguous(), channel_axis=2)
        return armcl.pad(armcl.rearrange(y, "(a é) b c -> é a (b c)", é=2), 1, "edge")


QUICK = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}  # Less C++ to compile.


def test_an_aotinductor_package_runs(tmp_path):
    exported, path = torch.export.export(Model(), (example(),)), str(tmp_path / "model.pt2")
    options = {
        **QUICK,
        "aot_inductor.precompile_headers": False,
        "aot_inductor.compile_wrapper_opt_level": "O0",
    }
    torch._inductor.aoti_compile_and_package(exported, package_path=path, inductor_configs=options)
    for mode in (torch.enable_grad, torch.inference_mode):
        with mode():
            same(torch._inductor.aoti_load_package(path)(-example()), Model()(-example()))


def test_the_cpp_wrapper_runs():
    compiled = torch.compile(Model(), fullgraph=True, options={**QUICK, "cpp_wrapper": True})
    same(compiled(example()), Model()(example()))
    torch.compiler.reset()
