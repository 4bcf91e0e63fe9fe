"""A translation model from Hugging Face as a teacher. It has its own vocabulary, so it reads and writes text."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any

import regex
import torch

from ..base.errors import UserError, require
from ..documents.sentences import join_pieces
from ..subwords.batching import batch_by_length
from .prompts import PROMPTS, Prompt
from .usable import Unusable

BATCH_TOKENS = {"cpu": 3072, "cuda": 16384}
# What these families were trained on, unless the config says less.
MAX_POSITIONS = 512
# Given several sentences, these models often translate only the first. This cuts only where it is sure.
_SENTENCE_END = regex.compile(r"(?<=\p{Ll}{3}[.!?][\p{Pf}\")]?) (?=[\p{Pi}\"(„]?\p{Lu})|(?<=[。！？])(?=\p{L})")


def split_sentences(line: str) -> list[str]:
    return _SENTENCE_END.split(line)


class HubModel:
    """A model by its name on the hub, or its folder. No code of its own is run."""

    def __init__(self, name: str) -> None:
        extra = 'from the `hf` extra: pip install ".[hf]" in a clone'
        for module in "transformers", "ctranslate2":
            require(find_spec(module), f"hf:{name} needs {module}, {extra}")
        import transformers

        transformers.logging.disable_progress_bar()
        self.name = str(Path(name).expanduser()) if name.startswith("~") else name
        is_path = self.name.startswith((".", "/")) or self.name.count("/") > 1
        require(Path(self.name).is_dir() or (self.name and not is_path), f"hf:{name}: no such folder")
        with self._blaming_the_model():
            self.config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
        kind = self.config.model_type
        require(kind in PROMPTS, f"hf:{name} is a {kind} model: a teacher must be of the Marian, T5 or NLLB family")
        with self._blaming_the_model():
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
        self.max_positions = min(MAX_POSITIONS, getattr(self.config, "max_position_embeddings", MAX_POSITIONS))
        self.engine: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the model by its name."""
        return HubModel, (self.name,)

    def prompt(self, source_lang: str, target_lang: str) -> Prompt | None:
        """Return how to ask for this direction, or None if the model does not translate it."""
        return PROMPTS[self.config.model_type](self.config, self.tokenizer, source_lang, target_lang)

    def digest(self) -> str:
        """Return a checksum of the weights, which may take a download."""
        sha = hashlib.sha256()
        for weights in self.read_weights().state_dict().values():
            sha.update(weights.contiguous().numpy().data)
        return sha.hexdigest()

    def start(self, device: str, threads: int, sources: list[list[str]], first_token: str | None) -> None:
        """Set `engine`, after a trial on the `sources`, and `batch_tokens`. Both directions share them."""
        from .hub_engines import open_engine

        if not self.engine:
            self.engine = open_engine(
                self.name, self.read_weights, self.tokenizer, device, threads, sources, first_token
            )
            self.batch_tokens = BATCH_TOKENS[torch.device(device).type]

    def read_weights(self) -> Any:
        import transformers

        with self._blaming_the_model():
            # A config may name an attention kernel on the hub, which is code.
            model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                self.name, trust_remote_code=False, attn_implementation="eager", output_loading_info=True
            )
        missing = sorted(report["missing_keys"])
        require(not missing, f"hf:{self.name} lacks some of its weights, such as {missing[:1]}")
        return model.float().eval()

    @contextmanager
    def _blaming_the_model(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The hub, the network and each file format have errors of their own.
            raise UserError(f"cannot open hf:{self.name}: {' '.join(str(error).split())}") from error


class HubTranslator:
    """One direction of a `HubModel`."""

    def __init__(self, model: HubModel, prompt: Prompt) -> None:
        self._model, self._prompt = model, prompt
        self._tokenizer: Any = deepcopy(model.tokenizer)
        if prompt.source_code:
            self._tokenizer.src_lang = prompt.source_code
        # `convert_ids_to_tokens` would use the target side's vocabulary, where a model has two.
        self._source_tokens = {number: token for token, number in self._tokenizer.get_vocab().items()}
        self._control_tokens = {*self._tokenizer.all_special_tokens, prompt.target_token}

    def start(self, device: str, threads: int, lines: list[str]) -> None:
        """Make the model ready on a device, where it is tried on these `lines`."""
        sources = [source[: self._model.max_positions] for source in self.encode(lines)]
        self._model.start(device, threads, sources, self._prompt.target_token)

    def translate(
        self, lines: list[str], beam: int, after_batch: Callable[[], None] = lambda: None
    ) -> list[str | Unusable]:
        """Translate each line sentence by sentence. A line is unusable if the model fails on any of them."""
        sentences = list(map(split_sentences, lines))
        outputs = iter(self._translate_sentences(list(chain(*sentences)), beam, after_batch))
        return [_joined(list(islice(outputs, len(line)))) for line in sentences]

    def encode(self, sentences: list[str]) -> list[list[str]]:
        prompts = [(self._prompt.prefix + sentence).rstrip() for sentence in sentences]
        encoded = self._tokenizer(prompts, split_special_tokens=True, verbose=False)["input_ids"]
        return [[self._source_tokens[number] for number in ids] for ids in encoded]

    def _translate_sentences(
        self, sentences: list[str], beam: int, after_batch: Callable[[], None]
    ) -> list[str | Unusable]:
        model, sources = self._model, self.encode(sentences)
        outputs: list[str | Unusable] = [Unusable(f"the source has over {model.max_positions} tokens")] * len(sources)
        for batch in batch_by_length(sources, len(sources), model.batch_tokens // beam, padding=True):
            if rows := [row for row in batch if len(sources[row]) <= model.max_positions]:
                max_length = min(2 * len(sources[rows[-1]]) + 10, model.max_positions - 1)
                found = model.engine.search([sources[row] for row in rows], self._prompt.target_token, beam, max_length)
                for row, tokens in zip(rows, found, strict=True):
                    outputs[row] = self._text(tokens)
            after_batch()
        return outputs

    def _text(self, tokens: list[str]) -> str | Unusable:
        tokenizer = self._tokenizer
        if tokenizer.eos_token not in tokens:
            return Unusable("the output never ends")
        if tokenizer.unk_token in tokens:
            return Unusable(f"the output holds {tokenizer.unk_token}, for a character that the teacher cannot write")
        words = [token for token in tokens[: tokens.index(tokenizer.eos_token)] if token not in self._control_tokens]
        return tokenizer.convert_tokens_to_string(words).strip() or Unusable("the output is empty")


def _joined(sentences: list[str | Unusable]) -> str | Unusable:
    """Return the sentences as one line, or else the first that is unusable."""
    failed = [sentence for sentence in sentences if isinstance(sentence, Unusable)]
    return failed[0] if failed else join_pieces(list(map(str, sentences)))
