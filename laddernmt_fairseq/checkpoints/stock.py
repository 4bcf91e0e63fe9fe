"""Opening a checkpoint of stock `fairseq-train` as if it were a run, with the tokeniser of its data."""

import logging
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from fairseq.models import ARCH_MODEL_NAME_REGISTRY, FairseqEncoderDecoderModel
from torch import nn

from ..base.errors import UserError
from ..decoding.options import OptionError, require_option
from ..store import folders, lookup
from ..store.allow_list import OWN_MODELS, STOCK_TEACHERS, model_options
from ..store.checkpoint_file import read_state
from ..store.checkpoint_text import TEXT_FILES_KEY
from ..tasks.origin import DICTIONARIES_KEY, RUN_KEY
from .autoregressive import load_autoregressive, stored_origin
from .runs import Run, open_run, own_model

logger = logging.getLogger(__name__)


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


def open_run_or_stock(path: Path, data: Path | None = None) -> AbstractContextManager[Run]:
    """Open a run, or a stock checkpoint. The latter needs the `prepare` folder that it was trained on, as `data`."""
    return nullcontext(stock) if (stock := _open_stock(path, data)) else open_run(path)


def _open_stock(path: Path, data: Path | None) -> Run | None:
    """Open a checkpoint of `fairseq-train`. Return None if `path` belongs to a run of `laddernmt train`."""
    if path.is_dir() and (path / folders.MANIFEST_FILE).exists():
        return None
    checkpoint = lookup.find_any_checkpoint(path)
    state = read_state(checkpoint)
    options = model_options(state, checkpoint, OWN_MODELS | STOCK_TEACHERS)
    is_ours = ARCH_MODEL_NAME_REGISTRY[options.arch] in OWN_MODELS
    has_run = TEXT_FILES_KEY in state or (lookup.folder_of(checkpoint) / folders.MANIFEST_FILE).exists()
    # Without the dictionaries' checksums, only the user can vouch for the data.
    can_check_data = DICTIONARIES_KEY in state.get("task_state", {}) and RUN_KEY not in state
    if is_ours and (has_run or not (data or can_check_data)):
        return None
    trained_on, langs = stored_origin(state)
    advice = f"{checkpoint} is from stock fairseq: give the `laddernmt prepare` folder that it was trained on as `data`"
    if not (folder := data or trained_on):
        raise OptionError(advice)
    try:
        prepared = folders.read_manifest(folder, "data")
    except (UserError, OSError) as error:
        raise OptionError(f"{advice} ({error})") from None
    require_option(prepared.details["tokenizer"], advice)
    # Without -s and -t, fairseq-train went the way that the data's files are named.
    langs = langs or prepared.langs
    require_option(set(langs) == set(prepared.langs), advice)
    details = dict(tokenizer=prepared.details["tokenizer"], arch=options.arch, flags={}, lr_scheduler=[])
    model: Any
    if is_ours:
        model = own_model(checkpoint, state, folder, langs)
    else:
        model = StockModel(load_autoregressive(checkpoint, folder, langs[0], langs[1], alone=False), langs, options)
        if not data:
            logger.warning("Taking the dictionaries of %s from %s. Only their size can be checked.", checkpoint, folder)
    if len(model.source_langs) == 1:
        langs = [*model.source_langs, model.other(*model.source_langs)]
        details[folders.SOURCE_LANGS] = model.source_langs
    return Run(model, folders.describe(folder, "run", langs, **details), folder, folder)
