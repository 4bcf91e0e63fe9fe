"""Opening a checkpoint of stock fairseq as if it were a run. It translates one way, with its data's tokeniser."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairseq.models import ARCH_MODEL_NAME_REGISTRY, FairseqEncoderDecoderModel
from torch import nn

from .. import folders
from ..decoding.option_errors import OptionError, require_option
from ..errors import UserError
from .allowed import OWN_MODELS, STOCK_TEACHERS, model_options
from .runs import Run, open_run
from .state import read_state
from .teacher import load_autoregressive, stored_origin


class OneWayModel(nn.Module):
    """A stock model, with as much of a two-way Transformer's interface as translating and exporting need."""

    def __init__(self, model: FairseqEncoderDecoderModel, langs: list[str], cfg: Any) -> None:
        super().__init__()
        self.model, self.langs, self.cfg = model, langs, cfg

    def direction(self, source_lang: str) -> FairseqEncoderDecoderModel:
        assert source_lang == self.langs[0]
        return self.model

    def other(self, lang: str) -> str:
        return self.langs[1 - self.langs.index(lang)]


@contextmanager
def open_run_or_stock(path: Path, data: Path | None = None) -> Iterator[Run]:
    """Open a run, or a stock checkpoint. The latter needs the `prepare` folder that it was trained on, as `data`."""
    if stock := _open_stock(path, data):
        yield stock
    else:
        with open_run(path) as run:
            yield run


def _open_stock(path: Path, data: Path | None) -> Run | None:
    """Return None if `path` holds one of our own models."""
    if path.is_dir() and (path / folders.MANIFEST_FILE).exists():
        return None
    checkpoint = folders.find_any_checkpoint(path)
    state = read_state(checkpoint)
    options = model_options(state, checkpoint, OWN_MODELS | STOCK_TEACHERS)
    if ARCH_MODEL_NAME_REGISTRY[options.arch] in OWN_MODELS:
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
    model = OneWayModel(load_autoregressive(checkpoint, folder, langs[0], langs[1], alone=False), langs, options)
    details = dict(tokenizer=prepared.details["tokenizer"], arch=options.arch, flags={}, lr_scheduler=[])
    manifest = folders.describe(folder, "run", langs, **details, **{folders.SOURCE_LANGS: langs[:1]})
    return Run(model, manifest, folder, folder)
