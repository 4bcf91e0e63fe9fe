"""Latency at base size. The weights are random, since time does not depend on their values."""

import random
import statistics
import tempfile
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

# Translates one or more copies of a sentence; its reference may set the output's length.
System = Callable[[str, str], list[str]]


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
    with text_files(text) as folder:
        systems = {
            "fairseq Transformer, beam 5, fp32": _stock_transformer(folder),
            "ladder_fullynat, exported, int8": _exported_ladder(folder, threads),
        }
        return time_systems([systems], text, folder, sentences, repeats, threads)


def time_systems(
    groups: list[dict[str, System]], text: Text, folder: Path, sentences: int, repeats: int, threads: int
) -> dict[str, Any]:
    """The first system of each group is its baseline."""
    torch.set_num_threads(threads)
    sample = random.Random(1).sample(text.pairs, min(sentences, len(text.pairs)))
    codec = Codec.load(folder, LANGS[0])
    return {
        "text": text.name,
        "sentences": len(sample),
        "mean_subwords": statistics.mean(len(codec.subwords(source)) for source, _ in sample),
        "repeats": repeats,
        "threads": threads,
        "processor": machine.processor_name(),
        "weights": "random",
        "systems": [row for systems in groups for row in _rows(_time(systems, sample, repeats))],
    }


def _rows(times: dict[str, list[float]]) -> Iterator[dict[str, Any]]:
    baseline = statistics.median(next(iter(times.values())))
    for name, ms in times.items():
        median = statistics.median(ms)
        yield {"name": name, "median_ms": median, "min_ms": min(ms), "max_ms": max(ms), "speed_up": baseline / median}


def _time(systems: dict[str, System], sample: list[tuple[str, str]], repeats: int) -> dict[str, list[float]]:
    """Each repeat's mean milliseconds for a sentence. The systems take turns, so they share the machine's moods."""
    times: dict[str, list[float]] = {name: [] for name in systems}
    for _ in tqdm(range(repeats), "timing", leave=False, disable=None):
        for name, translate in systems.items():
            translate(*sample[0])  # Warm up.
            start = time.perf_counter()
            translated = sum(len(translate(*pair)) for pair in sample)
            times[name].append(1000 * (time.perf_counter() - start) / translated)
    return times


@contextmanager
def text_files(text: Text) -> Iterator[Path]:
    """A folder for the systems to be built from. Their random weights are seeded here."""
    torch.manual_seed(1)
    with tempfile.TemporaryDirectory() as name:
        _write_text_files(text, Path(name))
        yield Path(name)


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
    return lambda source, reference: translator.translate([source], LANGS[0])


def _stock_transformer(folder: Path) -> System:
    dictionary = Dictionary.load(str(folder / dictionary_file(LANGS[0])))
    task = Namespace(source_dictionary=dictionary, target_dictionary=dictionary)
    return beam_system(TransformerModel.build_model(Namespace(share_all_embeddings=True), task), folder, copies=1)


def beam_system(model: Any, folder: Path, copies: int) -> System:
    """fairseq's beam search, with a beam of 5, on a batch of `copies` of the sentence."""
    model.prepare_for_inference_(Namespace(generation=Namespace(beam=5, no_beamable_mm=False, print_alignment=None)))
    generator = SequenceGenerator([model], model.decoder.dictionary, beam_size=5, max_len_a=0)
    codec, vocabulary = Codec.load(folder, LANGS[0]), Vocabulary.load(folder, LANGS[0])

    def translate(source: str, reference: str) -> list[str]:
        # A random model would stop at once or never, so hold it to the reference's length.
        generator.min_len = generator.max_len_b = len(codec.subwords(reference))
        tokens = torch.tensor([vocabulary.to_ids(codec.subwords(source)) for _ in range(copies)])
        batch = {"net_input": {"src_tokens": tokens, "src_lengths": torch.tensor([tokens.size(1)] * copies)}}
        found = generator.generate([model], batch)
        return [codec.decode(vocabulary.to_text(best["tokens"].tolist())) for best, *_ in found]

    return translate
