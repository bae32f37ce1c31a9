"""Write the table of docs/processors.md, by timing each processor: `python -m tools.processors`."""

import re
import warnings
from pathlib import Path

import transformers
from tqdm import tqdm

import armcl
from asv_benchmarks.fusing import calls
from asv_benchmarks.random_jobs import use_threads
from asv_benchmarks.tracks import lead

PAGE = Path(__file__).parent.parent / "docs" / "processors.md"
HEAD = "| Processor | Fuses | Gain | Left to PyTorch, or why not |\n|---|---|---|---|\n"
REASONS = {
    "cannot be checked": "needs more than images",
    "has neither": "has no backend",
    "can take no step": "has no step that armcl takes",
}


def row(name, original):
    try:
        fused = armcl.fuse(original)
    except ValueError as error:
        return name, "no", "", next(reason for words, reason in REASONS.items() if words in str(error))
    images, options = [image.resize((1280, 960)) for image in calls()[2]], {"return_tensors": "pt"}
    if name.endswith("VideoProcessor"):
        images, options = [images * 2], {"do_sample_frames": False, **options}
    gain = lead(lambda: fused(images, **options), lambda: original(images, **options), turns=2)
    return name, "yes", f"{gain:.1f}", "".join(re.findall(r"\(not fused: (.*)\)", repr(fused)))


def main():
    use_threads(2)
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    rows = []
    for name in tqdm(
        [name for name in dir(transformers) if re.fullmatch(r"(?!Base)\w+(Image|Video)Processor", name)]
    ):
        kind = getattr(transformers, name)
        if (
            issubclass(kind, transformers.BaseImageProcessor)
            and kind.__name__ == name != "TimmWrapperImageProcessor"
        ):
            rows.append(row(name, kind()))
    text, table = PAGE.read_text(encoding="utf-8"), "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
    counts = [
        f"{sum(cells[1] == 'yes' for cells in own)} of {len(own)} {kind.lower()} processors"
        for kind in ("Image", "Video")
        if (own := [cells for cells in rows if cells[0].endswith(f"{kind}Processor")])
    ]
    line = f"With their default settings in transformers {transformers.__version__}, "
    line += f"{' and '.join(counts)} fuse."
    PAGE.write_text(text[: text.index("With their default")] + f"{line}\n\n{HEAD}{table}", encoding="utf-8")


if __name__ == "__main__":
    main()
