"""A toy language pair, small models, and ways to call the real commands."""

import os
import random
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import torch
from fairseq.data import Dictionary
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY
from torch.nn.utils.rnn import pad_sequence

import laddernmt_fairseq.checkpoints.runs
import laddernmt_fairseq.tasks.bidirectional_kd  # noqa: F401  (registers the plugin)
from laddernmt_fairseq.subwords.symbols import EOS, FIRST_WORD, PAD

PYTHON = sys.executable  # `conftest` then puts a quicker stand-in there.
SYSTEMS = ["ladder_fullynat", "ladder_lanmt", "vnmt_nat_fullynat", "vnmt_nat_lanmt"]
SMALL = dict(embed_dim=32, ffn_dim=64, attention_heads=2, attention_head_dim=16, encoder_layers=1, decoder_layers=1)
SMALL_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in (SMALL | {"dropout": 0}).items()]
TOY_FLAGS = ["--max-tokens=192", "--warmup-updates=20", "--lr=1e-2", *SMALL_FLAGS]
TOY_FLAGS += ["--cpu", "--distributed-world-size=2"]
TOY_TRAINING = ["--arch=ladder_fullynat_tiny", *TOY_FLAGS]
# It validates only once. At this size bf16 is slower than fp32; `trained_run` takes it where the processor has it.
UNTIL_LEARNED = ["--distributed-world-size=1", "--max-update=400", "--save-interval-updates=400", "--precision=fp32"]

NUMBERS = dict(one="eins", two="zwei", three="drei", four="vier", five="fünf", six="sechs", seven="sieben", nine="neun")


def write_toy_corpus(folder):
    """Number words. The German side swaps the first two, and ends in a word of its own."""
    rng = random.Random(0)
    sentences = list(dict.fromkeys(tuple(rng.sample(list(NUMBERS), rng.randint(3, 6))) for _ in range(4000)))
    rng.shuffle(sentences)
    for split, part in ("valid", sentences[:40]), ("test", sentences[40:100]), ("train", sentences[100:]):
        write_lines(folder / f"{split}.en", [" ".join(words) for words in part])
        write_lines(
            folder / f"{split}.de", [" ".join([*map(NUMBERS.get, [b, a, *rest]), "ja"]) for a, b, *rest in part]
        )


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def lines_of(path):
    return path.read_text(encoding="utf-8").splitlines()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def share_equal(hypotheses, references):
    return sum(a == b for a, b in zip(hypotheses, references, strict=True)) / len(references)


def run(tool, *args, stdin="", check=True, cold=False):
    """Run an installed command outside the checkout, with no variable that would help it along.

    Unless it is to start `cold`, it finds torch and fairseq imported.
    """
    env = {name: value for name, value in os.environ.items() if not name.startswith(("TORCH_", "PYTHONPATH"))}
    command = [str(Path(PYTHON if cold else sys.executable).parent / tool), *map(str, args)]
    done = subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", env=env, cwd=sys.prefix, timeout=600
    )
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def plugin(tool, data, *args, task="dual_translation", **kwargs):
    return run(
        tool, data, "--user-dir", "laddernmt_fairseq", "--task", task, "--cpu", "--num-workers=0", *args, **kwargs
    )


def tagged(output, tag):
    """The last field of fairseq's `<tag>-<n>` lines, as a list for each sentence."""
    found = {}
    for line in output.splitlines():
        if line.startswith(f"{tag}-"):
            label, *fields = line.split("\t")
            found.setdefault(int(label[2:].split("_")[0]), []).append(fields[-1])
    return [found[number] for number in sorted(found)]


def best(output):
    return [hypotheses[0] for hypotheses in tagged(output, "D")]


def dictionary(size, prefix="w"):
    words = Dictionary()
    for number in range(size - FIRST_WORD):
        words.add_symbol(f"{prefix}{number}")
    return words


def build(arch, dictionaries, **options):
    args = Namespace(**options)
    ARCH_CONFIG_REGISTRY[arch](args)
    return ARCH_MODEL_REGISTRY[arch].build_model(args, Namespace(dictionaries=dictionaries))


def small_model(arch, words=30, **options):
    """Random weights, made large enough that every part of the model sways its output."""
    torch.manual_seed(0)
    model = build(arch, dict.fromkeys(["en", "de"], dictionary(words)), **(SMALL | options)).eval()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.endswith("offset.bias"):
                parameter[50:56] = 20  # Keep the predicted lengths sensible.
            elif name.endswith(("bias", "taps")):
                parameter.normal_(std=0.1)
            elif parameter.numel() and name.endswith(("query.weight", "project.weight")):
                torch.nn.init.xavier_uniform_(parameter, gain=6)
            elif name.endswith(("attention.output.weight", "out_proj.weight", "feed_forward.3.weight")):
                torch.nn.init.xavier_uniform_(parameter, gain=1.5)
    return model


def random_batch(lengths, seed=0):
    rng = random.Random(seed)
    rows = [torch.tensor([*(rng.randrange(FIRST_WORD, 30) for _ in range(length)), EOS]) for length in lengths]
    return pad_sequence(rows, batch_first=True, padding_value=PAD)
