"""GPT-2 to Q4_K_M by the manual's recipe and by llama-quantize, with the times and the perplexities.

    python -m tools.whole_model LLAMA_CPP_BIN_FOLDER TEXT_FILE WORK_FOLDER

conda-forge has llama.cpp. llama-quantize's file gives the type of each tensor.
"""

import doctest
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import armcl

MODEL, LAYERS, CHUNKS = "openai-community/gpt2", 12, 60


def write_floats(path):
    def text(name):
        return Path(hf_hub_download(MODEL, name)).read_text(encoding="utf-8")

    writer, vocabulary = gguf.GGUFWriter(path, "gpt2"), json.loads(text("vocab.json"))
    sizes = {"block_count": LAYERS, "context_length": 1024, "embedding_length": 768, "head_count": 12}
    tokens = {
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "gpt-2",
        "bos_token_id": 50256,
        "eos_token_id": 50256,
    }
    tokens |= {
        "token_list": sorted(vocabulary, key=vocabulary.get),
        "token_merges": text("merges.txt").splitlines()[1:],
    }
    for key, value in {**sizes, **tokens, "feed_forward_length": 3072, "layer_norm_eps": 1e-5}.items():
        getattr(writer, f"add_{key}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, LAYERS)
    for name, array in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        if not name.endswith(".attn.bias"):
            is_matrix = array.ndim == 2 and name != "wpe.weight"
            axes = (0, 1) if name == "wte.weight" else (1, 0)
            data = armcl.gguf.quantize(array, "F16", axes=axes) if is_matrix else array
            writer.add_tensor(names.get_name(f"transformer.{name}", (".weight", ".bias")), data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def recipe():
    """The functions that the manual defines."""
    page, names = Path(__file__).parent.parent / "docs" / "gguf.md", {"armcl": armcl, "gguf": gguf}
    for example in doctest.DocTestParser().get_examples(page.read_text(encoding="utf-8")):
        if example.source.startswith("def "):
            exec(example.source, names)
    return names


def timed(function):
    """The second time, when files and kernels are in their caches."""
    function()
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def main(programs, text, folder):
    def run(program, *arguments):
        command = [programs / program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", errors="replace")
        return done.stdout + done.stderr

    def types_of(path):
        return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}

    floats, theirs, ours, by_recipe = (
        folder / f"{name}.gguf" for name in ("floats", "theirs", "ours", "recipe")
    )
    write_floats(floats)
    quantize_file, threads = recipe()["quantize_file"], armcl.get_num_threads()
    seconds = {theirs: timed(lambda: run("llama-quantize", floats, theirs, "Q4_K_M", threads))}
    types = {name: kind for name, kind in types_of(theirs).items() if kind not in ("F32", "F16")}
    seconds[ours] = timed(lambda: quantize_file(floats, ours, lambda name, *_: types.get(name)))
    quantize_file(floats, by_recipe)
    print("The recipe's own types differ in:", dict(types_of(by_recipe).items() - types_of(theirs).items()))
    logits, how = folder / "logits", ("-f", text, "-t", threads, "--chunks", CHUNKS, "-c", 512)
    report = run("llama-perplexity", "-m", floats, *how, "--kl-divergence-base", logits)
    print("floats", *re.findall(r"Final estimate: (.*)", report))
    for path in (theirs, ours):
        report = run("llama-perplexity", "-m", path, *how, "--kl-divergence-base", logits, "--kl-divergence")
        figures = re.findall(r"Mean +(PPL\(Q\)|PPL\(Q\)/PPL\(base\)|KLD) *: *(.*)", report)
        print(
            path.stem,
            f"{seconds[path]:.2f} s",
            *[f"{name} {value.strip()}" for name, value in figures],
            sep="; ",
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
