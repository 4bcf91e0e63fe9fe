"""Translating from each kind of latent, to see what the decoder takes from it."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sacrebleu.metrics import BLEU

from ..decoding.generator import RefinementGenerator
from ..decoding.options import DecodingOptions
from ..models.nat import NatModel
from ..nn.encoder import Sentences
from ..nn.posteriors import Latent, no_noise
from ..text.codec import CODES_FILE, CONTINUES, Codec
from ..text.languages import default_tokenizer
from ..text.symbols import EOS, PAD, UNK
from ..text.vocabulary import Vocabulary
from .pairs import Pairs

REFINEMENTS = 3
# One token for sacreBLEU, which would cut <unk> into three.
UNKNOWN = "\N{REPLACEMENT CHARACTER}"

# A sentence's "source", "reference" and translations, and a list of its "refinements".
Translated = dict[str, Any]


class Writer:
    """One language's tokens as text. Data straight from fairseq-preprocess stays tokenised."""

    def __init__(self, folder: Path, lang: str) -> None:
        self._symbols = Vocabulary.load(folder, lang).symbols
        self._codec = Codec.load(folder, lang) if (folder / CODES_FILE).exists() else None

    def __call__(self, tokens: Iterable[int]) -> str:
        text = " ".join(UNKNOWN if at == UNK else self._symbols[at] for at in tokens if at not in (PAD, EOS))
        return self._codec.decode(text) if self._codec else f"{text} ".replace(f"{CONTINUES} ", "").rstrip()


def latents_to_try(model: NatModel, source: Sentences, target: Sentences) -> dict[str, Latent]:
    prior = model.posterior.draw_prior(source, no_noise)
    if not model.cfg.latent_dim:
        return {"prior": prior}
    posterior = model.posterior.infer(source, target, no_noise).latent
    return {"posterior": posterior, "prior": prior, "zero": prior._replace(z=prior.z * 0)}


def translate(model: NatModel, pairs: Pairs, lang: str, writers: dict[str, Writer]) -> list[Translated]:
    """One pass from each latent under the head's stored setting, and the prior's pass refined."""
    head, write = model.head_from(lang), writers[model.other(lang)]
    generator = RefinementGenerator(lang, DecodingOptions(refinements=REFINEMENTS))
    found = defaultdict[int, Translated](dict)
    for rows, source, target in pairs.batches(model, lang):
        for row in rows:
            found[row].update(
                source=writers[lang](pairs.lines[lang][row]), reference=write(pairs.lines[target.lang][row])
            )
        for name, latent in latents_to_try(model, source, target).items():
            outputs = head.predict(source, latent, float(head.setting)).tokens.tolist()
            for row, tokens in zip(rows, outputs, strict=True):
                found[row][name] = write(tokens)
        if model.cfg.latent_dim:
            for row, [(_, *drafts)] in zip(rows, generator.search(model, source), strict=True):
                steps = [write(draft.tokens.tolist()) for draft in drafts]
                found[row].update(refinements=steps, refined=steps[-1])
    return [found[row] for row in range(len(pairs))]


def bleu_scores(sentences: list[Translated], target_lang: str) -> dict[str, Any]:
    references = [[sentence["reference"] for sentence in sentences]]
    bleu = BLEU(tokenize=default_tokenizer(target_lang), force=True, references=references)

    def score(name: str) -> float | None:
        return bleu.corpus_score([each[name] for each in sentences], None).score if name in sentences[0] else None

    scores = {name: score(name) for name in ("posterior", "prior", "zero", "refined")}
    return {"bleu": scores, "bleu_signature": str(bleu.get_signature())}
