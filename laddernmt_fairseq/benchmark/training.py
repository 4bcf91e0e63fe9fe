"""Training throughput through the real trainer: plain fp32 against what `laddernmt train` picks."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

from ..subwords.batching import MAX_SUBWORDS
from ..training.flags import choose_ranks
from ..training.launch import train
from ..training.ranks import LOG_FILE
from ..training.recipes import RECIPES
from .plan import BenchmarkPlan
from .text import Corpus, Text
from .timing import Row, median_and_range

logger = logging.getLogger(__name__)

# One process on all the cores, with fairseq's Adam and torch's own layers.
PLAIN = ["--distributed-world-size=1", "--optimizer=adam", "--cpu-plain"]
# As `laddernmt prepare` chooses for 30,000 pairs.
TINY_MERGES = 4000
TINY_UPDATES = 10


@dataclass(frozen=True)
class Size:
    arch: str
    corpus: Corpus
    update_tokens: int  # of each language, over all ranks
    updates: int  # in each timed stretch, and in the warm-up


def training(text: Text, corpus: Corpus, scratch: Path, plan: BenchmarkPlan) -> list[Row]:
    first_merges = "".join(f"{line}\n" for line in corpus.codes.split("\n")[:-1][: 1 + TINY_MERGES])
    tiny = Corpus(text, scratch / "tiny", first_merges)
    rows = []
    for size in (
        Size("ladder_fullynat", corpus, plan.update_tokens, 1),
        Size("ladder_fullynat_tiny", tiny, RECIPES["tiny"].tokens_per_update, TINY_UPDATES),
    ):
        pair = [_throughput(size, plain, scratch, plan.repeats) for plain in (True, False)]
        speeds = [row["median_tokens_a_second"] for row in pair]
        rows += [row | {"speed_up": speed / speeds[0]} for row, speed in zip(pair, speeds, strict=True)]
    return rows


def _throughput(size: Size, plain: bool, scratch: Path, repeats: int) -> Row:
    name = f"{size.arch}, {'plain fp32' if plain else 'as `train` picks'}"
    logger.info("training: %s", name)
    ranks = 1 if plain else choose_ranks(size.arch, {}, gpus=0)
    flags = [f"--max-tokens={max(size.update_tokens // ranks, MAX_SUBWORDS + 1)}", f"--log-interval={size.updates}"]
    flags += [f"--max-update={size.updates * (1 + repeats)}", "--cpu", "--no-save", "--disable-validation"]
    out = scratch / f"{size.arch}.{'plain' if plain else 'tuned'}"
    train(size.corpus.folder, size.arch, out, None, flags + PLAIN * plain)
    lines = (out / LOG_FILE).read_text(encoding="utf-8").splitlines()
    _, *stretches = (json.loads(stats) for line in lines if (stats := line.partition("| train_inner | ")[2]))
    details = {"ranks": ranks, "update_tokens": size.update_tokens, "vocabulary": len(size.corpus.vocabulary.symbols)}
    return {
        "name": name,
        **median_and_range("tokens_a_second", [float(stats["wps"]) for stats in stretches]),
        **details,
    }
