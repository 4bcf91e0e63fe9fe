"""The steps from a public teacher and some text to an export: translate, prepare, train, export and compare."""

import gc
import hashlib
import logging
import shutil
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import torch

from .. import native
from ..base import machine
from ..base.direction import Direction
from ..base.errors import UserError, require
from ..base.languages import default_tokenizer, require_language_pair
from ..config.presets import STUDENT
from ..corpus.prepare import prepare
from ..distillation.hub import HubModel
from ..distillation.hub_vocabulary import read_tokenizers
from ..evaluation.scores import Settings
from ..export.run import ExportOptions, export
from ..files import atomic
from ..inference.translator import Translator
from ..store import checkpoint_file, checksums, folders
from ..training.flags import INIT_FLAG
from ..training.launch import train
from ..training.run_folder import LAST_CHECKPOINT, has_checkpoint
from ..warm_start.origin import require_loadable
from . import budget, text
from .ledger import DONE, EXPORT, TRAIN, TRANSLATE, Ledger, State, read_state
from .translations import Translations, running_teacher

logger = logging.getLogger(__name__)

DEFAULT_MINUTES = 30.0
TRANSLATIONS = "translations"
# So many sentences compare the student with its teacher, and as many again validate it. Each is at most a tenth of all.
HELD_OUT_LINES = 300


@dataclass(frozen=True)
class ConvertOptions:
    """The flags of `laddernmt convert`."""

    teacher: str  # Its name or folder, without "hf:".
    direction: Direction
    texts: list[Path]
    target_texts: list[Path]
    minutes: float | None = None  # By default, those of the conversion that is resumed.
    encoding: str | None = None


def convert(out: Path, options: ConvertOptions, started: float) -> dict[str, Any]:
    """Convert into `out`, or go on there, and return the report. `started` is the command's `time.monotonic()`."""
    read_state(out)  # Refuses a folder of other work before the slow checks.
    conversion = _Conversion(out, options)
    out.mkdir(parents=True, exist_ok=True)
    with atomic.locked(out, out):
        state = read_state(out)
        # With no translations to keep, a refused teacher must not bar another from this folder.
        if not state or (state.work != conversion.work and not (out / TRANSLATIONS).exists()):
            state = State(conversion.work, DEFAULT_MINUTES)
        for part, ours in conversion.work.items():
            require(state.work.get(part) == ours, f"{out} was begun with another {part}: choose another --out")
        conversion.run(Ledger(out, state, started))
    return state.report


