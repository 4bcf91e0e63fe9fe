#!/usr/bin/env python3
"""Score and time the models of `CONTROL=1 public_teacher.sh TEXT OUT`, and their T5 teacher. Print one JSON object."""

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
from laddernmt_fairseq.corpus.sources import find_text
from laddernmt_fairseq.evaluation.scores import Settings, score
from laddernmt_fairseq.evaluation.significance import compare
from laddernmt_fairseq.files.lines import read_lines

Translate = Callable[[list[str]], list[str]]
TURNS, SINGLE_SENTENCES, BATCH_TOKENS = 3, 100, 3072


class Engines(NamedTuple):
    batched: Translate
    singles: list[Translate]  # The set-ups to try for one sentence at a time. The fastest counts.


def in_ctranslate2(name: str, folder: str, source: str, target: str, **workers: int) -> Translate:
    """Open the converted teacher, for greedy search from raw text to raw text."""
    prefix = AutoConfig.from_pretrained(name).task_specific_params[f"translation_{source}_to_{target}"]["prefix"]
    tokenizer, engine = AutoTokenizer.from_pretrained(name), ctranslate2.Translator(folder, **workers)

    def translate(lines: list[str]) -> list[str]:
        sources = [*map(tokenizer.convert_ids_to_tokens, tokenizer([prefix + line for line in lines]).input_ids)]
        results = engine.translate_batch(sources, beam_size=1, max_batch_size=BATCH_TOKENS, batch_type="tokens")
        outputs: list[Any] = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return tokenizer.batch_decode(outputs, skip_special_tokens=True)

    return translate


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
    parser.add_argument("text", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--teacher", default="google-t5/t5-small")
    args = parser.parse_args()
    source, target = Translator.load(args.out / "student").languages
    lines, references = (list(read_lines(find_text(args.text / "test", lang))) for lang in (source, target))
    cores, settings = machine.core_count(), Settings(lang=target)

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(args.teacher).convert(folder, quantization="int8", force=True)
        teacher = partial(in_ctranslate2, args.teacher, folder, source, target)
        singles = [teacher(intra_threads=threads) for threads in {1, cores}]
        engines = {"teacher": Engines(teacher(inter_threads=cores, intra_threads=1), singles)}
        sizes = {"teacher": {"mb": megabytes(Path(folder))}}
    for name in "student", "control":
        model = args.out / name
        # Opened twice, so that the batch does not fill the tokeniser's cache for the single sentences.
        batched, single = (partial(Translator.load(model).translate, source_lang=source) for _ in range(2))
        engines[name] = Engines(batched, [single])
        sizes[name] = {"mb": megabytes(model), "ngrams_mb": megabytes(model, "*.ngrams")}

    outputs, systems = race(engines, lines)
    for name, system in systems.items():
        system |= sizes[name] | score(outputs[name], [references], settings)
    p_values = compare(outputs["student"], outputs["control"], [references], settings).p_values
    print(json.dumps({"cores": cores, "sentences": len(lines), "systems": systems, "p_values": p_values}))


if __name__ == "__main__":
    main()
