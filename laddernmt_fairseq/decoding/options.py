"""The options of decoding, and the errors that name them. This file needs no torch."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import isfinite

from .. import native
from ..base.errors import UserError

DEFAULT_BEAM = 5
# Beam search divides an output's log-probability by its length to this power.
DEFAULT_LENPEN, MAX_LENPEN = 1.0, 5
# The default and the largest beam of the CTC search.
DEFAULT_LM_BEAM, MAX_LM_BEAM = 8, 1024
# An autoregressive model's longest output is this many times the source, plus the slack. It only stops a loop.
MAX_LENGTH_RATIO, LENGTH_SLACK = 2, 10

_SAME_NAMES = (
    "batch_size beam blank_penalty ctc_beam data device format glossary head_setting length_scale lenpen lm reranker "
    "seed threads"
)
FLAGS = {name: f"--{name.replace('_', '-')}" for name in _SAME_NAMES.split()} | {
    "candidates": "--iter-decode-with-beam",
    "noise": "--latent-noise",
    "refinements": "--iter-decode-max-iter",
    "sample": "--sample-latent",
}


class OptionError(UserError):
    """An error that names options in backticks. A Python caller sees those names, and the command line its flags."""

    in_python = False

    def __str__(self) -> str:
        message = super().__str__()
        return message if self.in_python else re.sub(r"`(\w+)`", lambda name: FLAGS.get(name[1], name[0]), message)


def require_option(condition: object, message: str) -> None:
    if not condition:
        raise OptionError(message)


@contextmanager
def naming_options(in_python: bool) -> Iterator[None]:
    """Choose how the errors from this block name their options. The outermost block decides."""
    try:
        yield
    except OptionError as error:
        error.in_python = in_python
        raise


def max_output_length(source_length: int) -> int:
    return MAX_LENGTH_RATIO * source_length + LENGTH_SLACK


def require_lenpen(lenpen: float) -> None:
    require_option(0 <= lenpen <= MAX_LENPEN, f"`lenpen` must be between 0 and {MAX_LENPEN}, not {lenpen}")


@dataclass(frozen=True)
class DecodingOptions:
    """The options of one call to translate. None leaves the choice to the model."""

    refinements: int | None = None
    stop_early: bool = True
    candidates: int = 1
    sample: bool = False
    noise: float | None = None
    seed: int = 1
    blank_penalty: float | None = None
    length_scale: float | None = None
    beam: int | None = None
    ctc_beam: int | None = None
    lm: bool | None = None
    lenpen: float = DEFAULT_LENPEN
    head_setting: float | None = None  # For a head whose setting has no option of its own.

    def __post_init__(self) -> None:
        for name, least in ("refinements", 0), ("beam", 1), ("ctc_beam", 1), ("candidates", 1):
            value = getattr(self, name)
            require_option(value is None or value >= least, f"`{name}` must be at least {least}, not {value}")
        require_option(
            not self.lm or (self.ctc_beam or 0) <= MAX_LM_BEAM, f"`ctc_beam` must be at most {MAX_LM_BEAM} with `lm`"
        )
        require_option(0 <= (self.noise or 0) < float("inf"), f"`noise` must be at least 0, not {self.noise}")
        for name, setting in self._settings.items():
            require_option(isfinite(setting or 0), f"`{name}` must be a number, not {setting}")
        require_option(self.noise is None or self.draws, "`noise` needs `sample` or `candidates`")
        scale = self.length_scale
        require_option(scale is None or 0.5 <= scale <= 2, f"`length_scale` must be between 0.5 and 2, not {scale}")
        require_lenpen(self.lenpen)

    @property
    def draws(self) -> bool:
        """Whether any latent is random."""
        return self.sample or self.candidates > 1

    def require_autoregressive(self) -> None:
        """Refuse the options that an autoregressive model lacks."""
        require_option(
            replace(self, beam=None, lm=self.lm or None) == DecodingOptions(seed=self.seed, lenpen=self.lenpen),
            "this model is autoregressive: of the decoding options it takes only `beam` and `lenpen`",
        )

    def require_stock_parallel(self) -> None:
        """Refuse the options that fairseq's own non-autoregressive models lack."""
        others = replace(self, refinements=None, stop_early=True, candidates=1, lm=self.lm or None)
        require_option(
            others == DecodingOptions(seed=self.seed),
            "this model is fairseq's own: of the decoding options it takes only `refinements` and `candidates`",
        )

    def require_parallel(self) -> None:
        """Refuse the options of beam search."""
        require_option(self.beam is None, "`beam` needs an autoregressive model; this one has `candidates`")
        require_option(self.lenpen == DEFAULT_LENPEN, "`lenpen` needs an autoregressive model")

    def require_head(self, setting_name: str, has_ctc_slots: bool) -> None:
        """Refuse the options that a head with this setting cannot use. Only one with CTC slots can be searched."""
        own = setting_name if setting_name in self._settings else "head_setting"
        for name, value in self._settings.items():
            require_option(value is None or name == own, f"`{name}` does not apply to this model's head")
        for name, value in ("ctc_beam", self.ctc_beam), ("lm", self.lm):
            if value:
                require_option(has_ctc_slots, f"`{name}` does not apply to this model's head")
                reason = native.why_missing()
                require_option(not reason, f"`{name}` searches in C++, but {reason}: {native.BUILD_ADVICE}")

    def setting(self, name: str, stored: float) -> float:
        """Return the given value of the head's setting `name`, or else the `stored` one."""
        value = self._settings.get(name, self.head_setting)
        return stored if value is None else value

    @property
    def _settings(self) -> dict[str, float | None]:
        return dict(blank_penalty=self.blank_penalty, length_scale=self.length_scale, head_setting=self.head_setting)
