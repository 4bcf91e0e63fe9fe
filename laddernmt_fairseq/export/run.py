"""Export a run: choose its engine, and learn from its data what that engine can use."""

import logging
import tempfile
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .. import native
from ..base import installation
from ..base.direction import Direction
from ..base.errors import UserError, require
from ..checkpoints.runs import Run, task_for
from ..checkpoints.stock import open_run_or_stock
from ..config.presets import STUDENT
from ..corpus.binary import read_tokens, target_split
from ..corpus.earlier import earlier_data
from ..files import atomic
from ..files.lines import read_lines
from ..inference.ctranslate_engine import require_ctranslate2
from ..info.provenance import manifest_with_provenance
from ..nn.heads import HEADS
from ..subwords.codec import STOCK_TOKENIZER, Codec
from ..subwords.stock import StockFlags
from ..subwords.vocabulary import Vocabulary
from .calibration import training_samples
from .check import TOLERANCE
from .ctranslate_writer import write_ctranslate2
from .engines import ONNX_MODULES, engines_for, require_some_engine, teacher_forms
from .shortlist import learn_from_corpora
from .student_shortlist import learn_for_student

if TYPE_CHECKING:
    from ..decoding.lm_search import LatticesOf, LmSearch

logger = logging.getLogger(__name__)

SHORTLISTED_ARCHS = ("ladder_fullynat_fast", "ladder_fullynat_fast_tiny", STUDENT)


@dataclass(frozen=True)
class ExportOptions:
    """The flags of `laddernmt export`. None leaves the choice to the model."""

    engine: str | None = None
    shortlist: bool | None = None
    data: Path | None = None
    lm: bool | None = None
    lm_texts: list[tuple[str, Path]] = field(default_factory=list)  # Each with its language.
    encoding: str | None = None
    tolerance: float = TOLERANCE
    more_data: list[Path] = field(default_factory=list)  # With the same vocabulary as `data`.
    stock_flags: StockFlags = StockFlags()

    @property
    def needs_lm(self) -> bool:
        return bool(self.lm or self.lm_texts)


def export(path: Path, out: Path, options: ExportOptions | None = None) -> None:
    """Export a run folder, a checkpoint in one, or an average."""
    options = options or ExportOptions()
    require(not (options.lm is False and options.lm_texts), "--lm-text is for the language model: leave out --no-lm")
    atomic.require_vacant(out)
    with open_run_or_stock(path, options.data, options.stock_flags) as run:
        details = run.manifest.details
        if details["tokenizer"] == STOCK_TOKENIZER and options.data and not any(options.data.glob("train*.idx")):
            options = replace(options, data=None)  # It has given a stock checkpoint its dictionaries, and has no more.
        engine = _choose_engine(path, run, options)
        lm = _can_search(run, engine) and options.lm is not False
        shortlist = options.shortlist
        if shortlist is None:
            shortlist = engine != "ctranslate2" and bool(options.data or details["arch"] in SHORTLISTED_ARCHS)
        is_student = engine == "native" and bool(teacher_forms(run.model.cfg))
        data = _find_data(run, options, lm, shortlist, is_student)
        corpora = {folder: target_split(folder) for folder in [data, *_more_data(run, data, options)]} if data else {}
        texts = [(lang, _read_lm_text(run, lang, file, options.encoding)) for lang, file in options.lm_texts]
        for folder, split in list(corpora.items())[1:]:
            texts += [(lang, read_tokens(folder, split, run.manifest.langs, lang)) for lang in _target_langs(run)]

        directions = {each.source: each for each in run.manifest.directions}
        shortlists = None
        if data and shortlist and is_student:
            shortlists = {
                lang: learn_for_student(corpora, langs, run.model.head_from(lang).output)
                for lang, langs in directions.items()
            }
        elif data and shortlist:
            shortlists = {lang: learn_from_corpora(corpora, langs) for lang, langs in directions.items()}
        manifest = manifest_with_provenance(run, path, options.data)
        arguments = run.model, run.text_folder, out, manifest, shortlists, options.tolerance
        if engine == "native":
            from .native_writer import write_native

            samples = training_samples(data, run.manifest.langs) if data and is_student else None
            write_native(*arguments, partial(_learn_search, run, data, texts) if data and lm else None, samples)
        elif engine == "onnx":
            from .onnx_writer import write_onnx

            write_onnx(*arguments)
        else:
            write_ctranslate2(*arguments)


