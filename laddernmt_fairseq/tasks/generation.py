"""The part of our tasks with which the stock tools and the hub translate."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

from fairseq.sequence_scorer import SequenceScorer

from .. import native
from ..base.errors import require
from ..compat.options import MODEL_DECIDES, let_model_choose_refinements
from ..decoding.generator import CtcSearch, ReferenceScorer, RefinementGenerator
from ..decoding.options import DecodingOptions
from ..models.dual import DualModel
from ..models.nat import NatModel
from ..models.transformer import DualTransformer
from ..nn.heads import HEADS
from ..subwords.symbols import PAD
from .language_pair import LanguagePairTask
from .samples import Sample, emptied


class GeneratingTask(LanguagePairTask):
    """Translates in the direction of -s and -t."""

    @classmethod
    def add_args(cls, parser: argparse.ArgumentParser) -> None:
        super().add_args(parser)
        let_model_choose_refinements(parser)

    def build_generator(self, models: list[Any], args: Any, *more: Any, **options: Any) -> Any:
        for model in models:
            if isinstance(model, DualModel):
                model.require_source(self.cfg.source_lang)
        if any(isinstance(model, NatModel) for model in models):
            return parallel_generator(self.cfg, args, partial(self.learn_lm_search, models[0]))
        require(not self.cfg.lm, "--lm needs a model with a CTC head")
        return super().build_generator(self._for_direction(models), args, *more, **options)

    def inference_step(self, generator: Any, models: list[Any], sample: Sample, *args: Any, **options: Any) -> Any:
        found = super().inference_step(generator, self._for_direction(models), sample, *args, **options)
        if isinstance(generator, SequenceScorer | ReferenceScorer):
            return found
        # No model has trained on a blank line, so it would make something up.
        is_blank = (sample["net_input"]["src_tokens"] != PAD).sum(1).le(1).tolist()
        return [list(map(emptied, each)) if blank else each for each, blank in zip(found, is_blank, strict=True)]

    def _for_direction(self, models: list[Any]) -> list[Any]:
        """Replace each of our Transformers by its direction from -s, which is an ordinary fairseq model."""
        lang = self.cfg.source_lang
        return [model.direction(lang) if isinstance(model, DualTransformer) else model for model in models]

    def learn_lm_search(self, model: NatModel) -> CtcSearch:
        """Learn a language model from this task's data, and tune the search with it for this direction."""
        has_slots = isinstance(model, NatModel) and HEADS[model.cfg.head].has_ctc_slots
        require(has_slots, "--lm does not apply to this model's head")
        native.require_built("--lm searches in C++")
        from ..decoding import lattices

        bleu = self.bleu_counters[self.cfg.target_lang]
        return partial(lattices.predict, lattices.learn_for_run(model, self.cfg.source_lang, self.folder, bleu))


def parallel_generator(
    task_cfg: Any, generation: Any, learn_lm_search: Callable[[], CtcSearch]
) -> RefinementGenerator | ReferenceScorer:
    """Return what decodes, or scores the references, as the task's flags and fairseq's `generation` flags say."""

    def flag(name: str, default: Any = False) -> Any:
        return getattr(generation, name, default)

    for name in "sampling", "print_alignment":
        require(not flag(name), f"--{name.replace('_', '-')} does not work with this model")
    refinements = flag("iter_decode_max_iter", MODEL_DECIDES)
    options = DecodingOptions(
        refinements=None if refinements == MODEL_DECIDES else refinements,
        stop_early=not flag("iter_decode_force_max_iter"),
        candidates=flag("iter_decode_with_beam", 1),
        sample=task_cfg.sample_latent,
        noise=task_cfg.latent_noise,
        seed=task_cfg.seed,
        blank_penalty=task_cfg.blank_penalty,
        length_scale=task_cfg.length_scale,
        head_setting=task_cfg.head_setting,
        ctc_beam=task_cfg.ctc_beam,
        lm=task_cfg.lm,
    )
    if flag("score_reference"):
        is_plain = options == DecodingOptions(seed=task_cfg.seed, lm=False)
        require(is_plain, "--score-reference scores from the prior's mean, and takes no flags for decoding")
        return ReferenceScorer(task_cfg.source_lang)
    nbest = flag("nbest", 1)
    require(nbest <= options.candidates, f"--nbest {nbest} needs --iter-decode-with-beam {nbest} or more")
    rerank, lm_search = flag("iter_decode_with_external_reranker"), learn_lm_search() if options.lm else None
    return RefinementGenerator(task_cfg.source_lang, options, flag("retain_iter_history"), rerank, lm_search)
