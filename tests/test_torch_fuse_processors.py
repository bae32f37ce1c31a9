"""`fuse` of transformers' processors, against the originals."""

import copy
import doctest
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pytest
from fusing import PHOTOGRAPH, assert_same, noise
from hypothesis import given, settings
from hypothesis import strategies as st

import armcl

torch, F = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2.functional")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
PT = {"return_tensors": "pt"}


def installed(suffix):
    """Each class that can be made with its default settings."""
    for name in dir(transformers):
        kind = getattr(transformers, name) if name.endswith(suffix) and not name.startswith("Base") else None
        if hasattr(kind, "process_image"):
            try:
                yield kind()
            except TypeError:  # It has no defaults.
                continue


def count_fused(suffix, calls, within=lambda result: 1e-5, **options):
    count = 0
    for original in installed(suffix):
        name = type(original).__name__
        try:
            fused, refusal = armcl.fuse(original), ""
        except ValueError as error:
            refusal = str(error)
        if refusal:
            assert name in refusal
            assert "would change" not in refusal
            continue
        compared = 0
        for images in calls:
            try:
                theirs = original(images, **options)
            except (ValueError, RuntimeError, IndexError, TypeError):  # Such as grey, for a model of colours.
                continue
            try:
                assert_same(fused(images, **options), theirs, within(theirs))
            except AssertionError as error:
                raise AssertionError(f"{name} differs on {images}") from error
            compared += 1
        count += compared > 0
    return count


@pytest.mark.filterwarnings("ignore", "error:.*ran unfused")
def test_most_image_processors_fuse_and_none_differs():
    calls = (
        [noise(61, 250)],
        [noise(333, 201, "RGBA"), noise(333, 201, seed=1)],
        [noise(50, 47, "L")],
        [noise(40, 70, "P"), PHOTOGRAPH],
    )
    assert count_fused("ImageProcessor", calls, **PT) >= 90


@pytest.mark.filterwarnings("ignore", "error:.*ran unfused")
def test_most_video_processors_fuse_and_none_differs():
    clip = [noise(70, 101, seed=seed) for seed in range(4)]
    calls = [clip], [np.stack(clip)]
    assert count_fused("VideoProcessor", calls, do_sample_frames=False, **PT) >= 25


@pytest.mark.parametrize("name", ["CLIP", "Detr", "Qwen2VL"])
def test_the_pillow_backend_is_within_two_levels(name):
    original = getattr(transformers, f"{name}ImageProcessorPil")()
    images = [
        PHOTOGRAPH,
        PHOTOGRAPH.convert("RGBA" if original.do_convert_rgb else "RGB").rotate(80, expand=True),
    ]
    assert_same(
        armcl.fuse(original)(images, **PT), original(images, **PT), 2.01 / 255 / min(original.image_std)
    )


@pytest.fixture(scope="module")
def clip():
    original = transformers.CLIPImageProcessor()
    return original, armcl.fuse(original)


@pytest.mark.parametrize(
    "name", ["ViT", "CLIP", "Siglip", "Detr", "Sam", "Qwen2VL", "LlavaNext", "Gemma3", "Idefics3"]
)
def test_nothing_of_the_common_processors_is_left_to_pytorch(name):
    text = repr(armcl.fuse(getattr(transformers, f"{name}ImageProcessor")())).splitlines()[-1]
    assert text.startswith("Fused by armcl: ")
    assert "resize" in text
    assert "normalize" in text
    assert "not fused" not in text


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"return_tensors": "np"},
        {"size": {"shortest_edge": 50}, "crop_size": 77, "resample": 2, **PT},
        {"resample": 0, "do_normalize": False, **PT},
        {"do_rescale": False, "do_normalize": False, "disable_grouping": False, **PT},
        {"do_center_crop": False, "do_pad": True, "image_mean": 0.5, "image_std": 2.0, **PT},
    ],
    ids=str,
)
def test_every_kind_of_input_with_any_options(clip, options):
    original, fused = clip
    array = np.array(noise(120, 90))
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    for images in (
        [noise(70, 100, mode) for mode in ("RGB", "L", "LA", "RGBA", "CMYK", "1")],
        [array, array[::2], array[..., 0], array.transpose(2, 0, 1), np.array(noise(30, 40, "RGBA"))],
        [tensor, tensor.contiguous(), tensor / 2],
        torch.stack([tensor, tensor.flip(-1)]),
    ):
        try:
            theirs = original(images, **options)
        except ValueError:
            with pytest.raises(ValueError, match="Unable to convert"):
                fused(images, **options)
        else:
            assert_same(fused(images, **options), theirs)


