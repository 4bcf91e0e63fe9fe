"""From a data folder and its translations to a folder for `--task bidirectional_kd`."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from .. import folders, machine
from ..checkpoints.teacher import defining_file, load_teachers
from ..corpus.binary import DISTILLED_SPLIT, read_split, require_whole, split_prefix, write_split
from ..corpus.prepare import MAX_TRAINING_SUBWORDS
from ..corpus.sources import find_text
from ..errors import require
from ..text.symbols import EOS, FIRST_WORD, count_words
from ..text.vocabulary import Vocabulary
from .outside import read_translations
from .teaching import translate_corpus
from .workspace import workspace

logger = logging.getLogger(__name__)

# Gives the translations into a language, and may keep its progress in a folder.
Translations = Callable[[str, Path], Iterable[list[int]]]


def distill_teacher(
    data: Path,
    teacher: Path,
    reverse_teacher: Path | None,
    out: Path,
    beam: int,
    threads: int | None,
    device: str | None,
) -> None:
    """`teacher` translates the data's first language, and the second too unless there is a `reverse_teacher`."""
    langs, _ = folders.describe_data(data)
    require_whole(data)
    first, second = langs
    paths = {first: teacher, second: reverse_teacher or teacher}
    if export := next(filter(None, map(folders.find_any_export, paths.values())), None):
        require(device != "cuda", f"{export} is an export, which runs on the CPU; give its run for --device cuda")
        device = "cpu"
    devices = _devices(device, threads)
    models = load_teachers(paths, data, len(devices))
    # A single-threaded worker for each core is the fastest, and makes the output the same on any number of cores.
    torch.set_num_threads(1)

    def translations(lang: str, work: Path) -> Iterator[list[int]]:
        source = first if lang == second else second
        sources = read_split(data, "train", langs, source)
        return translate_corpus(models[source], sources, beam, devices, work / f"{source}-{lang}")

    checkpoints = [folders.digest(defining_file(path)) for path in paths.values()]
    _write_data(data, out, {"teachers": checkpoints, "beam": beam}, translations)


def distill_translations(data: Path, prefix: Path, out: Path, encoding: str) -> None:
    """`prefix`.<lang> holds the translations into each language."""
    langs, _ = folders.describe_data(data)
    require_whole(data)
    files = {lang: find_text(prefix, lang) for lang in langs}
    pairs = len(read_split(data, "train", langs, langs[0]))
    lines = {lang: read_translations(files[lang], encoding, data, lang, pairs) for lang in langs}
    origin = {"translations": [folders.digest(path) for path in files.values()], "encoding": encoding}
    _write_data(data, out, origin, lambda lang, _: lines[lang])


def _devices(device: str | None, threads: int | None) -> list[str]:
    gpus = [f"cuda:{number}" for number in range(machine.gpu_count())]
    require(gpus or device != "cuda", "--device cuda: torch finds no GPU")
    return gpus if gpus and device != "cpu" else ["cpu"] * (threads or machine.core_count())


def _write_data(data: Path, out: Path, origin: dict[str, Any], translations: Translations) -> None:
    langs, details = folders.describe_data(data)
    raw = [folders.digest(path) for path in sorted(data.glob("train.*"))]
    manifest = folders.describe(data, "data", langs, **details | {"distilled": origin | {"train": raw}})
    with workspace(out, manifest) as work:
        if work is None:
            logger.info("%s is already distilled.", out)
            return
        for lang in reversed(langs):
            symbols = Vocabulary.load(data, lang).symbols
            references = read_split(data, "train", langs, lang)
            lines = _mend(translations(lang, work.progress), references, count_words(symbols), lang)
            write_split(split_prefix(work.result, DISTILLED_SPLIT, langs, lang), lines, len(symbols))
        for path in data.iterdir():
            if path.is_file() and not path.name.startswith((f"{DISTILLED_SPLIT}.", folders.MANIFEST_FILE)):
                shutil.copyfile(path, work.result / path.name)
    logger.info("Distilled %d pairs both ways into %s.", len(references), out)


def _mend(lines: Iterable[list[int]], references: Any, words: int, lang: str) -> Iterator[list[int]]:
    """Drop control symbols. If the rest is empty or far too long, the line keeps its reference."""
    kept = 0
    for number, line in enumerate(lines):
        tokens = [token for token in line if FIRST_WORD <= token < words]
        reference = references[number]
        usable = 0 < len(tokens) <= max(MAX_TRAINING_SUBWORDS, len(reference))
        kept += not usable
        yield [*tokens, EOS] if usable else reference.tolist()
    if kept:
        logger.warning("%d translations into %s were empty or too long; those lines keep their reference.", kept, lang)
