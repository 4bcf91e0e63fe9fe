"""Write a non-autoregressive model as int8 ONNX graphs, and check them against it."""

from pathlib import Path

import onnx
import torch

from ..inference.onnx_engine import OnnxDirection, Sessions, graph_file
from ..models.nat import NatModel
from ..store import folders
from .calibration import Ranges, measure_ranges
from .check import TOLERANCE, require_close
from .engines import head_details
from .graphs.check import relative_errors
from .graphs.heads import decoder_graph
from .graphs.latent import encoder_graph, posterior_graph
from .shortlist import Shortlist


@torch.no_grad()
def write_onnx(
    model: NatModel,
    text_folder: Path,
    out: Path,
    manifest: folders.Manifest,
    shortlists: dict[str, Shortlist] | None = None,
    tolerance: float = TOLERANCE,
) -> None:
    with folders.new_folder(out) as folder:
        ranges = measure_ranges(model.eval(), text_folder)
        for lang in model.source_langs:
            for part, graph in build_graphs(model, lang, ranges, (shortlists or {}).get(lang)).items():
                onnx.save(graph, folder / graph_file(model.direction_from(lang), part))
        details = head_details(model) | {"shortlist": bool(shortlists)}
        described = folders.describe_export(folder, text_folder, manifest, "onnx", details)
        sessions = Sessions(folder, described)
        for lang in model.source_langs:
            graphs = OnnxDirection(sessions, model.direction_from(lang), threads=1)
            errors = relative_errors(model, lang, graphs, text_folder, (shortlists or {}).get(lang))
            require_close(lang, errors, tolerance)
        folders.write_manifest(described, folder, text_folder)


def build_graphs(
    model: NatModel, lang: str, ranges: Ranges, shortlist: Shortlist | None = None
) -> dict[str, onnx.ModelProto]:
    graphs = {
        "encoder": encoder_graph(model, lang, ranges),
        "decoder": decoder_graph(model.head_from(lang), ranges, shortlist),
    }
    return graphs | {"posterior": posterior_graph(model, lang, ranges)} if model.cfg.latent_dim else graphs
