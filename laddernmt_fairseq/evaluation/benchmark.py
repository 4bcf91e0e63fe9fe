"""Latency at base size. The weights are random, since time does not depend on their values."""

import random
import statistics
import tempfile
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models.transformer import TransformerModel
from fairseq.sequence_generator import SequenceGenerator
from tqdm import tqdm

from .. import folders, machine
from ..corpus.synthetic import random_pair
from ..errors import require
from ..models.config import NatConfig
from ..models.nat import LadderFullyNat
from ..presets import PRESETS
from ..runtime.export import write_model
from ..runtime.translator import Translator
from ..text.codec import CODES_FILE, Codec, learn_codes
from ..text.lines import read_parallel
from ..text.symbols import FIRST_WORD
from ..text.tokenizer import tokenize
from ..text.vocabulary import Vocabulary, dictionary_file

VOCABULARY_SIZE = 32_768
LANGS = ["src", "tgt"]
# On a test set of 3,000 news pairs, this cuts about as finely as 32K merges learned on a training corpus.
MERGES = 10_000
# The baseline's positions end at 1,024, and ours would split a line of over 200 subwords.
MAX_WORDS = 100

# Translates a sentence; its reference may set the output's length.
System = Callable[[str, str], str]


@dataclass(frozen=True)
class Text:
    name: str
    pairs: list[tuple[str, str]]


def read_text(source: Path | None, reference: Path | None, encoding: str) -> Text:
    """Without a reference, the source's own length stands in for the output's."""
    if source is None:
        require(reference is None, "--ref needs --input")
        rng = random.Random(1)
        doubles = [(random_pair(rng), random_pair(rng)) for _ in range(1000)]
        return Text("synthetic text", [(f"{a[0]} {b[0]}", f"{a[1]} {b[1]}") for a, b in doubles])
    rows = read_parallel([source, reference] if reference else [source], encoding)
    pairs = [(row[0], row[-1]) for row in rows if all(0 < len(tokenize(line)) <= MAX_WORDS for line in row)]
    require(pairs, f"{source} has no line of 1 to {MAX_WORDS} words")
    return Text(source.name, pairs)


def benchmark(text: Text, sentences: int, repeats: int, threads: int) -> dict[str, Any]:
    torch.manual_seed(1)
    torch.set_num_threads(threads)
    sample = random.Random(1).sample(text.pairs, min(sentences, len(text.pairs)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_text_files(text, folder)
        codec = Codec.load(folder, LANGS[0])
        systems = {
            "fairseq Transformer, beam 5, fp32": _stock_transformer(folder),
            "ladder_fullynat, exported, int8": _exported_ladder(folder, threads),
        }
        times = _time(systems, sample, repeats)
    baseline = statistics.median(next(iter(times.values())))
    return {
        "text": text.name,
        "sentences": len(sample),
        "mean_subwords": statistics.mean(len(codec.subwords(source)) for source, _ in sample),
        "repeats": repeats,
        "threads": threads,
        "processor": machine.processor_name(),
        "weights": "random",
        "systems": [
            {
                "name": name,
                "median_ms": statistics.median(ms),
                "min_ms": min(ms),
                "max_ms": max(ms),
                "speed_up": baseline / statistics.median(ms),
            }
            for name, ms in times.items()
        ],
    }


def _time(systems: dict[str, System], sample: list[tuple[str, str]], repeats: int) -> dict[str, list[float]]:
    """Each repeat's mean milliseconds for a sentence. The systems take turns, so they share the machine's moods."""
    times: dict[str, list[float]] = {name: [] for name in systems}
    for _ in tqdm(range(repeats), "timing", leave=False, disable=None):
        for name, translate in systems.items():
            translate(*sample[0])  # Warm up.
            start = time.perf_counter()
            for pair in sample:
                translate(*pair)
            times[name].append(1000 * (time.perf_counter() - start) / len(sample))
    return times


def _write_text_files(text: Text, folder: Path) -> None:
    """BPE from the text itself, and a dictionary that unused words bring to full size."""
    lines = [line for pair in text.pairs for line in pair]
    codes = learn_codes(Counter(token for line in lines for token in tokenize(line)), MERGES)
    (folder / CODES_FILE).write_text(codes, encoding="utf-8")
    codec = Codec(codes)
    words = sorted({subword for line in lines for subword in codec.subwords(line)})
    words += [f"unused_{number}" for number in range(VOCABULARY_SIZE)]
    entries = "".join(f"{word} 1\n" for word in words[: VOCABULARY_SIZE - FIRST_WORD])
    for lang in LANGS:
        (folder / dictionary_file(lang)).write_text(entries, encoding="utf-8")


def _exported_ladder(folder: Path, threads: int) -> System:
    dictionary = Dictionary.load(str(folder / dictionary_file(LANGS[0])))
    model = LadderFullyNat(NatConfig(**PRESETS["ladder_fullynat"].options), dict.fromkeys(LANGS, dictionary))
    write_model(model, folder, folder / "model", folders.describe(folder, "run", LANGS, tokenizer="joiner"))
    translator = Translator.load(folder / "model", threads=threads)
    return lambda source, reference: translator.translate([source], LANGS[0])[0]


def _stock_transformer(folder: Path) -> System:
    dictionary = Dictionary.load(str(folder / dictionary_file(LANGS[0])))
    task = Namespace(source_dictionary=dictionary, target_dictionary=dictionary)
    model = TransformerModel.build_model(Namespace(share_all_embeddings=True), task).eval()
    model.prepare_for_inference_(Namespace(generation=Namespace(beam=5, no_beamable_mm=False, print_alignment=None)))
    generator = SequenceGenerator([model], dictionary, beam_size=5, max_len_a=0)
    codec, vocabulary = Codec.load(folder, LANGS[0]), Vocabulary.load(folder, LANGS[0])

    def translate(source: str, reference: str) -> str:
        # A random model would stop at once or never, so hold it to the reference's length.
        generator.min_len = generator.max_len_b = len(codec.subwords(reference))
        tokens = torch.tensor([vocabulary.to_ids(codec.subwords(source))])
        batch = {"net_input": {"src_tokens": tokens, "src_lengths": torch.tensor([tokens.size(1)])}}
        return codec.decode(vocabulary.to_text(generator.generate([model], batch)[0][0]["tokens"].tolist()))

    return translate
