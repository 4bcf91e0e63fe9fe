"""Which engines can run a model."""

from pathlib import Path

from ..base.errors import require
from ..checkpoints.runs import Run
from ..models.nat import NatModel
from ..nn.heads import CtcHead, Head, LengthHead
from ..nn.posteriors import AuxiliaryPosterior, LadderPosterior, NoPosterior
from .ctranslate_writer import is_convertible

# The writers mirror exactly these classes. A subclass may compute something else, so it does not count.
ENGINES_OF_HEAD: dict[type[Head], list[str]] = {CtcHead: ["native", "onnx"], LengthHead: ["onnx"]}
_POSTERIORS = (LadderPosterior, NoPosterior, AuxiliaryPosterior)


def engines_for(path: Path, run: Run) -> list[str]:
    """Return the engines that can run the model, the best first."""
    model, advice = run.model, "which does not export: translate with the run itself"
    if isinstance(model, NatModel):
        head = type(model.head_from(model.source_langs[0]))
        require(head in ENGINES_OF_HEAD, f"{path} has the head {model.cfg.head}, {advice}")
        require(type(model.posterior) in _POSTERIORS, f"{path} has the posterior {model.cfg.posterior}, {advice}")
        require(not model.cfg.layer_prediction, f"{path} has --layer-prediction, {advice}")
        return ENGINES_OF_HEAD[head]
    require(
        is_convertible(model.direction(model.source_langs[0])),
        f"{path} holds a {run.manifest.details['arch']}, {advice}",
    )
    return ["ctranslate2"]
