"""The served models, as one translator between any two languages that they connect."""

from pathlib import Path
from typing import Any

from ..base.errors import UserError, require
from ..inference.translator import Translator

# Other ways to decode, the most promising first. Their outputs are a text's alternatives. No model takes them all.
OTHER_DECODINGS: list[dict[str, Any]] = [
    {"blank_penalty": 2.0},
    {"blank_penalty": -2.0},
    {"lm": False, "ctc_beam": 1},
    {"refinements": 1},
    {"refinements": 0},
    {"beam": 2},
    {"beam": 1},
]


class Models:
    def __init__(self, paths: list[Path], threads: int) -> None:
        self._translators: dict[tuple[str, str], Translator] = {}
        for path in paths:
            translator = Translator.load(path, threads=threads)
            for source in translator.source_languages:
                (target,) = set(translator.languages) - {source}
                require((source, target) not in self._translators, f"{path} is a second model for {source}-{target}")
                # An engine starts at its first use. A failure should stop the server's start, and not a request.
                translator.translate(["a"], source)
                self._translators[source, target] = translator
        self.languages = list(dict.fromkeys(lang for pair in self._translators for lang in pair))
        self._other_decodings = {pair: _other_decodings(self._translators[pair]) for pair in self._translators}

    def targets(self, source: str) -> list[str]:
        return [target for target in self.languages if self._route(source, target)]

    def other_decodings(self, source: str, target: str) -> list[dict[str, Any]]:
        """Return the other ways of decoding that the model into `target` takes."""
        route = self._route(source, target)
        return self._other_decodings[route[-1]] if route else []

    def translate(self, texts: list[str], source: str, target: str, text_format: str, **decoding: Any) -> list[str]:
        """Translate lines or HTML documents. `decoding` holds for the model into `target`."""
        route = self._route(source, target)
        require(route or source == target, f"{target} is not available as a target language from {source}")
        for pair in route:
            options = decoding if pair == route[-1] else {}
            # A model of fairseq-preprocess's data would take each line whole, but a request may hold paragraphs.
            options = dict(options, format=text_format, split=True, protect=True)
            texts = self._translators[pair].translate(texts, pair[0], **options)
        return texts

    def _route(self, source: str, target: str) -> list[tuple[str, str]]:
        """Return the direction of the pair's own model, or else two through a third language, or else none."""
        if source == target:
            return []
        routes = [[(source, target)], *([(source, pivot), (pivot, target)] for pivot in self.languages)]
        return next((route for route in routes if all(pair in self._translators for pair in route)), [])


def _other_decodings(translator: Translator) -> list[dict[str, Any]]:
    usable = []
    for decoding in OTHER_DECODINGS:
        try:
            translator.translate([], translator.languages[0], **decoding)
        except UserError:
            continue
        usable.append(decoding)
    return usable
