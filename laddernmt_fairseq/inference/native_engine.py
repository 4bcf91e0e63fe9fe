"""Runs an export of a non-autoregressive model in the native engine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from .. import native
from ..base.direction import Direction
from ..base.errors import UserError, require
from ..base.exits import delaying_exit
from ..decoding.options import DEFAULT_LM_BEAM, MAX_LM_BEAM, DecodingOptions, require_option
from ..native import _engine
from ..store import folders
from .engine import Pins
from .export_files import default_refinements, load_file, setting_detail

# The manifest's detail with the tuned search from each source language. Without a language model it is empty.
LM_SEARCHES = "lm_search_from"
# A tuned search has this key if greedy decoding beat it on the validation set. Then it is used only on request.
LOST_TO_GREEDY = "lost_to_greedy"
# Python handles Ctrl-C only between two calls of the engine. So a call takes about this long.
CALL_SECONDS = 0.1
# The pipeline hands over so many lines for each thread at a time, and prepares the next ones meanwhile.
LINES_OF_A_THREAD = 32
_MAX_THREADS, _LARGEST_INT = 1000, 2**31 - 1


def weights_file(direction: Direction) -> str:
    return f"{direction.file_stem}.weights"


def lm_file(lang: str) -> str:
    return f"{lang}.ngrams"


class NativeEngine:
    """Translates with a native export, all of which it holds in memory."""

    def __init__(self, folder: Path, manifest: folders.Manifest, threads: int) -> None:
        self._folder, self._details, self.threads = folder, manifest.details, min(threads, _MAX_THREADS)
        self._kernels = native.chosen_kernels()
        # For a single short line, these would take a tenth of the time.
        self.check, self._prepared = lru_cache(self._check), lru_cache(self._prepare)
        directions = manifest.directions
        self._models = {each: load_file(folder, manifest, weights_file(each), _engine.Model) for each in directions}
        self._has_length_head = any(model.has_length_head for model in self._models.values())
        self._setting_name = "length_scale" if self._has_length_head else "blank_penalty"
        self._refinements = default_refinements(folder, manifest)
        lm_langs = [each.target for each in directions] if manifest.details.get(LM_SEARCHES) else []
        self._lms = {lang: load_file(folder, manifest, lm_file(lang), _engine.LanguageModel) for lang in lm_langs}

    @property
    def part_size(self) -> int | None:
        return LINES_OF_A_THREAD * self.threads if self.threads > 1 else None

    def _check(self, options: DecodingOptions) -> None:
        options.require_head(self._setting_name, has_ctc_slots=not self._has_length_head)
        require_option(
            self._lms or not options.lm,
            f"{self._folder} has no language model, which `lm` needs: export its run again with one",
        )
        require_option((options.ctc_beam or 0) <= MAX_LM_BEAM, f"`ctc_beam` must be at most {MAX_LM_BEAM} in an export")
        require(
            _is_supported(options),
            f"{self._folder} is an export, which decodes from the latent's mean; "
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
        """Begin at once on the other threads. This thread joins them when it reads the results."""
        engine, search = self._prepared(direction, options, self.threads)
        refinements = self._refinements if options.refinements is None else options.refinements
        refinements, batch_size = min(refinements, _LARGEST_INT), min(batch_size, _LARGEST_INT)
        # Pins need slots that line up with the source's tokens, and a length head's do not.
        pins = [] if self._has_length_head else pins
        try:
            begun = _engine.Translations(engine, sources, search, refinements, options.stop_early, batch_size, pins)
        except ValueError as error:
            raise UserError(f"{self._folder / weights_file(direction)} does not fit its folder: {error}") from None
        return _when_done(begun)

    def direction(self, direction: Direction) -> _engine.Engine:
        """Return the engine from one language to the other. To refine, a ladder needs the reverse encoder too."""
        reverse = self._models.get(direction.reverse)
        return _engine.Engine(self._models[direction], reverse, self.threads, self._kernels)

    def _prepare(
        self, direction: Direction, options: DecodingOptions, threads: int
    ) -> tuple[_engine.Engine, _engine.Search]:
        """Return the engine and the search for a call. `threads` is only part of the cache's key."""
        return self.direction(direction), self._search(direction, options)

    def _search(self, direction: Direction, options: DecodingOptions) -> _engine.Search:
        beam = options.ctc_beam
        try:
            if self._lms and options.lm is not False:
                tuned, lm = self._details[LM_SEARCHES][direction.source], self._lms[direction.target]
                if options.lm or LOST_TO_GREEDY not in tuned:
                    weights = tuned["lm_weight"], tuned["length_bonus"]
                    return _engine.Search(lm, beam or DEFAULT_LM_BEAM, options.blank_penalty or 0, *weights)
            stored = self._details[setting_detail(self._setting_name)][direction.source]
            setting = options.setting(self._setting_name, stored)
            if self._has_length_head:
                return _engine.Search(length_scale=setting)
            return _engine.Search(None, beam or 0, setting)
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{self._folder / folders.MANIFEST_FILE} is damaged") from None


def _when_done(begun: _engine.Translations) -> Iterator[tuple[int, list[list[int]]]]:
    """Help the engine's threads with a job, and yield its results."""
    results = None
    while results is None:
        with delaying_exit():
            results = begun.results_within(CALL_SECONDS)
    yield from enumerate(results)


def _is_supported(options: DecodingOptions) -> bool:
    others = replace(options, refinements=None, stop_early=True, ctc_beam=None, lm=None)
    return replace(others, blank_penalty=None, length_scale=None) == DecodingOptions(seed=options.seed)