class _Conversion:
    def __init__(self, out: Path, options: ConvertOptions) -> None:
        """Refuse all that can be refused before the work."""
        self._out, self._options, self._name = out, options, f"hf:{options.teacher}"
        source, target = options.direction
        require_language_pair([source, target])
        native.require_built("the student runs in C++", "install a compiler, and then this package again")
        self._sentences = text.read_sentences(options.texts, options.encoding, source)
        self._sample = self._sentences[: text.MIN_SENTENCES]
        self._target_characters = text.count_characters(options.target_texts, options.encoding, target)
        self._held_out = min(HELD_OUT_LINES, len(self._sentences) // 10)
        self._teacher = HubModel(options.teacher)
        require_loadable(self._teacher, options.direction)
        prompt = self._teacher.prompt(source, target)
        assert prompt
        if prompt.guessed:
            logger.warning("%s does not say what it translates; taking %s to %s.", self._name, source, target)
        self._prompt, self._tokenizers = prompt, read_tokenizers(self._teacher, options.direction)
        self._gpus = machine.gpu_count()
        self._parameters = 0 if self._gpus else self._teacher.read_weights().num_parameters()
        sentences = hashlib.sha256("\n".join(self._sentences).encode()).hexdigest()
        self.work = {"direction": options.direction.file_stem, "teacher": self._teacher.digest(), "text": sentences}

    def run(self, ledger: Ledger) -> None:
        self._ledger, state = ledger, ledger.state
        self._translations = Translations(self._out / TRANSLATIONS, self._sentences)
        if state.step == TRAIN:
            ledger.refund_unsaved(_trained_seconds(self._out / f"student-{state.student}" / "run"))
        self._reconsider(state)
        if state.step == DONE:
            logger.info("%s is already converted. With more --minutes, it goes on.", self._out)
            return
        with ledger.counting():
            student = self._out / f"student-{state.student}"
            if state.step == TRANSLATE:
                self._translate()
                torch.set_num_threads(machine.core_count())  # Each of the teacher's workers had one.
                gc.collect()
                torch.cuda.empty_cache()
                ledger.go_to(TRAIN)
            if state.step == TRAIN:
                self._prepare(student)
                self._train(student)
                ledger.go_to(EXPORT)
            self._export(student)
            state.report = self._compare()
            ledger.go_to(DONE)

    def _reconsider(self, state: State) -> None:
        """Go back to an earlier step if there is more time than before, or other text for the language model."""
        minutes = float(self._options.minutes or state.minutes)
        target_texts = list(map(checksums.digest, self._options.target_texts))
        if minutes > state.minutes and state.step != TRANSLATE:
            # More text changes the dictionaries, so it takes a new student. That pays only if it trains for longer.
            if minutes >= 2 * state.minutes and len(self._translations) < len(self._sentences):
                state.step, state.student = TRANSLATE, state.student + 1
            else:
                state.step = TRAIN
        elif state.step == DONE and (target_texts != state.target_texts or not (self._out / "model").exists()):
            state.step = EXPORT
        state.minutes, state.target_texts = minutes, target_texts

    def _working_seconds(self) -> float:
        """Return the time that is left for the teacher and the student."""
        lines = len(self._translations)
        characters = self._target_characters + lines * sum(map(len, self._sample)) // len(self._sample)
        return self._ledger.seconds_left - budget.finish_seconds(
            60 * self._ledger.state.minutes, characters, self._parameters
        )

    def _translate(self) -> None:
        translations, sample = self._translations, self._sample
        devices = [f"cuda:{number}" for number in range(self._gpus)] or ["cpu"] * machine.core_count()
        logger.info("[1/4] %s translates, on %s.", self._name, _hardware(self._gpus))
        split = self._tokenizers[self._options.direction.source].split
        tokens = sum(len(split(line)) + 1 for line in sample) / len(sample)
        student_cost = tokens * budget.student_seconds_per_token(self._teacher.read_weights().get_encoder(), self._gpus)

        def wanted() -> int:
            done, costs = len(translations) - 2 * self._held_out, (translations.seconds_per_line, student_cost)
            return max(self._held_out - done, budget.more_lines(self._working_seconds(), done, *costs))

        with running_teacher(self._teacher, self._prompt, devices, sample) as translate:
            if not len(translations):
                translations.extend(translate, len(sample), self._name)
            translations.extend_while(translate, wanted, self._name)
        logger.info(
            "The teacher has translated %d of the text's %d sentences.", len(translations), len(self._sentences)
        )

    def _prepare(self, student: Path) -> None:
        data, corpus, held_out = student / "data", student / "corpus", self._held_out
        if (data / folders.MANIFEST_FILE).exists():
            return
        logger.info("[2/4] Preparing the data.")
        shutil.rmtree(data, ignore_errors=True)  # A kill may have left a part.
        corpus.mkdir(parents=True, exist_ok=True)
        rows = {"test": (0, held_out), "valid": (held_out, 2 * held_out), "train": (2 * held_out, None)}
        for split, (start, end) in rows.items():
            pairs = self._translations.pairs(start, end)
            for side, lang in enumerate(self._options.direction):
                with atomic.new_file(corpus / f"{split}.{lang}") as scratch:
                    scratch.write_text("".join(f"{pair[side]}\n" for pair in pairs), encoding="utf-8")
        prefixes = {split: corpus / split for split in reversed(rows)}
        prepare(list(self._options.direction), prefixes, data, None, "utf-8", teacher=self._tokenizers)

    def _train(self, student: Path) -> None:
        run, seconds = student / "run", self._working_seconds()
        if seconds > 0:
            logger.info("[3/4] The student trains for %.1f minutes.", seconds / 60)
            self._ledger.start_training(trained := _trained_seconds(run))
            train(student / "data", STUDENT, run, (trained + seconds) / 60, [f"{INIT_FLAG}={self._name}"])
        spent = f"the {self._ledger.state.minutes:g} minutes are spent before the student could train"
        require(has_checkpoint(run), f"{spent}: run this again with more --minutes, which keeps the work so far")

    def _export(self, student: Path) -> None:
        """Export beside the run first, so that an earlier model stays in its place until the new one is whole."""
        logger.info("[4/4] Exporting.")
        new, model, options = student / "model", self._out / "model", self._options
        shutil.rmtree(new, ignore_errors=True)
        lm_texts = [(options.direction.target, path) for path in options.target_texts]
        try:
            export(
                student / "run", new, ExportOptions(data=student / "data", lm_texts=lm_texts, encoding=options.encoding)
            )
        except UserError as error:
            raise UserError(f"{error}. The student is trained: `laddernmt export` takes {student / 'run'}") from None
        if model.exists():
            earlier = next(path for number in count(1) if not (path := self._out / f"earlier-model-{number}").exists())
            model.rename(earlier)
            logger.info("The earlier model is now %s.", earlier)
        new.rename(model)

    def _compare(self) -> dict[str, Any]:
        """Score the export against the teacher's translations of the held-out sentences, and time it."""
        source, target = self._options.direction
        sentences, references = map(list, zip(*self._translations.pairs(0, self._held_out), strict=True))
        translator = Translator.load(self._out / "model")
        translator.translate(self._sentences[-20:], source)  # The first call prepares much.
        start = time.perf_counter()
        outputs = translator.translate(sentences, source)
        speed = len(outputs) / (time.perf_counter() - start)
        measures = Settings(default_tokenizer(target, references)).measures()
        return {name: measures[name].score(outputs, [references]) for name in ("bleu", "chrf")} | {
            "held_out": len(outputs),
            "translated": len(self._translations),
            "student": {"sentences_per_second": speed, "on": _hardware(0)},
            "teacher": {"sentences_per_second": 1 / self._translations.seconds_per_line, "on": _hardware(self._gpus)},
        }


def _trained_seconds(run: Path) -> float:
    """Return the training time that a run has saved, which its time limit includes."""
    if not (run / LAST_CHECKPOINT).exists():
        return 0.0
    return float(checkpoint_file.read_state(run / LAST_CHECKPOINT)["extra_state"]["previous_training_time"])


def _hardware(gpus: int) -> str:
    number, kind = (gpus, "GPU") if gpus else (machine.core_count(), "core")
    return f"{number} {kind}{'s' * (number > 1)}"
