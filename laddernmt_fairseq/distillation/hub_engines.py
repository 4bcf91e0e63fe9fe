"""Beam search with a Hugging Face model: in CTranslate2 where that converts it, and else in torch."""

import logging
import tempfile
from typing import Any, Protocol

import ctranslate2
import torch

logger = logging.getLogger(__name__)

Tokens = list[str]


class HubEngine(Protocol):
    def search(self, sources: list[Tokens], first_token: str | None, beam: int, max_length: int) -> list[Tokens]:
        """Return each source's best output. It holds the end token, unless `max_length` cut it short."""


def open_engine(name: str, model: Any, tokenizer: Any, devices: list[str]) -> HubEngine:
    # CTranslate2 would give the target side the source's vocabulary.
    if not getattr(tokenizer, "separate_vocabs", False):
        try:
            return _Converted(name, model, tokenizer, devices)
        except (ValueError, KeyError, NotImplementedError) as error:
            logger.debug("%s", error)
    logger.warning("CTranslate2 cannot convert %s, so it runs in torch, which is several times slower.", name)
    return _Generating(model.to(devices[0]), tokenizer)


class _Converter(ctranslate2.converters.TransformersConverter):
    """Converts the model that is already open, so that nothing is loaded with other safety settings."""

    def __init__(self, name: str, model: Any, tokenizer: Any) -> None:
        super().__init__(name)
        self._opened = model, tokenizer

    def load_model(self, *_: Any, **__: Any) -> Any:
        return self._opened[0]

    def load_tokenizer(self, *_: Any, **__: Any) -> Any:
        return self._opened[1]


class _Converted:
    def __init__(self, name: str, model: Any, tokenizer: Any, devices: list[str]) -> None:
        if devices[0] == "cpu":
            workers: dict[str, Any] = dict(inter_threads=len(devices), intra_threads=1)
        else:
            workers = dict(device="cuda", device_index=[torch.device(device).index for device in devices])
        with tempfile.TemporaryDirectory() as folder:
            _Converter(name, model, tokenizer).convert(folder, quantization="int8", force=True)
            self._translator = ctranslate2.Translator(folder, **workers)

    def search(self, sources: list[Tokens], first_token: str | None, beam: int, max_length: int) -> list[Tokens]:
        results = self._translator.translate_batch(
            sources,
            [[first_token]] * len(sources) if first_token else None,
            beam_size=beam,
            max_decoding_length=max_length,
            return_end_token=True,
        )
        return [result.hypotheses[0] for result in results]


class _Generating:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer = model, tokenizer

    def search(self, sources: list[Tokens], first_token: str | None, beam: int, max_length: int) -> list[Tokens]:
        tokenizer = self._tokenizer
        batch = tokenizer.pad({"input_ids": list(map(tokenizer.convert_tokens_to_ids, sources))}, return_tensors="pt")
        outputs = self._model.generate(
            **batch.to(self._model.device),
            num_beams=beam,
            do_sample=False,
            max_length=1 + max_length,
            forced_bos_token_id=tokenizer.convert_tokens_to_ids(first_token) if first_token else None,
            forced_eos_token_id=None,
        )
        # Each output begins with the decoder's start token.
        return list(map(tokenizer.convert_ids_to_tokens, outputs[:, 1:].tolist()))
