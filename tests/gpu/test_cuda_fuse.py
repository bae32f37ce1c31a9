"""`fuse` on CUDA gives there what the original gives on the CPU."""

import numpy as np
import pytest
from fusing import IMAGENET, PHOTOGRAPH, assert_same, noise

import armcl

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("there is no CUDA device", allow_module_level=True)
v2, transformers = pytest.importorskip("torchvision.transforms.v2"), pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
IMAGES = [PHOTOGRAPH, noise(333, 201), noise(333, 201, seed=1), PHOTOGRAPH.resize((3000, 2000))]


def assert_on_cuda(ours, theirs):
    assert all(ours[key].is_cuda for key in ours if key.startswith("pixel"))
    assert_same(ours.to("cpu"), theirs)


@pytest.mark.parametrize("name", ["ViT", "CLIP", "Detr", "Sam", "Qwen2VL", "LlavaNext", "Idefics3"])
def test_a_processor_with_a_device_or_with_cuda_tensors(name):
    original = getattr(transformers, f"{name}ImageProcessor")(resample=3)
    fused, theirs = armcl.fuse(original), original(IMAGES, return_tensors="pt")
    tensors = [v2.functional.pil_to_tensor(image).cuda() for image in IMAGES]
    assert_on_cuda(fused(IMAGES, device="cuda", return_tensors="pt"), theirs)
    assert_on_cuda(fused([*map(np.array, IMAGES)], device="cuda", return_tensors="pt"), theirs)
    assert_on_cuda(fused(tensors, return_tensors="pt"), theirs)


def test_frames_on_the_device_and_frames_that_go_there():
    original = transformers.Qwen2VLVideoProcessor(cap_pixels_per_frame=False)
    planes, fused = np.stack([noise(180, 200, "L", seed) for seed in range(4)]), armcl.fuse(original)
    rgb = armcl.preprocess(armcl.Frame("NV12", planes), layout="HWC", dtype="uint8")
    theirs, there = original(rgb, return_tensors="pt"), torch.from_numpy(planes).cuda()
    assert_on_cuda(fused(armcl.Frame("NV12", there), return_tensors="pt"), theirs)
    assert_on_cuda(
        fused([armcl.Frame("NV12", one) for one in planes], device="cuda", return_tensors="pt"), theirs
    )


def test_a_transform_of_a_batch():
    steps = v2.RandomResizedCrop(64), v2.RandomHorizontalFlip(1), v2.ToDtype(torch.float32, scale=True)
    original, x = v2.Compose([*steps, v2.Normalize(*IMAGENET)]), torch.randint(256, (5, 3, 90, 120)).byte()
    fused = armcl.fuse(original)
    torch.manual_seed(0)
    ours = fused(x.cuda())
    torch.manual_seed(0)
    assert ours.is_cuda
    assert_same(ours.cpu(), original(x))
