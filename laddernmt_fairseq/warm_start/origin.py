"""Opening the teacher that --init-from names: a run, a checkpoint, or hf:NAME."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairseq.models import ARCH_MODEL_NAME_REGISTRY

from ..base.direction import Direction
from ..base.errors import UserError, require
from ..checkpoints.autoregressive import load_autoregressive
from ..distillation.hub import HubModel, HubTranslator
from ..store import lookup
from ..store.allow_list import OWN_MODELS, STOCK_TEACHERS, model_options, stored_one_way_source
from ..store.checkpoint_file import read_state
from . import from_fairseq, from_hub
from .teacher import Teacher

HUB = "hf:"


def is_one_way(origin: str) -> bool:
    """Return whether the teacher can start only one direction."""
    if origin.startswith(HUB):
        return True
    state = read_state(checkpoint := _checkpoint(origin))
    options = model_options(state, checkpoint, OWN_MODELS | STOCK_TEACHERS)
    return ARCH_MODEL_NAME_REGISTRY[options.arch] not in OWN_MODELS or bool(stored_one_way_source(state))


def require_loadable(model: HubModel, direction: Direction) -> None:
    """Refuse a Hugging Face model that cannot start this direction, before its weights are downloaded."""
    with blaming(HUB + model.name):
        from_hub.shape_of(model.config)
        require(model.prompt(*direction), f"it does not translate from {direction.source} to {direction.target}")


def open_teacher(origin: str, data: Path, direction: Direction) -> Teacher:
    """Load one direction of the teacher. One of fairseq's must have the dictionaries of `data`."""
    if origin.startswith(HUB):
        return _open_hub_model(HubModel(origin.removeprefix(HUB)), direction)
    checkpoint = _checkpoint(origin)
    model = load_autoregressive(checkpoint, data, *direction, alone=False)
    options = model_options(read_state(checkpoint), checkpoint, OWN_MODELS | STOCK_TEACHERS)
    with blaming(origin):
        return from_fairseq.load(model, getattr(options, "tie_embeddings", "none"))


def _checkpoint(origin: str) -> Path:
    require(not lookup.find_any_export(Path(origin)), f"--init-from {origin} is an export: give its run")
    return lookup.find_any_checkpoint(Path(origin))


def _open_hub_model(model: HubModel, direction: Direction) -> Teacher:
    require_loadable(model, direction)
    prompt = model.prompt(*direction)
    assert prompt
    weights = model.read_weights()
    with blaming(HUB + model.name):
        *prefix, end = HubTranslator(model, prompt).encode([""])[0]
        require(end == model.tokenizer.eos_token, "its tokeniser puts the language after the sentence")
        return from_hub.load(weights, model.tokenizer, prefix)


@contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Put the teacher's name before the reason why it is refused."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{origin} cannot start a student: {error}") from None
