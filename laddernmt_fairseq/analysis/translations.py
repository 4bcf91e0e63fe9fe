"""Translating from each kind of latent, to see what the decoder takes from it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sacrebleu.metrics import BLEU

from ..decoding.generator import RefinementGenerator
from ..decoding.options import DecodingOptions
from ..models.nat import NatModel
from ..nn.posteriors import no_noise
from ..text.codec import CODES_FILE, CONTINUES, Codec
from ..text.languages import default_tokenizer
from ..text.symbols import EOS, PAD, UNK
from ..text.vocabulary import Vocabulary
from .pairs import Pairs

DECODINGS = ("posterior", "prior", "zero", "refined")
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


def translate(model: NatModel, pairs: Pairs, lang: str, writers: dict[str, Writer]) -> list[Translated]:
    """One pass from each latent under the head's stored setting, and the prior's pass refined."""
    target_lang, head = model.other(lang), model.head_from(lang)
    write = writers[target_lang]
    found: list[Translated] = [
        {"source": writers[lang](source), "reference": write(target)}
        for source, target in zip(pairs.lines[lang], pairs.lines[target_lang], strict=True)
    ]
    generator = RefinementGenerator(lang, DecodingOptions(refinements=REFINEMENTS if model.cfg.latent_dim else 0))
    for rows, source, target in pairs.batches(model, lang):
        for row, [drafts] in zip(rows, generator.search(model, source), strict=True):
            found[row]["prior"], *steps = (write(draft.tokens.tolist()) for draft in drafts)
            if steps:
                found[row].update(refinements=steps, refined=steps[-1])
        if model.cfg.latent_dim:
            posterior = model.posterior.infer(source, target, no_noise).latent
            for name, latent in ("posterior", posterior), ("zero", posterior._replace(z=posterior.z * 0)):
                outputs = head.predict(source, latent, float(head.setting)).tokens.tolist()
                for row, tokens in zip(rows, outputs, strict=True):
                    found[row][name] = write(tokens)
    return found


def bleu_scores(sentences: list[Translated], target_lang: str) -> dict[str, Any]:
    references = [[sentence["reference"] for sentence in sentences]]
    bleu = BLEU(tokenize=default_tokenizer(target_lang), force=True, references=references)

    def score(name: str) -> float | None:
        return bleu.corpus_score([each[name] for each in sentences], None).score if name in sentences[0] else None

    scores = {name: score(name) for name in DECODINGS}
    return {"bleu": scores, "bleu_signature": str(bleu.get_signature())}
