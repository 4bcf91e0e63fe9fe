"""Mistakes in options, which Python callers and the command line know by different names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..base.errors import UserError

_SAME_NAMES = (
    "batch_size beam blank_penalty ctc_beam data device format glossary length_scale lenpen lm reranker seed threads"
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
