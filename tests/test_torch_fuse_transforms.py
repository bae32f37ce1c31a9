"""`fuse` of torchvision's and timm's transforms, against the originals."""

import copy
import pickle
import random

import av
import numpy as np
import pytest
from fusing import IMAGENET, PHOTOGRAPH, assert_same, noise
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import armcl

torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
v2, timm = pytest.importorskip("torchvision.transforms.v2"), pytest.importorskip("timm")
v1, models, tv_tensors = torchvision.transforms, torchvision.models, torchvision.tv_tensors
TWO_LEVELS = 2.01 / 255 / min(IMAGENET[1])


def to_floats():
    return [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(*IMAGENET)]


def training():
    return v2.Compose([v2.RandomResizedCrop(48), v2.RandomHorizontalFlip(), *to_floats()])


def seeded(transform, *inputs, seed=0):
    """With the next draws, which show whether it drew as much."""
    random.seed(seed)
    torch.manual_seed(seed)
    return transform(*inputs), random.random(), torch.rand(1).item()


def tensor_of(image):
    return v2.functional.pil_to_tensor(image)


ON_PILLOW = {
    "v1": lambda: v1.Compose([v1.Resize(99), v1.CenterCrop(80), v1.ToTensor(), v1.Normalize(*IMAGENET)]),
    "v1 training": lambda: v1.Compose(
        [
            v1.RandomResizedCrop(64),
            v1.RandomHorizontalFlip(),
            v1.PILToTensor(),
            v1.ConvertImageDtype(torch.float),
        ]
    ),
    "v1 padded": lambda: v1.Compose(
        [v1.RandomCrop(400, 9, True, (1, 2, 3)), v1.Resize((50, 70)), v1.ToTensor()]
    ),
    "v1 floats": lambda: v1.Compose([v1.ToTensor(), v1.Resize(77), v1.Normalize(*IMAGENET, inplace=True)]),
    "v2 training": training,
    "nested": lambda: v2.Compose([torch.nn.Sequential(v2.RandomResize(60, 90)), armcl.fuse(training())]),
    "classes": models.ResNet50_Weights.DEFAULT.transforms,
    "segments": models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms,
    "objects": models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT.transforms,
    **{
        f"timm {options}": lambda options=options: timm.data.create_transform(96, **options)
        for options in (
            {"interpolation": "bicubic"},
            {"crop_mode": "border", "crop_border_pixels": 5},
            {"crop_mode": "squash", "interpolation": "nearest"},
            {
                "is_training": True,
                "color_jitter": None,
                "interpolation": "random",
                "vflip": 0.5,
                "re_prob": 0.5,
            },
            {"is_training": True, "color_jitter": None, "train_crop_mode": "rkrr"},
        )
    },
}


@pytest.mark.parametrize("name", ON_PILLOW)
def test_photographs_are_within_two_levels_with_the_same_draws(name):
    original = ON_PILLOW[name]()
    fused = armcl.fuse(original)
    assert isinstance(fused, type(original))
    for seed, image in enumerate(
        [PHOTOGRAPH, PHOTOGRAPH.rotate(90, expand=True), PHOTOGRAPH.resize((61, 47))] * 2
    ):
        assert_same(seeded(fused, image, seed=seed), seeded(original, image, seed=seed), TWO_LEVELS)


STEPS = [
    v2.Resize(40),
    v2.Resize((33, 57), "bicubic"),
    v2.Resize(None, max_size=50, antialias=False),
    v2.Resize(45, "nearest"),
    v2.CenterCrop((31, 70)),
    v2.RandomCrop(30, padding=3, pad_if_needed=True, fill=(9, 8, 7)),
    v2.RandomResizedCrop(36, interpolation="bicubic"),
    v2.RandomHorizontalFlip(0.7),
    v2.Pad(2, padding_mode="reflect"),
    v2.Pad((1, 2), fill={tv_tensors.Image: 200, "others": 3}),
    v2.RandomVerticalFlip(),
    v2.ToImage(),
    v2.ToPureTensor(),
    v2.ToDtype(torch.float32, scale=True),
    v1.Resize(38),
    v1.RandomHorizontalFlip(),
    v1.CenterCrop(29),
]


