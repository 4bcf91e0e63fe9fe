"""Open the teacher of each direction, be it a run, an export or a public model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch

from ..base.direction import Direction
from ..base.errors import require
from ..corpus.binary import read_split
from ..decoding.options import DEFAULT_LENPEN
from ..decoding.teacher import FairseqTeacher, Teacher
from ..inference.teacher import defining_file, load_teachers, one_way_source
from ..store import checksums, folders
from ..subwords.batching import batch_by_length
from ..subwords.codec import Side
from ..subwords.symbols import EOS
from .hub import HubModel, HubTranslator
from .prompts import Prompt
from .usable import Output, Unusable, sample
from .workers import Start, Worker

logger = logging.getLogger(__name__)

HUB_PREFIX = "hf:"
BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
CHECKED_LINES = 16

Langs = tuple[str, str]


@dataclass(frozen=True)
class OpenTeacher:
    name: str
    digest: str  # Tells it from any other teacher.
    start: Start
    threaded: bool  # CTranslate2's threads share one copy of a model among the cores, and need no GIL.


def open_teachers(
    teacher: str, reverse_teacher: str | None, data: Path, devices: list[str], beam: int, lenpen: float
) -> dict[Langs, OpenTeacher]:
    """Return a teacher for each direction. A one-way `teacher` that stands alone leaves one out."""
    first, second = folders.describe_data(data)[0]
    names = {(first, second): teacher, (second, first): reverse_teacher or teacher}
    hub_names = {langs: name.removeprefix(HUB_PREFIX) for langs, name in names.items() if name.startswith(HUB_PREFIX)}
    require(not hub_names or lenpen == DEFAULT_LENPEN, "--lenpen does not apply to a public teacher")
    paths = {Direction(*langs): Path(name) for langs, name in names.items() if langs not in hub_names}
    if paths and not reverse_teacher and (source := one_way_source(Path(teacher))) in (first, second):
        paths = {langs: path for langs, path in paths.items() if langs.source == source}
    teachers: dict[Langs, OpenTeacher] = {
        langs: OpenTeacher(
            names[langs],
            checksums.digest(defining_file(paths[langs])),
            partial(_start_own, model, beam, lenpen),
            threaded=not isinstance(model, FairseqTeacher),
        )
        for langs, model in load_teachers(paths, data, len(devices)).items()
    }
    if hub_names:
        teachers |= _open_public(hub_names, not reverse_teacher, data, devices, beam)
    return {langs: teachers[langs] for langs in names if langs in teachers}


def _start_own(teacher: Teacher, beam: int, lenpen: float, device: str) -> Worker:
    batch_tokens = BATCH_TOKENS[torch.device(device).type]
    return partial(_translate_tokens, teacher.on(device, half=True), batch_tokens, beam, lenpen)


def _translate_tokens(
    teacher: Teacher,
    batch_tokens: int,
    beam: int,
    lenpen: float,
    sources: list[list[int]],
    after_batch: Callable[[int], None],
) -> list[Output]:
    translations: list[Output] = [Unusable(f"the source has over {teacher.max_source_length} subwords")] * len(sources)
    for batch in batch_by_length(sources, len(sources), batch_tokens, padding=True):
        if rows := [row for row in batch if len(sources[row]) <= teacher.max_source_length]:
            for row, tokens in zip(rows, teacher.translate([sources[row] for row in rows], beam, lenpen), strict=True):
                translations[row] = tokens
        after_batch(len(batch))
    return translations


def _open_public(
    names: dict[Langs, str], alone: bool, data: Path, devices: list[str], beam: int
) -> dict[Langs, OpenTeacher]:
    require(
        folders.describe_data(data)[1]["tokenizer"],
        f"a public teacher reads raw text, so {data} must come from `laddernmt prepare`",
    )
    opened = cache(HubModel)
    prompts = _choose_prompts({langs: opened(name) for langs, name in names.items()}, alone)
    digests = {name: opened(name).digest() for name in {names[langs] for langs in prompts}}
    return {
        langs: OpenTeacher(
            HUB_PREFIX + names[langs],
            f"{digests[names[langs]]} {prompt}",
            partial(_TextWorker, opened(names[langs]), prompt, data, langs, beam, len(devices)),
            threaded=devices[0] == "cpu",
        )
        for langs, prompt in prompts.items()
    }


def _choose_prompts(models: dict[Langs, HubModel], alone: bool) -> dict[Langs, Prompt]:
    """Return a prompt for each direction that is translated. Only a model that stands `alone` may miss one."""
    prompts: dict[Langs, Prompt] = {}
    for (source, target), model in models.items():
        prompt = model.prompt(source, target)
        require(
            prompt or alone,
            f"hf:{model.name} does not translate {source} to {target}; --teacher takes the data's first language",
        )
        if prompt and not (prompt.guessed and alone and prompts):
            prompts[source, target] = prompt
            if prompt.guessed:
                logger.warning("hf:%s does not say what it translates; taking %s to %s.", model.name, source, target)
    require(prompts, f"hf:{model.name} translates neither {target} to {source} nor back, by its config and tokeniser")
    return prompts


class _TextWorker:
    """Turns the data's tokens into text for a public teacher, and its translations back into tokens."""

    def __init__(
        self, model: HubModel, prompt: Prompt, data: Path, langs: Langs, beam: int, threads: int, device: str
    ) -> None:
        self._translator, self._beam = HubTranslator(model, prompt), beam
        self._source, self._target = (Side.load(data, lang) for lang in langs)
        sources = sample(read_split(data, "train", list(langs), langs[0]), CHECKED_LINES)
        self._translator.start(device, threads, list(map(self._source.text, sources)))

    def __call__(self, sources: list[list[int]], after_batch: Callable[[int], None]) -> list[Output]:
        lines = self._translator.translate(list(map(self._source.text, sources)), self._beam, lambda: after_batch(0))
        after_batch(len(lines))
        return [line if isinstance(line, Unusable) else [*self._target.ids(line), EOS] for line in lines]
