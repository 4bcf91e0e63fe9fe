#!/usr/bin/env python3
"""Score and time exported students beside their T5 teacher in CTranslate2. Print one JSON object."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2
from transformers import AutoConfig, AutoTokenizer

from laddernmt_fairseq import Translator
from laddernmt_fairseq.base import machine
from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.corpus.sources import find_text
from laddernmt_fairseq.evaluation.scores import Settings, score
from laddernmt_fairseq.evaluation.significance import compare
from laddernmt_fairseq.files.lines import read_lines
from laddernmt_fairseq.info.facts import describe

Translate = Callable[[list[str]], list[str]]
TURNS, SINGLE_SENTENCES, BATCH_TOKENS = 3, 100, 3072


class Engines(NamedTuple):
    batched: Translate
    singles: list[Translate]  # The set-ups to try for one sentence at a time. The fastest counts.


def in_ctranslate2(name: str, folder: str, direction: Direction, shortlist: bool, **workers: int) -> Translate:
    """Open the converted teacher, for greedy search from raw text to raw text."""
    prefix = AutoConfig.from_pretrained(name).task_specific_params["translation_{}_to_{}".format(*direction)]["prefix"]
    tokenizer, engine = AutoTokenizer.from_pretrained(name), ctranslate2.Translator(folder, **workers)
    options = dict(beam_size=1, max_batch_size=BATCH_TOKENS, batch_type="tokens", use_vmap=shortlist)

    def translate(lines: list[str]) -> list[str]:
        sources = [*map(tokenizer.convert_ids_to_tokens, tokenizer([prefix + line for line in lines]).input_ids)]
        results = engine.translate_batch(sources, **options)
        outputs: list[Any] = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return tokenizer.batch_decode(outputs, skip_special_tokens=True)

    return translate


def write_shortlist(name: str, text: Path, folder: Path) -> None:
    """Let the teacher write only the pieces of a `text` in the target language, and those of its source."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    seen = {piece for line in read_lines(text) for piece in tokenizer.tokenize(line)}
    rules = ["\t" + " ".join(sorted(seen)), *(f"{piece}\t{piece}" for piece in tokenizer.get_vocab().keys() - seen)]
    (folder / "vmap.txt").write_text("\n".join(rules) + "\n", encoding="utf-8")


def timed(translate: Translate, batches: list[list[str]]) -> tuple[list[str], float]:
    """Return the translations, and the milliseconds for each."""
    translate(["This warms the engine up."])
    start = time.perf_counter()
    outputs = [output for batch in batches for output in translate(batch)]
    return outputs, 1000 * (time.perf_counter() - start) / len(outputs)


def race(engines: dict[str, Engines], lines: list[str]) -> tuple[dict[str, list[str]], dict[str, dict[str, Any]]]:
    """Return each system's translations and times. They take turns, since a shared machine's speed drifts."""
    outputs = {name: [""] * len(lines) for name in engines}
    times: dict[str, dict[str, Any]] = {name: {"batched_ms": [], "single_ms": []} for name in engines}
    for turn in range(TURNS):
        part = lines[turn::TURNS]
        some = [[line] for line in part[:: max(1, len(lines) // SINGLE_SENTENCES)]]
        for name, (batched, singles) in engines.items():
            outputs[name][turn::TURNS], batched_ms = timed(batched, [part])
            times[name]["batched_ms"].append(batched_ms)
            times[name]["single_ms"].append(min(timed(single, some)[1] for single in singles))
    return outputs, times


def megabytes(folder: Path, pattern: str = "*") -> float:
    return sum(path.stat().st_size for path in folder.glob(pattern)) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", type=Path, metavar="PREFIX", help="such as text/test, for test.en and test.de")
    parser.add_argument(
        "models", nargs="+", metavar="NAME=MODEL", help="the first two are also tested for significance"
    )
    parser.add_argument("--teacher", default="google-t5/t5-small")
    parser.add_argument(
        "--shortlist", type=Path, metavar="FILE", help="give the teacher a shortlist of this text's pieces"
    )
    args = parser.parse_args()
    models = {name: Path(path) for name, _, path in (each.partition("=") for each in args.models)}
    direction = Direction(*Translator.load(next(iter(models.values()))).languages)
    lines, references = (list(read_lines(find_text(args.test, lang))) for lang in direction)
    cores, settings = machine.core_count(), Settings(lang=direction.target)

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(args.teacher).convert(folder, quantization="int8", force=True)
        facts: dict[str, dict[str, Any]] = {"teacher": {"mb": megabytes(Path(folder))}}
        if args.shortlist:
            write_shortlist(args.teacher, args.shortlist, Path(folder))
        teacher = partial(in_ctranslate2, args.teacher, folder, direction, bool(args.shortlist))
        singles = [teacher(intra_threads=threads) for threads in {1, cores}]
        engines = {"teacher": Engines(teacher(inter_threads=cores, intra_threads=1), singles)}
    for name, model in models.items():
        # Opened twice, so that the batch does not fill the tokeniser's cache for the single sentences.
        batched, single = (partial(Translator.load(model).translate, source_lang=direction.source) for _ in range(2))
        engines[name], made = Engines(batched, [single]), describe(model)
        sizes = {"mb": megabytes(model), "ngrams_mb": megabytes(model, "*.ngrams")}
        facts[name] = sizes | {"pairs": made["data"]["pairs"]["train"], "training": made["training"]}

    outputs, systems = race(engines, lines)
    for name, system in systems.items():
        system |= facts[name] | score(outputs[name], [references], settings)
    result = {"cores": cores, "sentences": len(lines), "systems": systems}
    if len(models) > 1:
        first, second, *_ = map(outputs.__getitem__, models)
        result["p_values"] = compare(first, second, [references], settings).p_values
    print(json.dumps(result))


if __name__ == "__main__":
    main()
