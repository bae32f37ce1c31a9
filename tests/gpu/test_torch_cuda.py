"""The operator on CUDA, against the same calls on the CPU."""

import pytest
from gpu_tools import needs

import armcl

torch = pytest.importorskip("torch")
pytestmark = [needs("torch"), pytest.mark.filterwarnings("ignore")]

from torch_calls import SMOOTH, Module, check_operator, everything, example, same  # noqa: E402


def on_cpu(tensors):
    return tuple([one.cpu() for one in tensors])


def loss(results):
    return sum((one**2).sum() for one in results[: len(SMOOTH)])


def test_values_and_two_derivatives_are_those_of_the_cpu():
    found = []
    for device in ("cpu", "cuda"):
        x = example().to(device).requires_grad_()
        results = everything(x)
        (first,) = torch.autograd.grad(loss(results), x, create_graph=True)
        found.append(on_cpu([*results, first, *torch.autograd.grad((first**2).sum(), x)]))
    same(found[1][:-2], found[0][:-2])
    torch.testing.assert_close(found[1][-2:], found[0][-2:])


@pytest.mark.parametrize("name", ["convert", "stack_filled", "reflect", "quantize", "preprocess"])
def test_opcheck(name):
    check_operator(name, example().cuda())


def test_vmap_and_export():
    xs = torch.stack([example(), example() * 2]).cuda()
    expected = [everything(x) for x in xs]
    same(torch.vmap(everything)(xs), tuple(map(torch.stack, zip(*expected, strict=True))))
    same(torch.export.export(Module(), (xs[0],)).module()(xs[1]), expected[1])


def test_a_captured_forward_and_backward_are_replayed_on_new_values():
    x, graph, stream = example().cuda().requires_grad_(), torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def step(x):
        results = everything(x)
        return *[one.detach() for one in results], *torch.autograd.grad(loss(results), x)

    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(x)
    with torch.cuda.graph(graph, stream=stream):
        captured = step(x)
    for factor in (2, -3):
        with torch.no_grad():
            x.mul_(factor)
        graph.replay()
        expected = step(x.detach().clone().requires_grad_())
        same(captured[:-1], expected[:-1])
        torch.testing.assert_close(captured[-1], expected[-1])


def test_a_compiled_step_runs_as_cuda_graphs():
    from torch._dynamo.utils import counters

    def model(x, image):
        patches = armcl.rearrange(
            armcl.convert(x, "float32", flip=1, scale=0.5), "n c (w p) -> n w (p c)", p=2
        )
        return armcl.concatenate([armcl.pad(patches, 1).flatten(), armcl.preprocess(image, 5).flatten()])

    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    counters.clear()
    for step in range(4):
        found, image = [], torch.randint(256, (9, 7, 3), dtype=torch.uint8, device="cuda")
        for function in (compiled, model):
            x = (example().cuda() + step).requires_grad_()
            result = function(x, image)
            found.append((result.detach().clone(), torch.autograd.grad(result.square().sum(), x)[0].clone()))
        same(*found)
    assert not counters["inductor"]["cudagraph_skips"]


def test_a_job_follows_its_tensors_and_streams_and_keeps_to_its_device():
    job = armcl.prepare(armcl.permute, example().cuda())
    for step in range(3):
        with torch.cuda.stream(torch.cuda.Stream()):
            x, out = example().cuda() + step, torch.zeros(32, 3, 2, dtype=torch.float64, device="cuda")
            same(job(x, out), x.permute(2, 1, 0))
    with pytest.raises(ValueError, match="is on the CPU"):
        job(x.cpu(), out.cpu())


def test_a_detector_and_its_second_stage_are_replayed_with_new_boxes():
    """Capturing fails if anything waits for the device."""
    x, graph = torch.randint(256, (162, 192), dtype=torch.uint8, device="cuda"), torch.cuda.CUDAGraph()
    placement = armcl.Placement.of((108, 192), 64, "letterbox")

    def both_stages(x):
        frame = armcl.Frame("NV12", x)
        seen = armcl.preprocess(frame, 64, fit="letterbox")
        corners = seen[0, 30:35, :2] // 8  # These stand for a detector's boxes.
        boxes = placement.to_source(torch.cat([corners + 14, corners + 30], 1))
        return armcl.preprocess(frame, 24, boxes=boxes, antialias=True, scale=0.5)

    first = both_stages(x)
    with torch.cuda.graph(graph):
        for _ in range(10):  # Tables become resident meanwhile.
            crops = both_stages(x)
    x.random_(256)
    graph.replay()
    same(crops.cpu(), both_stages(x.cpu()))
    assert not torch.equal(crops, first)


def test_host_frames_go_to_the_device_through_pinned_bytes():
    frames, options = torch.randint(256, (3, 50, 70, 3), dtype=torch.uint8), {"size": 32, "fit": "letterbox"}
    pinned = torch.empty(3, 3, 32, 32, dtype=torch.uint8, pin_memory=True)
    armcl.preprocess(list(frames.numpy()), dtype="uint8", out=pinned, **options)
    batch = armcl.convert(pinned.cuda(non_blocking=True), "float32", scale=1 / 255)
    same(batch.cpu(), armcl.preprocess(frames, scale=1 / 255, **options))
