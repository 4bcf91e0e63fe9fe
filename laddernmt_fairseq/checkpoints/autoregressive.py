"""Opening one direction of an autoregressive checkpoint, ours or from stock fairseq."""

import logging
from pathlib import Path

from fairseq.data import data_utils
from fairseq.models import FairseqEncoderDecoderModel

from ..base.errors import UserError, require
from ..models.transformer import DualTransformer
from ..store import lookup
from ..store.allow_list import OWN_MODELS, STOCK_TEACHERS, model_options, stored_settings
from ..store.checkpoint_file import State, read_state
from ..store.checkpoint_text import stored_data, text_folder
from ..subwords.symbols import count_words
from ..subwords.vocabulary import Vocabulary, dictionary_file
from .runs import task_for

logger = logging.getLogger(__name__)

NOT_AUTOREGRESSIVE = "is not autoregressive: train the teacher with --arch dual_transformer"


def load_autoregressive(
    path: Path, data: Path, source_lang: str, target_lang: str, alone: bool
) -> FairseqEncoderDecoderModel:
    """Load one direction of a checkpoint, ours or stock. `alone` means that it must serve both directions."""
    return load_direction(path, data, source_lang, target_lang, alone, OWN_MODELS | STOCK_TEACHERS)


def load_direction(
    path: Path, data: Path, source_lang: str, target_lang: str, alone: bool, models: frozenset[str]
) -> FairseqEncoderDecoderModel:
    """Do `load_autoregressive` for any of these `models` that has an encoder and a decoder of fairseq's."""
    checkpoint = lookup.find_any_checkpoint(path)
    state = read_state(checkpoint)
    options = model_options(state, checkpoint, models)
    trained_on, langs = stored_origin(state)
    require_languages(path, langs, source_lang, target_lang)
    with text_folder(checkpoint, state) as beside:
        for lang in source_lang, target_lang:
            require_same_dictionary(path, [beside, checkpoint.resolve().parent, trained_on or beside], data, lang)
    try:
        task = task_for(data, source_lang, target_lang)
        task.load_state_dict(state.get("task_state", {}))
        model = task.build_model(options, from_checkpoint=True)
        model.load_state_dict(state["model"], model_cfg=options)
    except (RuntimeError, ValueError) as error:
        names = " and ".join(str(data / dictionary_file(lang)) for lang in (source_lang, target_lang))
        raise UserError(f"the teacher {path} does not fit the dictionaries {names}") from error
    except Exception as error:  # A wrong option can cause any kind of error.
        raise UserError(f"{checkpoint} is damaged: its options describe no model") from error
    if isinstance(model, DualTransformer):
        require(source_lang in model.source_langs, wrong_way(path, source_lang, target_lang))
        return model.direction(source_lang).eval()
    require(isinstance(model, FairseqEncoderDecoderModel), f"{path} {NOT_AUTOREGRESSIVE}")
    require(langs in ([], [source_lang, target_lang]), wrong_way(path, source_lang, target_lang))
    if not langs:
        require(not alone, f"{path} is a stock model, so it translates only one way")
        logger.warning("%s does not say which way it translates; taking %s to %s.", path, source_lang, target_lang)
    return model.eval()


def stored_origin(state: State) -> tuple[Path | None, list[str]]:
    """Return the folder that a checkpoint was trained on, and its source and target language if they are known."""
    settings, folder = stored_settings(state, "task"), stored_data(state)
    langs = [settings.get("source_lang"), settings.get("target_lang")]
    if not all(langs) and folder and folder.is_dir():
        langs = data_utils.infer_language_pair(str(folder))
    return folder, list(map(str, langs)) if all(langs) else []


def require_same_dictionary(teacher: Path, places: list[Path], data: Path, lang: str) -> None:
    """Refuse a teacher whose dictionary, in the first of the `places` that has one, differs from that of `data`."""
    name = dictionary_file(lang)
    place = next((place for place in places if (place / name).is_file()), None)
    if place is None:
        logger.warning("Only the size of %s's %s can be checked: put that file beside it.", teacher, name)
        return
    try:
        theirs, ours = (Vocabulary.load(folder, lang).symbols for folder in (place, data))
    except UnicodeError:
        raise UserError(f"{place / name} is damaged") from None
    require(
        theirs[: count_words(theirs)] == ours[: count_words(ours)],
        f"the teacher {teacher} has another {name} than {data}: train it on that data, or with its dictionaries",
    )


def wrong_way(teacher: Path, source: str, target: str) -> str:
    """Return the message for a one-way teacher that is given for the direction that it lacks."""
    return f"{teacher} translates only from {target} to {source}, but is given for {source} to {target}"


def require_languages(teacher: Path, langs: list[str], source_lang: str, target_lang: str) -> None:
    require(
        not langs or set(langs) == {source_lang, target_lang},
        f"{teacher} translates {' and '.join(langs)}, not {source_lang} and {target_lang}",
    )
