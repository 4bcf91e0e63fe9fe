"""Runs an export of a CTC model in the native engine."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

from .. import folders, native
from ..decoding.option_errors import require_option
from ..decoding.options import DEFAULT_LM_BEAM, MAX_LM_BEAM, DecodingOptions
from ..direction import Direction
from ..errors import UserError, require
from ..native import _engine
from .engine import Pins

# The manifest's details, each with a value for each source language. Without a language model, the second is empty.
BLANK_PENALTIES, LM_SEARCHES = "blank_penalty_from", "lm_search_from"
# Python handles Ctrl-C only between two calls of the engine.
CALL_SENTENCES = 1000
_LARGEST_INT = 2**31 - 1

Content = TypeVar("Content")


def weights_file(direction: Direction) -> str:
    return f"{direction.file_stem}.weights"


def lm_file(lang: str) -> str:
    return f"{lang}.ngrams"


class NativeEngine:
    """Translates with a native export. Each file is checked and mapped into memory when it is first needed."""

    def __init__(self, folder: Path, manifest: folders.Manifest, threads: int) -> None:
        self._folder, self._manifest, self._threads = folder, manifest, min(threads, CALL_SENTENCES)
        self._kernels = native.chosen_kernels()
        self._has_lm = bool(manifest.details.get(LM_SEARCHES))
        self._open = cache(self._map)
        self._prepared = lru_cache(self._prepare)
        self._checked = lru_cache(self._check)

    def check(self, options: DecodingOptions) -> None:
        self._checked(options)

    def _check(self, options: DecodingOptions) -> None:
        require_option(
            self._has_lm or not options.lm,
            f"{self._folder} has no language model, which `lm` needs: export its run again with one",
        )
        require_option((options.ctc_beam or 0) <= MAX_LM_BEAM, f"`ctc_beam` must be at most {MAX_LM_BEAM} in an export")
        require(
            _is_supported(options),
            f"{self._folder} is an export of a CTC model, which decodes from the latent's mean; "
            "translate with its run to decode in another way",
        )

    def translate(
        self, sources: list[list[int]], direction: Direction, options: DecodingOptions, batch_size: int
    ) -> Iterator[tuple[int, list[list[int]]]]:
        return self.translate_pinned(sources, direction, options, batch_size, [])

    def translate_pinned(
        self,
        sources: list[list[int]],
        direction: Direction,
        options: DecodingOptions,
        batch_size: int,
        pins: list[Pins],
    ) -> Iterator[tuple[int, list[list[int]]]]:
        engine, search = self._prepared(direction, options)
        refinements, batch_size = min(options.refinements or 0, _LARGEST_INT), min(batch_size, CALL_SENTENCES)
        for start in range(0, len(sources), CALL_SENTENCES):
            some = slice(start, start + CALL_SENTENCES)
            try:
                drafts = engine.translate(
                    sources[some], search, refinements, options.stop_early, batch_size, pins[some]
                )
            except ValueError as error:
                raise UserError(f"{self._folder / weights_file(direction)} does not fit its folder: {error}") from None
            yield from enumerate(drafts, start)

    def direction(self, direction: Direction, refines: bool = False) -> _engine.Engine:
        """Return the engine from one language to the other. To refine, a ladder needs the reverse encoder too."""
        model = self._open(weights_file(direction), _engine.Model)
        reverse = self._open(weights_file(direction.reverse), _engine.Model) if refines else None
        return _engine.Engine(model, reverse, self._threads, self._kernels)

    def _prepare(self, direction: Direction, options: DecodingOptions) -> tuple[_engine.Engine, _engine.Search]:
        engine, details = self.direction(direction, bool(options.refinements)), self._manifest.details
        uses_lm = self._has_lm and options.lm is not False
        lm = self._open(lm_file(direction.target), _engine.LanguageModel) if uses_lm else None
        try:
            if lm is None:
                penalty = (
                    details[BLANK_PENALTIES][direction.source]
                    if options.blank_penalty is None
                    else options.blank_penalty
                )
                return engine, _engine.Search(None, options.ctc_beam or 0, penalty)
            beam, weights = options.ctc_beam or DEFAULT_LM_BEAM, details[LM_SEARCHES][direction.source]
            search = _engine.Search(lm, beam, options.blank_penalty or 0, weights["lm_weight"], weights["length_bonus"])
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{self._folder / folders.MANIFEST_FILE} is damaged") from None
        return engine, search

    def _map(self, name: str, read: Callable[[mmap.mmap], Content]) -> Content:
        path = folders.checked_file(self._folder, self._manifest, name)
        try:
            with open(path, "rb") as file:
                return read(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except ValueError as error:
            raise UserError(f"{path} is damaged: {error}") from None


def _is_supported(options: DecodingOptions) -> bool:
    others = replace(options, refinements=None, stop_early=True, blank_penalty=None, ctc_beam=None, lm=None)
    return others == DecodingOptions(seed=options.seed)
