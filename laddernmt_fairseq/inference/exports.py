"""Opening an export in the engine that it was written for."""

from pathlib import Path

from .. import native
from ..base import installation
from ..base.errors import UserError
from ..store import folders
from .engine import Engine


def open_export(folder: Path, manifest: folders.Manifest, threads: int) -> Engine:
    """Return the engine that the export was written for. Only that one's libraries are imported."""
    if manifest.engine == "native":
        native.require_built(
            f"{folder} is a native export", f"{native.BUILD_ADVICE}, or export its run with --engine onnx"
        )
        from .native_engine import NativeEngine

        return NativeEngine(folder, manifest, threads)
    if manifest.engine == "ctranslate2":
        from .ctranslate_engine import CTranslateEngine

        return CTranslateEngine(folder, manifest, threads)
    if manifest.engine == "onnx":
        if reason := installation.why_missing("onnxruntime"):
            raise UserError(f"{folder} is an ONNX export, and {reason}")
        from .onnx_engine import OnnxEngine

        return OnnxEngine(folder, manifest, threads)
    raise UserError(f"{folder} is for an unknown engine: upgrade laddernmt-fairseq to open it")
