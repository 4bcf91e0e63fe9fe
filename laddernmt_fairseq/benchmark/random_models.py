"""The systems at base size. Their weights are random, since time does not depend on the values."""

import logging
from argparse import Namespace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from fairseq.models.transformer import TransformerModel

from .. import native
from ..checkpoints.runs import task_for
from ..config.presets import PRESETS
from ..decoding.ngram_file import pack
from ..decoding.ngrams import estimate
from ..export.ctranslate_writer import convert
from ..export.shortlist import Shortlist
from ..nn.heads import HEADS, MAX_LENGTH_OFFSET, Head, LengthHead
from ..store import folders
from .plan import CTRANSLATE2, IN_ONNX, OURS
from .system import System
from .text import LANGS, Corpus

logger = logging.getLogger(__name__)

# What differs from the defaults of fairseq's `transformer`, which are base size.
STOCK_OPTIONS: dict[str, Any] = dict(share_all_embeddings=True)
# The sinusoids that turn by more than half a radian from one position to the next, at base size.
_QUICK_SINUSOIDS = 16
_ENGINE_NAMES = {"torch": "", "native": ", native int8", "onnx": ", ONNX int8"}


class RandomModels:
    """Writes each system into `folder`."""

    def __init__(self, corpus: Corpus, folder: Path) -> None:
        self._corpus, self._folder = corpus, folder
        self._task = task_for(corpus.folder, *LANGS)

    @cached_property
    def shortlist(self) -> Shortlist:
        """The same for CTranslate2 and for ours."""
        size = len(self._corpus.vocabulary.symbols)
        return Shortlist.learn(self._corpus.sources, self._corpus.targets, size, size)

    def system(self, key: str, device: str) -> System:
        logger.info("Building %s", key)
        if key in IN_ONNX:
            return self._ours(IN_ONNX[key], "onnx")
        if key in OURS:
            return self._ours(key, "torch" if device != "cpu" else "onnx" if native.why_missing() else "native")
        return self._ctranslate2(key) if key in CTRANSLATE2 else self._fairseq(device)

    def run(self, arch: str) -> Path:
        """Write a run folder with random weights, and return its path."""
        model, args = self._build(arch)
        out = self._folder / arch
        out.mkdir()
        folders.write_manifest(self._manifest(arch), out, self._corpus.folder)
        self._save(model, args, out / "checkpoint_last.pt")
        return out

    def _ours(self, arch: str, engine: str) -> System:
        refines = _head_of(arch).default_refinements > 0
        searches = engine == "native" and _head_of(arch).has_ctc_slots
        shortlist = engine != "torch" and arch.endswith("_fast")
        path = self.run(arch) if engine == "torch" else self._export(arch, engine, shortlist)
        name = (
            arch
            + ", 3 refinements" * refines
            + ", shortlist" * shortlist
            + _ENGINE_NAMES[engine]
            + ", search" * searches
        )
        options = dict(refinements=3, stop_early=False) if refines else {}
        return System(name, "laddernmt", path, path, LANGS, shortlist=shortlist, options=options)

    def _export(self, arch: str, engine: str, shortlist: bool) -> Path:
        out, shortlists = self._folder / f"{arch}.{engine}", dict.fromkeys(LANGS, self.shortlist) if shortlist else None
        arguments = self._build(arch)[0], self._corpus.folder, out, self._manifest(arch), shortlists
        if engine == "onnx":
            from ..export.onnx_writer import write_onnx

            write_onnx(*arguments)
            return out
        from ..decoding.lm_search import LmSearch
        from ..export.native_writer import write_native

        def untuned_search(*_: object) -> LmSearch:
            """Return a search with the usual weights, since a random model leaves nothing to tune."""
            lm = estimate([np.concatenate(self._corpus.targets)], len(self._corpus.vocabulary.symbols))
            return LmSearch(pack(lm))

        write_native(*arguments, learn_search=untuned_search if _head_of(arch).has_ctc_slots else None)
        return out

    def _fairseq(self, device: str) -> System:
        path = self._folder / "fairseq.pt"
        self._save(*self._stock(), path)
        name = "fairseq Transformer, beam 5" + ", fp32" * (device == "cpu")
        return System(name, "fairseq", path, self._corpus.folder, LANGS, beam=5)

    def _ctranslate2(self, key: str) -> System:
        set_up = CTRANSLATE2[key]
        path = self._folder / f"ct2{'_shallow' * set_up.shallow}{'_shortlist' * set_up.shortlist}"
        if not path.exists():
            model, _ = self._stock(**{"decoder_layers": 1} if set_up.shallow else {})
            convert(model, path, self.shortlist if set_up.shortlist else None)
        return System(set_up.name, "ctranslate2", path, self._corpus.folder, LANGS, set_up.beam, set_up.shortlist)

    def _stock(self, **options: Any) -> tuple[Any, Namespace]:
        torch.manual_seed(1)
        args = Namespace(arch="transformer", **STOCK_OPTIONS | options)
        return TransformerModel.build_model(args, self._task).eval(), args

    def _build(self, arch: str) -> tuple[Any, Namespace]:
        torch.manual_seed(1)
        args = Namespace(arch=arch, **PRESETS[arch].options)
        model = self._task.build_model(args).eval()
        offset = round(fmean(map(len, self._corpus.targets)) - fmean(map(len, self._corpus.sources)))
        for head in model.modules():
            if getattr(head, "default_refinements", 0):
                _write_full_drafts(head, offset)
        return model, args

    def _manifest(self, arch: str) -> folders.Manifest:
        details = dict(tokenizer="joiner", arch=arch, flags={}, lr_scheduler=[])
        return folders.describe(self._corpus.folder, "run", list(LANGS), **details)

    def _save(self, model: Any, args: Namespace, path: Path) -> None:
        """Write a checkpoint with no more than fairseq needs to load it."""
        task = dict(data=str(self._corpus.folder), source_lang=LANGS[0], target_lang=LANGS[1])
        history = [dict(criterion_name="", lr_scheduler_state={}, num_updates=0)]
        training = dict(optimizer_history=history, extra_state={"train_iterator": {}})
        torch.save({"model": model.state_dict(), "cfg": {"model": args, "task": task}, **training}, path)


def _head_of(arch: str) -> type[Head]:
    return HEADS[PRESETS[arch].options["head"]]


@torch.no_grad()
def _write_full_drafts(head: LengthHead, offset: int) -> None:
    """Make a random head's drafts as long as a trained one's, or else refining them would be too cheap.

    It gets the text's mean difference in length. And since repeated words are merged, it picks its words by the
    dimensions that change most between neighbouring positions.
    """
    head.offset.weight.zero_()
    head.offset.bias[min(max(MAX_LENGTH_OFFSET + offset, 0), 2 * MAX_LENGTH_OFFSET - 1)] = 1
    head.stack.get_parameter("norm.weight").view(2, -1)[:, _QUICK_SINUSOIDS:] = 0