@pytest.fixture(scope="module")
def chain():
    return armcl.fuse(training())


@settings(max_examples=2 * settings().max_examples)
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=5), st.booleans(), st.integers(0, 3))
def test_any_steps_on_tensors_give_equal_levels(chain, steps, normalizes, form):
    x = tensor_of(noise(50, 67))
    x = [x, x.contiguous(), tv_tensors.Image(x), tv_tensors.Video(torch.stack([x, x.flip(1)]))][form]
    chain.transforms = steps + to_floats()[1:] * normalizes
    assert_same(seeded(chain, x), seeded(v2.Compose(chain.transforms), x))


@pytest.mark.parametrize("mode", ["L", "RGBA", "P", "1", "I;16", "F", "CMYK"])
def test_any_mode_gives_what_it_did(mode):
    image = PHOTOGRAPH.convert("L" if mode == "I;16" else "RGB").convert(mode)
    for last in ([], [v1.PILToTensor()]):
        original = v1.Compose([v1.Resize(50), v1.CenterCrop(60), v1.RandomHorizontalFlip(1), *last])
        assert_same(armcl.fuse(original)(image), original(image), 2 * (mode == "L"))


def test_arrays_clips_and_tensors_with_gradients():
    original = v2.Compose([v2.ToImage(), v2.Resize(40), *to_floats()[1:]])
    assert_same(armcl.fuse(original)(np.array(PHOTOGRAPH)), original(np.array(PHOTOGRAPH)))
    preset, clip = models.video.R3D_18_Weights.DEFAULT.transforms(), torch.stack([tensor_of(PHOTOGRAPH)] * 3)
    assert_same(armcl.fuse(preset)(clip), preset(clip))
    x = torch.rand(3, 50, 60, requires_grad=True)
    armcl.fuse(v2.Compose([v2.CenterCrop(10), v2.Normalize([0], [0.5])]))(x).sum().backward()
    assert x.grad.sum() == 600


def test_other_steps_stay_between_the_runs_and_get_real_images():
    seen = []

    def spy(x):
        seen.append(type(x).__name__)
        return x

    original = v1.Compose(
        [v1.CenterCrop(90), spy, v1.ColorJitter(0.4), v1.ToTensor(), v1.Normalize(*IMAGENET), spy]
    )
    fused = armcl.fuse(original)
    assert not seen
    ours = seeded(fused, PHOTOGRAPH)
    assert seen == ["Image", "Tensor"]
    assert_same(ours, seeded(original, PHOTOGRAPH))
    line = "Fused by armcl: CenterCrop; ToTensor + Normalize (not fused: spy, ColorJitter)"
    assert repr(fused) == f"{original!r}\n{line}"


def test_annotations_go_to_the_original():
    original = training()
    boxes = tv_tensors.BoundingBoxes([[9, 9, 200, 250]], format="XYXY", canvas_size=PHOTOGRAPH.size[::-1])
    fused, frame = armcl.fuse(original), armcl.Frame.of(PHOTOGRAPH)
    assert_same(seeded(fused, PHOTOGRAPH, boxes, 3), seeded(original, PHOTOGRAPH, boxes, 3), 0)
    assert_same(seeded(fused, frame, boxes), seeded(original, PHOTOGRAPH, boxes), 0)
    sample = {"image": PHOTOGRAPH, "boxes": boxes}
    assert_same(seeded(fused, {**sample, "image": frame}), seeded(original, sample), 0)


def test_a_frame_stands_for_the_kind_of_image_that_the_original_takes():
    frame = av.VideoFrame.from_image(PHOTOGRAPH).reformat(format="nv12", width=450)
    rgb = torch.from_numpy(armcl.preprocess(frame, dtype="uint8"))
    for_tensors = v2.Compose([v2.Resize(70), *to_floats()[1:]])
    assert_same(armcl.fuse(for_tensors)(frame), for_tensors(rgb))
    own = v1.Compose([v1.CenterCrop(70), lambda image: v1.functional.to_tensor(image), v1.Normalize(0, 2)])
    assert_same(armcl.fuse(own)(frame), own(v2.functional.to_pil_image(rgb)))
    for name in ("v1", "classes"):
        original = ON_PILLOW[name]()
        assert_same(armcl.fuse(original)(frame), original(v2.functional.to_pil_image(rgb)), TWO_LEVELS)


