"""Write a non-autoregressive model as int8 graphs, and check them against it."""

import logging
from pathlib import Path

import onnx
import torch

from .. import atomic, folders
from ..checkpoints.runs import Run, open_run, read_state
from ..checkpoints.teacher import training_data
from ..corpus.binary import DISTILLED_SPLIT, require_whole
from ..errors import UserError, require
from ..inference.onnx_engine import GRAPH_DIGESTS, REFINEMENTS, Graphs, Sessions, graph_file
from ..models.nat import NatModel
from .graphs.builder import Ranges
from .graphs.check import relative_errors
from .graphs.heads import decoder_graph
from .graphs.latent import encoder_graph, posterior_graph
from .graphs.probes import measure_ranges
from .shortlist import Shortlist, learn_from_data

logger = logging.getLogger(__name__)

# Rounding alone gives a trained model errors of a few hundredths.
TOLERANCE = 0.1
SHORTLISTED_ARCHS = ("ladder_fullynat_fast", "ladder_fullynat_fast_tiny")


def export(
    path: Path, out: Path, shortlist: bool | None = None, data: Path | None = None, tolerance: float = TOLERANCE
) -> None:
    """`path` is a run folder, a checkpoint in one, or an average. A shortlist is learned from `data`."""
    atomic.require_vacant(out)
    with open_run(path) as run:
        model, details = run.model, run.manifest.details
        require(details["tokenizer"], f"{path} cannot be exported, as its data was not from `laddernmt prepare`")
        require(
            isinstance(model, NatModel),
            f"{path} holds a {details['arch']}, and autoregressive models do not export: translate with the run itself",
        )
        require(
            not model.cfg.layer_prediction,
            f"{path} has --layer-prediction, which does not export: translate with the run itself",
        )
        if shortlist is None and not data and details["arch"] not in SHORTLISTED_ARCHS:
            shortlist = False
        shortlists = None
        if shortlist is not False:
            try:
                checkpoint = folders.find_checkpoint(path)
                shortlists = _learn_shortlists(run, data or training_data(read_state(checkpoint), checkpoint)[0])
            except UserError as error:
                if shortlist or data:
                    raise
                logger.warning("The export has no shortlist, so it is slower. %s", error)
        write_model(model, run.text_folder, out, run.manifest, shortlists, tolerance)


def _learn_shortlists(run: Run, data: Path) -> dict[str, Shortlist]:
    require(data.is_dir(), f"{data}: no such folder; for a shortlist, name the training data with --data")
    same = folders.read_manifest(data, "data").text_files == run.manifest.text_files
    require(same, f"{data} has other dictionaries or BPE codes than the run: name its training data with --data")
    require_whole(data)
    # A student writes as its teacher does.
    target_split = DISTILLED_SPLIT if any(data.glob(f"{DISTILLED_SPLIT}.*.idx")) else "train"
    return {lang: learn_from_data(data, (lang, run.model.other(lang)), target_split) for lang in run.manifest.langs}


@torch.no_grad()
def write_model(
    model: NatModel,
    text_folder: Path,
    out: Path,
    manifest: folders.Manifest,
    shortlists: dict[str, Shortlist] | None = None,
    tolerance: float = TOLERANCE,
) -> None:
    with folders.new_folder(out) as folder:
        ranges = measure_ranges(model.eval(), text_folder)
        for lang in model.langs:
            for part, graph in build_graphs(model, lang, ranges, (shortlists or {}).get(lang)).items():
                onnx.save(graph, folder / graph_file((lang, model.other(lang)), part))
        head = model.head_from(model.langs[0])
        details = manifest.details | {
            GRAPH_DIGESTS: {path.name: folders.digest(path) for path in sorted(folder.glob("*.onnx"))},
            REFINEMENTS: head.default_refinements,
            "shortlist": bool(shortlists),
            f"{head.setting_name}_from": {lang: float(model.head_from(lang).setting) for lang in model.langs},
        }
        described = folders.describe(text_folder, "model", manifest.langs, **details)
        _require_close(model, Sessions(folder, described), text_folder, tolerance)
        folders.write_manifest(described, folder, text_folder)


def build_graphs(
    model: NatModel, lang: str, ranges: Ranges, shortlist: Shortlist | None = None
) -> dict[str, onnx.ModelProto]:
    graphs = {
        "encoder": encoder_graph(model, lang, ranges),
        "decoder": decoder_graph(model.head_from(lang), ranges, shortlist),
    }
    return graphs | {"posterior": posterior_graph(model, lang, ranges)} if model.cfg.latent_dim else graphs


def _require_close(model: NatModel, sessions: Sessions, text_folder: Path, tolerance: float) -> None:
    for lang in model.langs:
        errors = relative_errors(model, lang, Graphs(sessions, (lang, model.other(lang)), threads=1), text_folder)
        for name, error in errors.items():
            require(
                error <= tolerance,
                f"from {lang}, the exported {name} differ from the model's by {error:.3f} of their spread, "
                f"and --tolerance is {tolerance}: nothing was written",
            )
        logger.info("From %s, the median word score is off by %.3f of their spread.", lang, errors["word scores"])
