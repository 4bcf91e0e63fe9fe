"""Translate from the prior, the posterior and a zeroed latent, to see how much the decoder uses the latent."""

from typing import Any

from sacrebleu.metrics import BLEU

from ..base.languages import default_tokenizer
from ..decoding.generator import RefinementGenerator
from ..decoding.options import DecodingOptions
from ..models.nat import NatModel
from ..nn.posteriors import no_noise
from ..subwords.detokenizer import Detokenizer
from .pairs import Pairs

DECODINGS = ("posterior", "prior", "zero", "refined")
REFINEMENTS = 3

# One sentence's "source" and "reference", its translation under each key of DECODINGS, and a list of "refinements".
TranslatedSentence = dict[str, Any]


def translate(
    model: NatModel, pairs: Pairs, lang: str, detokenizers: dict[str, Detokenizer]
) -> list[TranslatedSentence]:
    """Translate each `lang` sentence in one pass from each latent, and refine the translation from the prior.

    Every pass uses the blank penalty or length scale that the model stores.
    """
    target_lang, head = model.other(lang), model.head_from(lang)
    to_text = detokenizers[target_lang]
    translated: list[TranslatedSentence] = [
        {"source": detokenizers[lang](source), "reference": to_text(target)}
        for source, target in zip(pairs.lines[lang], pairs.lines[target_lang], strict=True)
    ]
    generator = RefinementGenerator(lang, DecodingOptions(refinements=REFINEMENTS if model.cfg.latent_dim else 0))
    for rows, source, target in pairs.batches(model, lang):
        for row, [drafts] in zip(rows, generator.search(model, source), strict=True):
            translated[row]["prior"], *steps = (to_text(draft.tokens.tolist()) for draft in drafts)
            if steps:
                translated[row].update(refinements=steps, refined=steps[-1])
        if model.cfg.latent_dim:
            posterior = model.posterior.infer(source, target, no_noise).latent
            for name, latent in ("posterior", posterior), ("zero", posterior._replace(z=posterior.z * 0)):
                outputs = head.predict(source, latent, float(head.setting)).tokens.tolist()
                for row, tokens in zip(rows, outputs, strict=True):
                    translated[row][name] = to_text(tokens)
    return translated


def bleu_scores(sentences: list[TranslatedSentence], target_lang: str) -> dict[str, Any]:
    """Return the corpus BLEU of each of DECODINGS, or None for one that is missing, and sacreBLEU's signature."""
    references = [[sentence["reference"] for sentence in sentences]]
    bleu = BLEU(tokenize=default_tokenizer(target_lang), force=True, references=references)

    def score(name: str) -> float | None:
        return bleu.corpus_score([each[name] for each in sentences], None).score if name in sentences[0] else None

    scores = {name: score(name) for name in DECODINGS}
    return {"bleu": scores, "bleu_signature": str(bleu.get_signature())}