def test_normalizing_in_place_still_changes_the_callers_tensor():
    x = torch.ones(3, 8, 8)
    fused = armcl.fuse(
        v1.Compose([v1.CenterCrop(4), v1.Normalize(0.5, 0.25, inplace=True), v1.Normalize(0, 2)])
    )
    assert fused(x).eq(1).all()
    assert x.eq(2).sum() == 48


def test_copies_scripts_and_hooks():
    original, x = ON_PILLOW["classes"](), tensor_of(PHOTOGRAPH)
    fused, calls = armcl.fuse(original), []
    for other in (copy.deepcopy(fused), pickle.loads(pickle.dumps(fused))):
        assert repr(other) == repr(fused)
        assert_same(other(PHOTOGRAPH), fused(PHOTOGRAPH), 0)
    assert (fused.crop_size, fused.describe()) == (original.crop_size, original.describe())
    fused.register_forward_hook(lambda *_: calls.append(1))
    assert_same(fused(x), original(x))
    assert calls == [1]


class Photographs(torch.utils.data.Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 8

    def __getitem__(self, number):
        return self.transform(PHOTOGRAPH.rotate(10 * number))


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_loaders_workers_give_the_same_batches_from_the_same_seed(start):
    def batches(transform, start):
        options = {"num_workers": 1, "multiprocessing_context": start, "generator": torch.manual_seed(5)}
        return [*torch.utils.data.DataLoader(Photographs(transform), 4, **options)]

    assert_same(batches(armcl.fuse(training()), start), batches(training(), "fork"), TWO_LEVELS)


def test_a_step_that_would_change_is_named(monkeypatch):
    """As if a new release normalised otherwise."""
    monkeypatch.setattr(v2.Normalize, "transform", lambda self, x, params: x)
    with pytest.raises(ValueError, match="Compose would change at its step Normalize: the result differs by"):
        armcl.fuse(training())


@pytest.mark.parametrize(
    ("original", "message"),
    [
        (v2.Compose([v2.ColorJitter(0.1), v2.RandomErasing()]), r"Compose \(ColorJitter, RandomErasing\)"),
        (type("Mine", (v1.Resize,), {})(5), "Mine"),
        (
            v1.Compose([v1.ToTensor(), v1.Normalize([0] * 4, [1] * 4)]),
            "cannot be checked.*ToTensor . Normalize",
        ),
    ],
)
def test_refusals_name_the_steps(original, message):
    with pytest.raises(ValueError, match=message):
        armcl.fuse(original)


@pytest.mark.filterwarnings("ignore")
def test_tracers_and_transforms_see_the_originals_operations():
    original, (x, y) = v2.Normalize(*IMAGENET), torch.rand(2, 4, 3, 8, 8)
    fused = armcl.fuse(original)
    traced = torch.jit.trace(fused, x)
    assert "armcl" not in str(traced.graph)
    assert_same(traced(y), original(y))
    assert_same(torch.vmap(fused)(x), original(x))
    assert_same(torch.func.jvp(fused, (x,), (y,)), torch.func.jvp(original, (x,), (y,)))
    assert_same(torch.compile(fused, backend="eager")(y), original(y))
    assert_same(torch.jit.script(armcl.fuse(v1.Normalize(*IMAGENET)))(y), original(y))


def test_a_subclass_of_compose_that_opens_files_and_draws_on_its_images(tmp_path):
    def marked(image):
        image.load()[0, 0] = 7
        return image

    original = type("Mine", (v1.Compose,), {})([Image.open, v1.Resize((50, 60)), marked, v1.PILToTensor()])
    for image in (PHOTOGRAPH.convert("L"), noise(900, 3, "L")):
        image.save(tmp_path / "grey.png")
        assert_same(armcl.fuse(original)(tmp_path / "grey.png"), original(tmp_path / "grey.png"), 2)


def test_a_slice_of_a_fused_sequential_is_a_plain_one():
    assert type(armcl.fuse(torch.nn.Sequential(v2.Resize(9), v2.CenterCrop(5)))[:1]) is torch.nn.Sequential
