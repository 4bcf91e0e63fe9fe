"""A Hugging Face model's tokeniser as SentencePiece models, which run without transformers."""

import base64
import json
import re
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from ..base.direction import Direction
from ..base.errors import UserError, require
from ..subwords.symbols import CONTROL_SYMBOLS, FILLER_PREFIX
from ..subwords.teacher_pieces import UNKNOWN, TeacherPieces
from .hub import HubModel

# The languages' tokens, fairseq's filler, and what a dictionary's file cannot hold.
_NO_PIECE = re.compile(
    rf">>.+<<|<2[a-z][\w-]+>|__[a-z]+__|[a-z]{{3}}_[A-Z][a-z]{{3}}|{FILLER_PREFIX}\d+|.*[ \t\r\n].*|", re.S
)
# The steps of a `tokenizers` pipeline that SentencePiece takes too. `Precompiled` is its own table of characters.
_SPACE_STEPS = [
    {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "},
    {"type": "WhitespaceSplit"},
]
_MARKING_STEP = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}


class _Inexact(Exception):
    """Names the part of a tokeniser that SentencePiece cannot copy."""


def read_tokenizers(model: HubModel, direction: Direction) -> dict[str, TeacherPieces]:
    """Return the teacher's tokeniser for the source language and for the target language."""
    tokenizer, (source, target) = model.tokenizer, direction
    special = {*CONTROL_SYMBOLS, *tokenizer.all_special_tokens}
    special |= {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}

    def ordinary(vocabulary: Mapping[str, int]) -> list[str]:
        pieces = sorted(vocabulary, key=vocabulary.__getitem__)
        return [piece for piece in pieces if piece not in special and not _NO_PIECE.fullmatch(piece)]

    try:
        if added := ordinary(tokenizer.get_added_vocab()):
            raise _Inexact(f"added tokens, such as {added[0]!r}")
        if hasattr(tokenizer, "spm_source"):  # Only Marian has a model for each side.
            require(model.prompt(source, target), f"hf:{model.name} does not translate {source} to {target}")
            vocabularies = (
                tokenizer.encoder,
                tokenizer.target_encoder if tokenizer.separate_vocabs else tokenizer.encoder,
            )
            models = [side.serialized_model_proto() for side in (tokenizer.spm_source, tokenizer.spm_target)]
            sides = zip(direction, models, vocabularies, strict=True)
            return {lang: TeacherPieces(proto, ordinary(vocabulary)) for lang, proto, vocabulary in sides}
        pieces = ordinary(tokenizer.get_vocab())
        proto = _shared_model(tokenizer, pieces)
        return {lang: TeacherPieces(proto, pieces) for lang in direction}
    except _Inexact as part:
        name = f"hf:{model.name} has a {type(tokenizer).__name__}"
        raise UserError(f"{name} with {part}, so SentencePiece cannot cut text as it does") from None


def _shared_model(tokenizer: Any, pieces: list[str]) -> bytes:
    """Return the model that the teacher was published with, or else one that is rebuilt from its tokenizer.json."""
    if hasattr(tokenizer, "sp_model"):
        return bytes(tokenizer.sp_model.serialized_model_proto())
    if (file := Path(getattr(tokenizer, "vocab_file", None) or "")).suffix == ".model" and file.is_file():
        return file.read_bytes()
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise _Inexact("no subword model")
    return _rebuild(json.loads(tokenizer.backend_tokenizer.to_str()), pieces)


def _rebuild(pipeline: dict[str, Any], pieces: list[str]) -> bytes:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec  # type: ignore[attr-defined]

    proto, model = ModelProto(), pipeline["model"]
    steps = [*_steps(pipeline["normalizer"], "normalizers"), *_steps(pipeline["pre_tokenizer"], "pretokenizers")]
    if steps and steps[0]["type"] == "Precompiled":
        proto.normalizer_spec.precompiled_charsmap = base64.b64decode(steps.pop(0)["precompiled_charsmap"])
    if others := [step["type"] for step in steps if step not in [*_SPACE_STEPS, _MARKING_STEP]]:
        raise _Inexact(f"a {others[0]} step")
    if _MARKING_STEP not in steps:
        raise _Inexact("no Metaspace step")
    for option in "byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges":
        if model.get(option):
            raise _Inexact(option)
    if model["type"] == "Unigram":
        proto.trainer_spec.model_type, scores = TrainerSpec.UNIGRAM, dict(model["vocab"])
    elif model["type"] == "BPE":
        proto.trainer_spec.model_type, scores = TrainerSpec.BPE, _merge_scores(model["merges"], pieces)
    else:
        raise _Inexact(f"a {model['type']} model")
    proto.pieces.add(piece=UNKNOWN, type=ModelProto.SentencePiece.UNKNOWN)
    for piece in pieces:
        if "▁" not in piece[1:]:  # The pipeline cuts before each marker, so it never finds the others.
            proto.pieces.add(piece=piece, score=scores.get(piece, 0))
    return bytes(proto.SerializeToString())


def _steps(stage: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    return list(stage.get(key, [stage])) if stage else []


def _merge_scores(merges: list[list[str]], pieces: list[str]) -> dict[str, float]:
    """Score each piece by the rank of its merges.

    SentencePiece merges any two neighbours that spell a piece. So all ways to a piece must be merges, of one rank.
    """
    known = set(pieces)
    used = [(left, right) for left, right in merges if known.issuperset([left, right, left + right])]
    ways = {(piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece))}
    ranked = [piece for piece, _ in groupby(map("".join, used))]
    if set(used) != set(filter(known.issuperset, ways)) or len(ranked) != len(set(ranked)):
        raise _Inexact("merges that did not come from SentencePiece")
    return {piece: -rank for rank, piece in enumerate(ranked)}
