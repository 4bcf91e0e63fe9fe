"""From a data folder and its translations to a folder for `--task bidirectional_kd`."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from ..base import machine
from ..base.errors import require
from ..corpus.binary import DISTILLED_SPLIT, read_split, require_whole, split_prefix, write_split
from ..corpus.coverage import Coverage
from ..corpus.sources import find_text
from ..decoding.options import DEFAULT_LENPEN
from ..store import checksums, folders, lookup
from ..subwords.symbols import count_words
from ..subwords.vocabulary import Vocabulary
from . import monolingual
from .outside import read_translations
from .teachers import HUB_PREFIX, Langs, OpenTeacher, open_teachers
from .teaching import translate_corpus
from .usable import Unusable, cleaned, count_causes, require_mostly_usable, sample
from .workers import Workers
from .workspace import workspace

logger = logging.getLogger(__name__)

Lines = Iterable[list[int]]
# Gives a function that reads new pairs: each time, a line for each language.
NewPairs = Callable[[], Iterator[dict[str, list[int]]]]


@dataclass(frozen=True)
class Teaching:
    """The flags of `laddernmt distill --teacher`."""

    teacher: str
    reverse_teacher: str | None
    beam: int
    threads: int | None = None
    device: str | None = None
    monolingual: list[tuple[str, Path]] = field(default_factory=list)  # Each file with its language.
    encoding: str | None = None
    lenpen: float = DEFAULT_LENPEN


def distill_teacher(data: Path, out: Path, options: Teaching) -> None:
    """The teacher translates the data's first language, and the second too unless there is a reverse teacher."""
    langs, _ = folders.describe_data(data)
    require_whole(data)
    for lang, path in options.monolingual:
        require(lang in langs, f"--monolingual {lang}={path}: the data holds {' and '.join(langs)}")
        monolingual.require_usable(path, options.encoding, data, lang)
    devices = _devices(options)
    teachers = open_teachers(options.teacher, options.reverse_teacher, data, devices, options.beam, options.lenpen)
    for lang, path in options.monolingual:
        taught = any(source == lang for source, _ in teachers)
        require(taught, f"{options.teacher} does not translate from {lang}, so {path} needs --reverse-teacher")

    origin: dict[str, Any] = {"teachers": [teacher.digest for teacher in teachers.values()], "beam": options.beam}
    if options.lenpen != DEFAULT_LENPEN:  # So that a folder begun before there was this flag can be finished.
        origin["lenpen"] = options.lenpen
    if options.monolingual:
        digests = [[lang, checksums.digest(path)] for lang, path in options.monolingual]
        origin |= {"monolingual": digests, "encoding": options.encoding or "utf-8"}
    with workspace(out, _manifest(data, origin)) as work:
        if work is None:
            logger.info("%s is already distilled.", out)
            return
        ready = {direction: _start(teacher, devices, data, direction) for direction, teacher in teachers.items()}
        translations, new_pairs = {}, []
        for (source, target), workers in ready.items():
            folder = work.progress / f"{source}-{target}"
            read = translate_corpus(workers, read_split(data, "train", langs, source), folder)
            translations[target] = _reporting_unknown(read(), target)
            if files := [path for lang, path in options.monolingual if lang == source]:
                text = monolingual.binarize(files, options.encoding, data, langs, source, work.progress)
                new_pairs.append(_translate_monolingual(text, workers, data, (source, target), work.progress))
        _write_data(data, work.result, translations, new_pairs)
        work.pairs["train"] = len(read_split(work.result, "train", langs, langs[0]))
    logger.info("Distilled %s into %s.", " and ".join(f"{source} to {target}" for source, target in teachers), out)


def distill_translations(data: Path, prefix: Path, out: Path, encoding: str | None) -> None:
    """`prefix`.<lang> holds the translations into each language."""
    langs, _ = folders.describe_data(data)
    require_whole(data)
    files = {lang: find_text(prefix, lang) for lang in langs}
    references = {lang: read_split(data, "train", langs, lang) for lang in langs}
    lines = {lang: read_translations(files[lang], encoding, data, lang, references[lang]) for lang in langs}
    origin = {"translations": [checksums.digest(path) for path in files.values()], "encoding": encoding or "utf-8"}
    with workspace(out, _manifest(data, origin)) as work:
        if work is None:
            logger.info("%s is already distilled.", out)
            return
        _write_data(data, work.result, lines, [])
    logger.info("Distilled %d pairs both ways into %s.", len(references[langs[0]]), out)