def _choose_engine(path: Path, run: Run, options: ExportOptions) -> str:
    engines = engines_for(path, run)
    engine = options.engine or engines[0]
    holds = f"{path} holds a {run.manifest.details['arch']}"
    require(engine in engines, f"{holds}, which takes --engine {' or '.join(engines)}")
    require(
        _can_search(run, engine) or not options.needs_lm, "only a CTC model in --engine native has a language model"
    )
    if engine == "ctranslate2":
        require_ctranslate2(f"{holds} and exports to CTranslate2")
    elif forms := ", ".join(teacher_forms(run.model.cfg)):
        require(engine == "native", f"{path} has {forms}, which ONNX lacks: export with --engine native")
        native.require_built(f"{path} has {forms}, which needs the native engine")
    if engine == "onnx" and (reason := installation.why_missing(*ONNX_MODULES)):
        raise UserError(f"--engine onnx: {reason}")
    if engine == "native" and (reason := native.why_missing()):
        require_some_engine()
        require(not (options.engine or options.needs_lm), f"{reason}: export with --engine onnx, and no language model")
        logger.warning("Writing ONNX, which is slower and has no language model, since %s.", reason)
        return "onnx"
    return engine


def _can_search(run: Run, engine: str) -> bool:
    """Return whether the export could search with a language model."""
    return engine == "native" and HEADS[run.model.cfg.head].has_ctc_slots


def _find_data(run: Run, options: ExportOptions, lm: bool, shortlist: bool, is_student: bool) -> Path | None:
    """Return the training data, if the export can use it. It is an error to lack it only if the user counts on it."""
    if not (lm or shortlist or is_student):
        return None
    try:
        return run.training_data(options.data)
    except UserError as error:
        fault = f"{error}: name the training data with --data"
        require(not (options.data or options.shortlist or options.needs_lm), fault)
    if lm:
        logger.warning("The export has no language model, so it decodes greedily and translates worse. %s", fault)
    if shortlist:
        logger.warning("The export has no shortlist, so it is slower. %s", fault)
    if is_student:
        logger.warning("The export is calibrated on random words, so it is less exact. %s", fault)
    return None


def _more_data(run: Run, data: Path, options: ExportOptions) -> list[Path]:
    """Return the further data that the user names, or else that of the model from which this one was fine-tuned."""
    if options.more_data or "--finetune-from-model" not in run.manifest.details["flags"]:
        return list(map(run.training_data, options.more_data))
    found = []
    for folder in earlier_data(data):
        try:
            found.append(run.training_data(folder))
            logger.info("The export also learns from the earlier text in %s.", folder)
        except UserError as error:
            logger.warning("The export leaves out the earlier text: %s. A second --data can name it.", error)
    return found


def _target_langs(run: Run) -> list[str]:
    return [direction.target for direction in run.manifest.directions]


def _read_lm_text(run: Run, lang: str, path: Path, encoding: str | None) -> np.ndarray:
    """Return the tokens of a raw text, which stay in a temporary file."""
    targets = _target_langs(run)
    has = f"has {' and '.join(run.manifest.langs)}" if targets[1:] else f"translates only into {targets[0]}"
    require(lang in targets, f"--lm-text {lang}={path}: the model {has}")
    codec, vocabulary = Codec.load(run.text_folder, lang), Vocabulary.load(run.text_folder, lang)
    with atomic.naming_a_full_disk(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
        for subwords in filter(None, map(codec.subwords, read_lines(path, encoding))):
            file.write(np.array(vocabulary.to_ids(subwords), np.int32).tobytes())
        require(file.tell(), f"{path} holds no text")
        file.flush()
        return np.memmap(file, np.int32, "r")


def _learn_search(
    run: Run, data: Path, texts: list[tuple[str, np.ndarray]], direction: Direction, lattices_of: "LatticesOf"
) -> "LmSearch":
    from ..decoding.lm_search import learn_search

    more_texts = [tokens for lang, tokens in texts if lang == direction.target]
    bleu = task_for(data, *direction).bleu_counters[direction.target]
    blank_penalty = float(run.model.head_from(direction.source).setting)
    return learn_search(data, direction, lattices_of, bleu, blank_penalty, more_texts)
