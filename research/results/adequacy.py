"""Measuring an autoregressive run for the study: BLEU and the proxies for adequacy, by sentence length."""

from pathlib import Path
from typing import Any

import numpy as np

from laddernmt_fairseq.analysis.pairs import has_split, read_pairs
from laddernmt_fairseq.base.languages import default_tokenizer
from laddernmt_fairseq.checkpoints.runs import open_run
from laddernmt_fairseq.evaluation.adequacy import proxies
from laddernmt_fairseq.evaluation.scores import Settings
from laddernmt_fairseq.inference.translator import Translator
from laddernmt_fairseq.subwords.detokenizer import Detokenizer

from .comparisons import THIRDS, Measures

SENTENCES = 1000


def scores_by_length(
    source_lengths: list[int], outputs: list[str], references: list[str], settings: Settings
) -> dict[str, dict[str, float]]:
    """Return BLEU and the proxies of all the sentences, and of each third of them by the source's length."""
    order = np.argsort(source_lengths, kind="stable")
    groups = {"all": order, **dict(zip(THIRDS, np.array_split(order, len(THIRDS)), strict=True))}
    scores = {}
    for name, rows in groups.items():
        texts = [outputs[row] for row in rows], [[references[row] for row in rows]]
        scores[name] = {"bleu": settings.bleu().score(*texts), **proxies(*texts, settings)}
    return scores


def measure(run: Path, data: Path, split: str | None) -> Measures:
    """Translate a split both ways with beam 5, and score it. The default is "test", if the data has it."""
    split = split or ("test" if has_split(data, "test") else "valid")
    with open_run(run) as opened:
        langs, parameters = opened.manifest.langs, sum(weights.numel() for weights in opened.model.parameters())
    pairs, translator = read_pairs(data, split, langs, SENTENCES), Translator.load(run)
    texts = {lang: list(map(Detokenizer.load(data, lang), pairs.lines[lang])) for lang in langs}
    directions: dict[str, Any] = {}
    for source, target in langs, langs[::-1]:
        outputs = translator.translate(texts[source], source, split=False, protect=False)
        lengths, settings = list(map(len, pairs.lines[source])), Settings(default_tokenizer(target))
        directions[f"{source}-{target}"] = scores_by_length(lengths, outputs, texts[target], settings)
    scored_on = {"split": split, "pairs": len(pairs)}
    return {"langs": langs, "parameters": parameters, "scored_on": scored_on, "directions": directions}