def _devices(options: Teaching) -> list[str]:
    device = options.device
    for name in options.teacher, options.reverse_teacher:
        if name and not name.startswith(HUB_PREFIX) and (export := lookup.find_any_export(Path(name))):
            require(device != "cuda", f"{export} is an export, which runs on the CPU; give its run for --device cuda")
            device = "cpu"
    if device == "cuda":
        machine.require_gpu()
    gpus = [] if device == "cpu" else [f"cuda:{number}" for number in range(machine.gpu_count())]
    require(gpus or device != "cuda", "--device cuda: torch cannot use every GPU")
    return gpus or ["cpu"] * (options.threads or machine.core_count())


def _start(teacher: OpenTeacher, devices: list[str], data: Path, langs: Langs) -> Workers:
    """Make a teacher ready, and refuse it before the long work if it fails on a sample of the training set."""
    workers = Workers(teacher.start, devices, teacher.threaded)
    sources, references = (sample(read_split(data, "train", list(langs), lang)) for lang in langs)
    words = count_words(Vocabulary.load(data, langs[1]).symbols)
    lines = zip(workers.first(sources, lambda _: None), references, strict=True)
    causes = count_causes(cleaned(line, words, len(reference)) for line, reference in lines)
    require_mostly_usable(causes, f"{teacher.name}, tried from {langs[0]} to {langs[1]}")
    return workers


def _manifest(data: Path, origin: dict[str, Any]) -> folders.Manifest:
    langs, details = folders.describe_data(data)
    raw = [checksums.digest(path) for path in sorted(data.glob("train.*"))]
    return folders.describe(data, "data", langs, **details | {"distilled": origin | {"train": raw}})


def _reporting_unknown(lines: Lines, lang: str) -> Iterator[list[int]]:
    """Only a public teacher can write what the data's vocabulary lacks."""
    coverage = Coverage()
    yield from map(coverage.add, lines)
    if coverage.unknown:
        logger.info("Translations into %s: %s, and were dropped.", lang, coverage)


def _translate_monolingual(text: Any, workers: Workers, data: Path, langs: Langs, work: Path) -> NewPairs:
    source, target = langs
    translations = translate_corpus(workers, text, work / f"monolingual-{source}-{target}")
    words = count_words(Vocabulary.load(data, target).symbols)

    def pairs() -> Iterator[dict[str, list[int]]]:
        for number, line in enumerate(translations()):
            if not isinstance(tokens := cleaned(line, words), Unusable):
                yield {source: text[number].tolist(), target: tokens}

    kept = sum(1 for _ in pairs())
    require(kept, f"the teacher gave no usable translation of the monolingual text in {source}")
    logger.info("Made %d pairs of %d monolingual lines in %s.", kept, len(text), source)
    return pairs


def _write_data(data: Path, result: Path, translations: Mapping[str, Lines], new_pairs: list[NewPairs]) -> None:
    """A new pair joins both splits. So it is distilled data one way, and a back-translation the other."""
    langs, _ = folders.describe_data(data)
    for path in data.iterdir():
        if path.is_file() and not path.name.startswith((f"{DISTILLED_SPLIT}.", folders.MANIFEST_FILE)):
            shutil.copyfile(path, result / path.name)
    for lang in reversed(langs):
        symbols = Vocabulary.load(data, lang).symbols
        references = read_split(data, "train", langs, lang)
        if lang in translations:
            splits = {DISTILLED_SPLIT: _mend(translations[lang], references, count_words(symbols), lang)}
        else:
            logger.info("No teacher translates into %s, so that direction keeps its references.", lang)
            splits = {DISTILLED_SPLIT: _lines(references)}
        if new_pairs:
            splits["train"] = _lines(references)
        for split, lines in splits.items():
            added = (pair[lang] for pairs in new_pairs for pair in pairs())
            write_split(split_prefix(result, split, langs, lang), chain(lines, added), len(symbols))


def _lines(dataset: Any) -> Iterator[list[int]]:
    return (dataset[number].tolist() for number in range(len(dataset)))


def _mend(lines: Lines, references: Any, words: int, lang: str) -> Iterator[list[int]]:
    """Give the translations, with its reference in place of each that is unusable."""
    kept = 0
    for number, line in enumerate(lines):
        reference = references[number]
        tokens = cleaned(line, words, len(reference))
        kept += isinstance(tokens, Unusable)
        yield reference.tolist() if isinstance(tokens, Unusable) else tokens
    if kept:
        logger.warning("%d translations into %s were unusable; those lines keep their reference.", kept, lang)
