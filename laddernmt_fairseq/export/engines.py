"""Which engines can run a model, and what they must know of its head."""

from pathlib import Path
from typing import Any

from .. import native
from ..base import installation
from ..base.errors import require
from ..checkpoints.runs import Run
from ..checkpoints.stock import is_stock_parallel
from ..config.model_options import NatConfig
from ..inference.export_files import REFINEMENTS, setting_detail
from ..models.nat import NatModel
from ..nn.heads import CtcHead, Head, LengthHead
from ..nn.posteriors import AuxiliaryPosterior, LadderPosterior, NoPosterior
from .check import decodes_as
from .ctranslate_writer import is_convertible

# The writers mirror these classes. A subclass of a head counts if it decodes as its parent does.
ENGINES_OF_HEAD: dict[type[Head], list[str]] = {CtcHead: ["native", "onnx"], LengthHead: ["native", "onnx"]}
_POSTERIORS = (LadderPosterior, NoPosterior, AuxiliaryPosterior)
# The modules that write and check an ONNX export.
ONNX_MODULES = "onnx", "onnxruntime"
# The options that give a model a pretrained teacher's forms. Only the native engine has those.
_TEACHER_FORMS = "norm", "post_norm", "activation", "positions", "prefix_length", "layer_copies", "compose_words"


def teacher_forms(cfg: NatConfig) -> list[str]:
    """Return the flags by which a model differs from our own form, as in `--norm rms`."""
    changed = (name for name in _TEACHER_FORMS if getattr(cfg, name) != getattr(NatConfig, name))
    return [f"--{name.replace('_', '-')} {getattr(cfg, name)}" for name in changed]


def engines_for(path: Path, run: Run) -> list[str]:
    """Return the engines that can run the model, the best first."""
    model, advice = run.model, "which does not export: translate with the run itself"
    if isinstance(model, NatModel):
        head = model.head_from(model.source_langs[0])
        parents = [kind for kind in ENGINES_OF_HEAD if isinstance(head, kind)]
        require(parents, f"{path} has the head {model.cfg.head}, {advice}")
        require(type(model.posterior) in _POSTERIORS, f"{path} has the posterior {model.cfg.posterior}, {advice}")
        require(not model.cfg.layer_prediction, f"{path} has --layer-prediction, {advice}")
        require(
            type(head) is parents[0] or decodes_as(parents[0], model, run.text_folder),
            f"{path} has the head {model.cfg.head}, which decodes otherwise than {parents[0].__name__}, "
            "so it does not export: translate with the run itself",
        )
        return ENGINES_OF_HEAD[parents[0]]
    require(
        not is_stock_parallel(model) and is_convertible(model.direction(model.source_langs[0])),
        f"{path} holds a {run.manifest.details['arch']}, {advice}",
    )
    return ["ctranslate2"]


def require_some_engine() -> None:
    """Refuse an installation that can export a non-autoregressive model neither to the native engine nor to ONNX."""
    if no_onnx := installation.why_missing(*ONNX_MODULES):
        native.require_built("an export needs an engine", f"{native.BUILD_ADVICE}. For ONNX instead, {no_onnx}")


def head_details(model: NatModel) -> dict[str, Any]:
    """Return the manifest's details that say how the heads decode by default."""
    heads = {lang: model.head_from(lang) for lang in model.source_langs}
    head, *_ = heads.values()
    settings = {lang: float(each.setting) for lang, each in heads.items()}
    return {REFINEMENTS: head.default_refinements, setting_detail(head.setting_name): settings}