def test_frames_are_taken_as_images_in_rgb(clip):
    original, fused = clip
    nv12 = armcl.Frame("NV12", np.array(noise(180, 200, "L")))
    decoded = av.VideoFrame.from_image(PHOTOGRAPH).reformat(format="yuv420p")
    batch = armcl.Frame("BGR", np.stack([noise(50, 60, seed=seed) for seed in range(2)]))
    for frames in ([nv12, nv12[11:100, 5:], decoded], decoded, batch):
        each = frames if isinstance(frames, list) else [frames]
        rgb = [image for one in each for image in armcl.preprocess(one, layout="NHWC", dtype="uint8")]
        assert_same(fused(frames, **PT), original(rgb, **PT))


@pytest.mark.parametrize("options", [{}, {"input_data_format": "channels_last"}], ids=str)
def test_a_video_may_be_decoded_frames(options):
    original = transformers.Qwen2VLVideoProcessor(cap_pixels_per_frame=False)
    frames = [av.VideoFrame.from_image(noise(90, 160, seed=i)).reformat(format="yuv420p") for i in range(7)]
    rgb, fused = armcl.preprocess(frames, layout="HWC", dtype="uint8"), armcl.fuse(original)
    assert_same(fused(frames, **options, **PT), original(rgb, **options, **PT))
    sampled = {"do_sample_frames": True, "num_frames": 4, **options, **PT}
    assert_same(fused([frames, frames[1:]], **sampled), original([rgb, rgb[1:]], **sampled))


def test_annotations_and_masks_come_out_as_they_did():
    detr, segformer = transformers.DetrImageProcessor(size=100), transformers.SegformerImageProcessor(size=64)
    notes = {"image_id": 1, "annotations": [{"bbox": [5, 9, 80, 70], "category_id": 3, "area": 5600}]}
    assert_same(armcl.fuse(detr)(PHOTOGRAPH, notes, **PT), detr(PHOTOGRAPH, notes, **PT))
    labels = noise(*PHOTOGRAPH.size[::-1], "L")
    assert_same(armcl.fuse(segformer)(PHOTOGRAPH, labels, **PT), segformer(PHOTOGRAPH, labels, **PT))


def test_bad_input_gets_the_originals_error(clip):
    for call in (
        lambda p: p(3),
        lambda p: p(PHOTOGRAPH, image_std=(1, 0, 1)),
        lambda p: p(PHOTOGRAPH, size="big"),
    ):
        errors = []
        for processor in clip:
            try:
                errors.append(repr(call(processor)["pixel_values"][0].isfinite().all()))
            except Exception as error:
                errors.append(repr(error))
        assert errors[0] == errors[1] != "tensor(True)"


def test_it_is_saved_copied_and_changed_as_the_original_is(clip, tmp_path):
    original, fused = clip
    assert isinstance(fused, type(original))
    files = [one.save_pretrained(tmp_path / str(i))[0] for i, one in enumerate(clip)]
    assert len({(tmp_path / file).read_bytes() for file in files}) == 1
    for other in (
        copy.copy(fused),
        copy.deepcopy(fused),
        pickle.loads(pickle.dumps(fused)),
        armcl.fuse(fused),
    ):
        assert repr(other) == repr(fused)
        other.crop_size = {"height": 50, "width": 60}
        assert_same(other(PHOTOGRAPH, **PT), original(PHOTOGRAPH, crop_size=other.crop_size, **PT))
    other.size.shortest_edge = 9
    assert (fused.crop_size, fused.size.shortest_edge) == (original.crop_size, 224)
    assert type(fused.process_image(PHOTOGRAPH)) is torch.Tensor


def test_a_pickle_names_only_the_public_function(clip):
    assert b"armcl._" not in pickle.dumps(clip[1])


