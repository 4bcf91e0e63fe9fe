"""What `Translator` asks of an engine, and which engine runs an export."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from .. import folders, native
from ..decoding.options import DecodingOptions
from ..direction import Direction
from ..errors import UserError

# Tokens that an output must hold exactly once, each with the place of the source token that it translates.
Pins = list[tuple[int, int]]


class Engine(Protocol):
    """One whose search can keep to `Pins` also has `translate_pinned`, which takes those of each source last."""

    def check(self, options: DecodingOptions) -> None:
        """Refuse the ways of decoding that this engine lacks."""

    def translate(
        self, sources: list[list[int]], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[list[int]]]]:
        """Yield each source's row number and the tokens of each pass, in any order of rows."""


def open_export(folder: Path, manifest: folders.Manifest, threads: int) -> Engine:
    """Return the engine that the export was written for. Only that one's libraries are imported."""
    if manifest.engine == "native":
        native.require_built(f"{folder} is a native export", "export its run again with --engine onnx")
        from .native_engine import NativeEngine

        return NativeEngine(folder, manifest, threads)
    if manifest.engine == "ctranslate2":
        from .ctranslate_engine import CTranslateEngine

        return CTranslateEngine(folder, manifest, threads)
    if manifest.engine == "onnx":
        from .onnx_engine import OnnxEngine

        return OnnxEngine(folder, manifest, threads)
    raise UserError(f"{folder} is for an unknown engine: upgrade laddernmt-fairseq to open it")
