"""Turning the stock tools' decoding flags into a generator for the parallel models."""

from collections.abc import Callable
from typing import Any

from .. import compat
from ..base.errors import require
from ..decoding.generator import CtcSearch, RefinementGenerator
from ..decoding.options import DecodingOptions
from ..decoding.scorer import ReferenceScorer


def parallel_generator(
    task_cfg: Any, generation: Any, learn_lm_search: Callable[[], CtcSearch]
) -> RefinementGenerator | ReferenceScorer:
    """Return what decodes, or scores the references, as the task's flags and fairseq's `generation` flags say."""

    def flag(name: str, default: Any = False) -> Any:
        return getattr(generation, name, default)

    for name in "sampling", "print_alignment":
        require(not flag(name), f"--{name.replace('_', '-')} does not work with this model")
    refinements = flag("iter_decode_max_iter", compat.MODEL_DECIDES)
    options = DecodingOptions(
        refinements=None if refinements == compat.MODEL_DECIDES else refinements,
        stop_early=not flag("iter_decode_force_max_iter"),
        candidates=flag("iter_decode_with_beam", 1),
        sample=task_cfg.sample_latent,
        noise=task_cfg.latent_noise,
        seed=task_cfg.seed,
        blank_penalty=task_cfg.blank_penalty,
        length_scale=task_cfg.length_scale,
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