def test_threads_share_one(clip):
    original, fused = clip
    images = [noise(100 + 7 * i, 300 - 5 * i, seed=i) for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        assert_same([*pool.map(fused, images)], [*map(original, images)])


def test_fusing_leaves_the_generators_as_they_were():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    armcl.fuse(transformers.FlavaImageProcessor(return_image_mask=True))
    assert states() == before


def test_a_processor_that_would_change_is_refused(monkeypatch):
    """As if a new release read images otherwise."""
    base = transformers.image_processing_backends.TorchvisionBackend
    own = base.process_image
    monkeypatch.setattr(base, "process_image", lambda *args, **kwargs: own(*args, **kwargs).roll(1, -1))
    with pytest.raises(ValueError, match=r"ViTImageProcessor would change: 'pixel_values' differs .* resize"):
        armcl.fuse(transformers.ViTImageProcessor())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (transformers.VitPoseImageProcessor, "VitPoseImageProcessor cannot be checked.*preprocess.*boxes"),
        (transformers.WhisperFeatureExtractor, "WhisperFeatureExtractor has neither"),
        (
            lambda: transformers.ViTImageProcessor(resample=0, do_rescale=False, do_normalize=False),
            "no step of ViTImageProcessor.*resize",
        ),
        (lambda: transformers.ViTImageProcessor, "the class ViTImageProcessor"),
        (lambda: print, "cannot fuse a builtin_function"),
    ],
)
def test_refusals_name_the_class_and_the_step(make, message):
    with pytest.raises(ValueError, match=message):
        armcl.fuse(make())


def paste(x):
    canvas = torch.zeros(3, 2, *x.shape[:-2], 150, 160, dtype=x.dtype)
    canvas[1, 0, ..., 2 : 2 + min(x.shape[-2], 90), : min(x.shape[-1], 90)] = x[..., :90, :90]
    canvas[2, 1, ..., :9, 3:] = 1
    return canvas[1:].flatten(0, 1)[::3].flatten(0, -4)


def change_a_view(x):
    x = x.clone()
    x[..., :3, :].zero_()
    return x


OPERATIONS = [
    lambda x: F.resize(x, [37, 52]),
    lambda x: F.resize(x, 45, F.InterpolationMode.BICUBIC, max_size=70),
    lambda x: F.center_crop(x, [30, 61]),
    lambda x: F.crop(x, -3, 5, 33, 40),
    lambda x: F.pad(x, [1, 2, 3, 4], 9),
    lambda x: F.pad(x, [0, 2, 5, 0], [7, 8, 9]),
    lambda x: F.pad(x, 2, padding_mode="edge"),
    F.horizontal_flip,
    lambda x: x / 255,
    lambda x: F.normalize(x.float() / 255, (0.1, 0.5, 0.9), (1, 2, 0.5)),
    lambda x: x.float().div_(300).sub_(torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1)),
    lambda x: x[..., 2:, :-3],
    lambda x: x[..., ::2, 1::3],
    lambda x: x.transpose(-1, -2),
    lambda x: x.movedim(-3, -1).contiguous().movedim(-1, -3),
    lambda x: torch.cat([x, x.flip(-1)])[[1, 0]],
    lambda x: torch.cat([x[:, 2:], x[:, :2]], dim=1),
    lambda x: torch.stack([*x, x[0].clone()]),
    lambda x: x.reshape(len(x), -1).view(x.shape).repeat(1, 1, 2, 1),
    lambda x: x.flatten(0, 1).unsqueeze(1).expand(-1, 3, -1, -1)[:3],
    lambda x: torch.nn.functional.pad(x, (0, 0, 0, 0, 0, 0, 0, 1), value=1),
    paste,
    change_a_view,
]


class Scripted(transformers.image_processing_backends.TorchvisionBackend):
    """A user's own processor, which may do anything to its tensors."""

    def _preprocess(self, images, **options):
        results = []
        for image in images:
            x = image[None]
            for number in getattr(self, "script", [0]):
                x = OPERATIONS[number](x)
                x = x if min(x.shape[-2:]) > 7 else F.pad(x, 8)
            results.append(x)
        return transformers.BatchFeature({"each": results, "first": images[0]})


@pytest.fixture(scope="module")
def scripted():
    return armcl.fuse(Scripted())


