"""Beam search with a Hugging Face model: in CTranslate2 where that proves to work, and else in torch."""

import logging
import tempfile
from collections.abc import Callable
from typing import Any, Protocol

import ctranslate2
import torch
from ctranslate2.converters.transformers import BartLoader

logger = logging.getLogger(__name__)

Tokens = list[str]

CHECKED_TOKENS = 32
# Rounding to int8 turns near ties. A token that torch puts this far below its best, in log-probability, is no tie.
MAX_GAP = 1.5
MAX_DIFFERING_SHARE = 1 / 8


class HubEngine(Protocol):
    def search(self, sources: list[Tokens], first_token: str | None, beam: int, max_length: int) -> list[Tokens]:
        """Return each source's best output. It holds the end token, unless `max_length` cut it short."""


def open_engine(
    name: str,
    read_model: Callable[[], Any],
    tokenizer: Any,
    device: str,
    threads: int,
    sources: list[Tokens],
    first_token: str | None,
) -> HubEngine:
    """Return the converted model if it translates the `sources` on this device as torch does, and else torch's.

    Converting overwrites a model's weights, so each use reads them anew.
    """
    converted: HubEngine | None
    try:
        converted = _Converted(name, read_model(), tokenizer, device, threads)
        # On a GPU, only a translation shows whether CTranslate2 finds the cuBLAS that it was built for.
        _require_agreement(converted, read_model(), tokenizer, sources, first_token)
        return converted
    except Exception as error:  # Each family's converter fails in its own way.
        cause = str(error).strip().partition("\n")[0][:120]
        logger.warning("%s runs in torch, which is slower, as CTranslate2 fails on %s: %s", name, device, cause)
    converted = None  # Frees the device's memory.
    return _Generating(read_model().to(device), tokenizer)


def _require_agreement(
    engine: HubEngine, model: Any, tokenizer: Any, sources: list[Tokens], first_token: str | None
) -> None:
    pairs = zip(sources, engine.search(sources, first_token, 1, CHECKED_TOKENS), strict=True)
    differing = sum(_gap(model, tokenizer, *pair, bool(first_token)) > MAX_GAP for pair in pairs)
    if differing > MAX_DIFFERING_SHARE * len(sources):
        raise ValueError(f"it differs from torch on {differing} of {len(sources)} lines")


@torch.no_grad()
def _gap(model: Any, tokenizer: Any, source: Tokens, output: Tokens, forced: bool) -> float:
    """Return the most by which torch prefers another token to one of a greedy `output`, in log-probability.

    If the first token was `forced`, it does not count.
    """
    source_ids, labels = (torch.tensor([tokenizer.convert_tokens_to_ids(tokens)]) for tokens in (source, output))
    logits = model(input_ids=source_ids, labels=labels).logits[0]
    logits[:, tokenizer.pad_token_id] = -torch.inf
    gaps = logits.amax(1) - logits.gather(1, labels.T)[:, 0]
    return max(gaps[int(forced) :].tolist(), default=0.0)


class _MarianLoader(BartLoader):
    """Starts the decoder from the pad token's embedding, as torch does.

    CTranslate2's own loader starts it from zeros, which that row no longer is after fine-tuning.
    """

    def get_model_spec(self, model: Any) -> Any:
        model.config.normalize_before = model.config.normalize_embedding = False
        return super().get_model_spec(model)

    def set_config(self, config: Any, model: Any, tokenizer: Any) -> None:
        super().set_config(config, model, tokenizer)
        config.bos_token = tokenizer.eos_token  # Marian has none, but CTranslate2 wants a name.


class _Converter(ctranslate2.converters.TransformersConverter):
    """Converts the model that is already open, so that nothing is loaded with other safety settings."""

    def __init__(self, name: str, model: Any, tokenizer: Any) -> None:
        super().__init__(name)
        self._opened = model, tokenizer

    def load_model(self, *_: Any, **__: Any) -> Any:
        return self._opened[0]

    def load_tokenizer(self, *_: Any, **__: Any) -> Any:
        return self._opened[1]

    def _load(self) -> Any:
        return _MarianLoader()(*self._opened) if self._opened[0].config.model_type == "marian" else super()._load()


class _Converted:
    def __init__(self, name: str, model: Any, tokenizer: Any, device: str, threads: int) -> None:
        if getattr(tokenizer, "separate_vocabs", False):
            raise ValueError("it would give the target side the source's vocabulary")
        if device == "cpu":
            workers: dict[str, Any] = dict(inter_threads=threads, intra_threads=1)
        else:
            workers = dict(device="cuda", device_index=torch.device(device).index)
        with tempfile.TemporaryDirectory() as folder:
            _Converter(name, model, tokenizer).convert(folder, quantization="int8", force=True)
            self._translator = ctranslate2.Translator(folder, **workers)
        self._pad = tokenizer.pad_token

    def search(self, sources: list[Tokens], first_token: str | None, beam: int, max_length: int) -> list[Tokens]:
        results = self._translator.translate_batch(
            sources,
            [[first_token]] * len(sources) if first_token else None,
            beam_size=beam,
            max_decoding_length=max_length,
            suppress_sequences=[[self._pad]],
            return_end_token=True,
        )
        return [result.hypotheses[0] for result in results]


class _Generating:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer = model, tokenizer

    def search(self, sources: list[Tokens], first_token: str | None, beam: int, max_length: int) -> list[Tokens]:
        """A batch that does not fit on the GPU is halved."""
        try:
            return self._generate(sources, first_token, beam, max_length)
        except torch.OutOfMemoryError:
            if len(sources) == 1:
                raise
        halves = sources[: len(sources) // 2], sources[len(sources) // 2 :]
        return [output for half in halves for output in self.search(half, first_token, beam, max_length)]

    def _generate(self, sources: list[Tokens], first_token: str | None, beam: int, max_length: int) -> list[Tokens]:
        tokenizer = self._tokenizer
        batch = tokenizer.pad({"input_ids": list(map(tokenizer.convert_tokens_to_ids, sources))}, return_tensors="pt")
        outputs = self._model.generate(
            **batch.to(self._model.device),
            num_beams=beam,
            do_sample=False,
            max_length=1 + max_length,
            forced_bos_token_id=tokenizer.convert_tokens_to_ids(first_token) if first_token else None,
            forced_eos_token_id=None,
            suppress_tokens=[tokenizer.pad_token_id],
        )
        # Each output begins with the decoder's start token.
        return list(map(tokenizer.convert_ids_to_tokens, outputs[:, 1:].tolist()))
