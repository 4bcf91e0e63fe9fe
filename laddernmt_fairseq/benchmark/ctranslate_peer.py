"""Translating with CTranslate2. Neither torch nor fairseq is imported."""

from collections.abc import Iterator
from typing import Any

import ctranslate2

from ..decoding.options import max_output_length
from ..subwords.vocabulary import Vocabulary
from .peer import Batch, Peer, Tokens
from .system import EngineSettings, System


class CTranslatePeer(Peer):
    def __init__(self, system: System, settings: EngineSettings) -> None:
        super().__init__(system, settings)
        self._source, self._target = (Vocabulary.load(system.text_folder, lang) for lang in system.direction)
        self._translator = ctranslate2.Translator(
            str(system.path), inter_threads=settings.workers, intra_threads=settings.threads, max_queued_batches=-1
        )

    def search(self, batches: list[Batch]) -> Iterator[list[Tokens]]:
        """Yield each batch's translations. All are queued at once, so the workers go on while the first are read."""
        queued = [self._queue(*batch) for batch in batches]
        for (_, length), results in zip(batches, queued, strict=True):
            yield [[self._target.index[word] for word in each.result().hypotheses[0][:length]] for each in results]

    def _queue(self, sources: list[Tokens], length: int | None) -> list[Any]:
        # One step more than the length, for the EOS of a trained model. With no length, use our own limit.
        steps = max_output_length(max(map(len, sources))) if length is None else length + 1
        return self._translator.translate_batch(
            [[self._source.symbols[token] for token in source] for source in sources],
            asynchronous=True,
            beam_size=self.system.beam,
            length_penalty=self.system.lenpen,
            use_vmap=self.system.shortlist,
            min_decoding_length=1 if length is None else steps,
            max_decoding_length=steps,
        )
