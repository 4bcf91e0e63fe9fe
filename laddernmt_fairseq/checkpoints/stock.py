"""Opening what the stock tools made as if it were ours: a checkpoint of `fairseq-train`, or a run on their data."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairseq.models import ARCH_MODEL_NAME_REGISTRY, FairseqEncoderDecoderModel
from fairseq.models.nat import FairseqNATModel
from torch import nn

from ..base.errors import UserError, require
from ..decoding.options import OptionError, require_option
from ..store import folders, lookup
from ..store.allow_list import OWN_MODELS, STOCK_PARALLEL, STOCK_TEACHERS, model_options
from ..store.checkpoint_file import read_state
from ..store.checkpoint_text import TEXT_FILES_KEY
from ..subwords.codec import STOCK_TOKENIZER
from ..subwords.stock import StockFlags, warn_if_takes_subwords, write_stock_tokenizer
from ..subwords.vocabulary import dictionary_file
from ..tasks.origin import DICTIONARIES_KEY, RUN_KEY
from .autoregressive import load_direction, stored_origin
from .runs import Run, open_run, own_model

logger = logging.getLogger(__name__)

_MODELS = OWN_MODELS | STOCK_TEACHERS | STOCK_PARALLEL


class StockModel(nn.Module):
    """Wraps a stock model, so that translating and exporting can treat it as a one-way `DualTransformer`."""

    def __init__(self, model: FairseqEncoderDecoderModel, langs: list[str], cfg: Any) -> None:
        super().__init__()
        self.model, self.langs, self.source_langs, self.cfg = model, langs, langs[:1], cfg

    def direction(self, source_lang: str) -> FairseqEncoderDecoderModel:
        assert source_lang in self.source_langs
        return self.model

    def other(self, lang: str) -> str:
        return self.langs[1 - self.langs.index(lang)]


def is_stock_parallel(model: nn.Module) -> bool:
    """Return whether a run's model is one of fairseq's own non-autoregressive ones."""
    return isinstance(model, StockModel) and isinstance(model.model, FairseqNATModel)


@contextmanager
def open_run_or_stock(path: Path, data: Path | None, flags: StockFlags, strict: bool = True) -> Iterator[Run]:
    """Open a run, or a stock checkpoint. The latter needs the folder that it was trained on, as `data` if it moved.

    If that is from `fairseq-preprocess`, the `flags` give the run a tokeniser. Otherwise `strict` refuses them.
    """
    with nullcontext(stock) if (stock := _open_stock(path, data)) else open_run(path) as run:
        if run.manifest.details["tokenizer"]:
            if strict:
                flags.require_none(path)
            yield run
            return
        with tempfile.TemporaryDirectory() as name:
            folder, langs = Path(name), run.manifest.langs
            for file in map(dictionary_file, langs):
                shutil.copyfile(run.text_folder / file, folder / file)
            write_stock_tokenizer(flags, folder, langs, run.model.source_langs)
            warn_if_takes_subwords(path, folder, langs[0])
            manifest = folders.describe(folder, "run", langs, **run.manifest.details | {"tokenizer": STOCK_TOKENIZER})
            yield replace(run, manifest=manifest, text_folder=folder)


def _open_stock(path: Path, data: Path | None) -> Run | None:
    """Open a checkpoint of `fairseq-train`. Return None if `path` belongs to a run of `laddernmt train`."""
    if path.is_dir() and (path / folders.MANIFEST_FILE).exists():
        return None
    checkpoint = lookup.find_any_checkpoint(path)
    state = read_state(checkpoint)
    options = model_options(state, checkpoint, _MODELS)
    is_ours = ARCH_MODEL_NAME_REGISTRY[options.arch] in OWN_MODELS
    has_run = TEXT_FILES_KEY in state or (lookup.folder_of(checkpoint) / folders.MANIFEST_FILE).exists()
    # Without the dictionaries' checksums, only the user can vouch for the data.
    can_check_data = DICTIONARIES_KEY in state.get("task_state", {}) and RUN_KEY not in state
    if is_ours and (has_run or not (data or can_check_data)):
        return None
    trained_on, langs = stored_origin(state)
    advice = f"{checkpoint} is from stock fairseq: give the folder that it was trained on as `data`"
    if not (folder := data or trained_on):
        raise OptionError(advice)
    try:
        data_langs, tokenizer = _describe_dictionaries(folder, langs)
    except (UserError, OSError) as error:
        raise OptionError(f"{advice} ({error})") from None
    # Without -s and -t, fairseq-train went the way that the data's files are named.
    langs = langs or data_langs
    require_option(set(langs) == set(data_langs), advice)
    details = dict(tokenizer=tokenizer, arch=options.arch, flags={}, lr_scheduler=[])
    model: Any
    if is_ours:
        model = own_model(checkpoint, state, folder, langs)
    else:
        model = StockModel(load_direction(checkpoint, folder, langs[0], langs[1], False, _MODELS), langs, options)
        if not data:
            logger.warning("Taking the dictionaries of %s from %s. Only their size can be checked.", checkpoint, folder)
    if len(model.source_langs) == 1:
        langs = [*model.source_langs, model.other(*model.source_langs)]
        details[folders.SOURCE_LANGS] = model.source_langs
    return Run(model, folders.describe(folder, "run", langs, **details), folder, folder)


def _describe_dictionaries(folder: Path, stored_langs: list[str]) -> tuple[list[str], str | None]:
    """Return a data folder's languages and its tokeniser. A published model's folder may hold only dictionaries."""
    if (folder / folders.MANIFEST_FILE).exists() or not stored_langs:
        langs, details = folders.describe_data(folder)
        return langs, details["tokenizer"]
    for lang in stored_langs:
        require(folders.is_safe_language(lang), "its languages have no plain names")
        require((folder / dictionary_file(lang)).is_file(), f"{folder / dictionary_file(lang)} is missing")
    return stored_langs, None