@settings(max_examples=2 * settings().max_examples)
@given(st.lists(st.integers(0, len(OPERATIONS) - 1), min_size=1, max_size=6))
def test_any_operations_give_what_they_do_on_real_tensors(scripted, script):
    original, images = Scripted(), [noise(50, 64), np.array(noise(41, 33))]
    original.script = scripted.script = script
    assert_same(scripted(images), original(images))


def test_an_auto_processor_holds_it_or_is_fused_whole():
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokenizer.add_tokens(["<|image_pad|>", "<|video_pad|>"], special_tokens=True)
    parts = (
        transformers.Qwen2VLImageProcessor(),
        transformers.Qwen2VLVideoProcessor(cap_pixels_per_frame=False),
    )
    original = transformers.Qwen2VLProcessor(parts[0], tokenizer, parts[1])
    holder = transformers.Qwen2VLProcessor(armcl.fuse(parts[0]), tokenizer, armcl.fuse(parts[1]))
    whole, clip = armcl.fuse(original), [noise(60, 90, seed=seed) for seed in range(4)]
    call = {"text": "<|image_pad|> and <|video_pad|>", **PT}
    theirs = original(images=PHOTOGRAPH, videos=[clip], **call)
    assert_same(holder(images=armcl.Frame.of(PHOTOGRAPH), videos=[clip], **call), theirs)
    for one in (whole, pickle.loads(pickle.dumps(whole))):
        assert_same(one(images=PHOTOGRAPH, videos=[[*map(av.VideoFrame.from_image, clip)]], **call), theirs)
    assert whole.to_json_string() == holder.to_json_string() == original.to_json_string()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("task", "model", "within"),
    [
        ("image-classification", "google/vit-base-patch16-224", 1e-4),
        ("object-detection", "facebook/detr-resnet-50", 1e-4),
        ("image-classification", "timm/resnet18.a1_in1k", 0.01),
    ],
)
def test_a_pipeline_sees_the_same_in_the_photograph(task, model, within):
    pipeline = transformers.pipeline(task, model, device="cpu")
    theirs = pipeline(PHOTOGRAPH)
    pipeline.image_processor = armcl.fuse(pipeline.image_processor)
    ours = pipeline(PHOTOGRAPH)
    assert "cat" in " ".join(found["label"] for found in ours)
    assert ours[:2] == [{**found, "score": pytest.approx(found["score"], abs=within)} for found in theirs[:2]]
    assert {found["label"] for found in ours} == {found["label"] for found in theirs}


def test_importing_armcl_imports_none_of_them():
    code = "import sys, armcl; print({'torch', 'transformers', 'timm', 'PIL'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.filterwarnings("ignore")
def test_the_examples_of_the_readme_and_the_manual():
    root = Path(__file__).parent.parent
    assert doctest.testfile(str(root / "docs" / "processors.md"), False, encoding="utf-8").failed == 0
    names = {"armcl": armcl, "transformers": transformers, "photographs": [PHOTOGRAPH] * 2}
    exec((root / "README.md").read_text(encoding="utf-8").split("```python")[1].split("```")[0], names)
    assert names["inputs"].pixel_values.shape == (2, 3, 224, 224)


def test_a_subclass_keeps_its_own_way_to_rgb():
    class Upright(transformers.CLIPImageProcessorPil):
        def convert_to_rgb(self, image, **options):
            return super().convert_to_rgb(image.rotate(180) if image.height > 200 else image, **options)

    assert_same(armcl.fuse(Upright())(PHOTOGRAPH, **PT), Upright()(PHOTOGRAPH, **PT), 0.031)


def test_no_stand_in_leaves_a_call_and_one_that_fails_on_them_warns():
    class Odd(transformers.ViTImageProcessor):
        def _preprocess(self, images, **options):
            if images[0].shape[-1] == 7 and type(images[0]) is not torch.Tensor:
                raise TypeError("no plain tensor")
            return super()._preprocess(images, **options), len(images)

    fused = armcl.fuse(Odd())
    assert_same(fused(PHOTOGRAPH), Odd()(PHOTOGRAPH))
    with pytest.warns(UserWarning, match="Odd ran unfused.*no plain tensor"):
        assert_same(fused(noise(9, 7)), Odd()(noise(9, 7)))
