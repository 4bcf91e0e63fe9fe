"""Writing the checkpoint from which `fairseq-train` then trains the student, as it would fine-tune any other."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import ARCH_MODEL_REGISTRY

from ..base.direction import Direction
from ..base.errors import require
from ..checkpoints.runs import task_for
from ..config.presets import PRESETS
from ..models.nat import NatModel
from ..nn.composed_output import ComposedOutput
from ..subwords.codec import Codec, stored_tokenizer
from ..subwords.symbols import FIRST_WORD, count_words
from .origin import blaming, open_teacher
from .student import normalise_output, take_decoder, take_encoder, take_pieces
from .teacher import Embeddings, Teacher, count_layers

# Of a dictionary's most frequent symbols, a teacher with the same tokeniser knows at least this share.
MIN_KNOWN_SHARE, FREQUENT_SYMBOLS = 0.98, 1000


@torch.no_grad()
def write_start(
    origin: str, data: Path, arch: str, directions: list[Direction], given: dict[str, Any], seed: int, path: Path
) -> None:
    """Build the model `arch` in the teacher's shape and with the `given` options, fill it, and save it as `path`."""
    teachers = {direction: open_teacher(origin, data, direction) for direction in directions}
    options = _options(origin, arch, teachers[directions[0]], given)
    torch.manual_seed(seed)
    task = task_for(data, *directions[0])
    model = task.build_model(cfg := Namespace(**options, arch=arch, _name=arch), from_checkpoint=True).eval()
    with blaming(origin):
        for direction, teacher in teachers.items():
            _fill(model, direction, teacher, task.dictionaries, data)
    history = dict(criterion_name="", optimizer_name="", lr_scheduler_state={}, num_updates=0)
    extra_state = dict(train_iterator=dict(epoch=1, iterations_in_epoch=0))
    state = dict(cfg=dict(model=cfg), model=model.state_dict(), optimizer_history=[history], extra_state=extra_state)
    torch.save(state, path)


def _options(origin: str, arch: str, teacher: Teacher, given: dict[str, Any]) -> dict[str, Any]:
    """Return the preset's options, overruled by the user's and by those that the teacher's weights need."""
    wanted = PRESETS[arch].options | given
    if wanted.get("freeze"):
        wanted.setdefault("decoder_ffn_dim", teacher.decoder["layers.0.feed_forward.output.weight"].size(1))
        if "decoder_layers" not in given:
            wanted["decoder_layers"] = min(wanted.get("decoder_layers", 6), count_layers(teacher.decoder))
    if teacher.shape.positions == "distances":
        wanted.setdefault("copy_source", 1)  # A length head has no other way to tell its positions apart.
    if given.get("one_way"):
        posterior = Namespace(posterior=wanted.get("posterior"), latent_dim=1)
        wanted |= ARCH_MODEL_REGISTRY[arch].one_way_defaults(posterior) | given
    needed = teacher.options | dict(tie_embeddings="none" if wanted.get("compose_words") else teacher.tie_embeddings)
    for name, value in needed.items():
        flag = f"--{name.replace('_', '-')}"
        require(given.get(name, value) == value, f"a student of {origin} has {flag} {value}: leave that flag out")
    return wanted | needed


def _fill(model: NatModel, way: Direction, teacher: Teacher, dictionaries: dict[str, Dictionary], data: Path) -> None:
    source, target = dictionaries[way.source], dictionaries[way.target]
    has_whole_words = any(len(pieces) > 1 for pieces in _spellings(source, teacher.source, data, way.source))
    require(not has_whole_words, f"{data} is for translating into {way.source}: prepare it with -s {way.source}")
    frequent = source.symbols[FIRST_WORD : count_words(source.symbols)][:FREQUENT_SYMBOLS]
    known = sum(symbol in teacher.source.rows for symbol in frequent) / len(frequent)
    require(known >= MIN_KNOWN_SHARE, f"{data} has other pieces for {way.source}: prepare it with --vocabulary hf:NAME")
    take_encoder(model.encoder_from(way.source), teacher, source)
    take_decoder((head := model.head_from(way.source)).stack, teacher)
    spellings = _spellings(target, teacher.target, data, way.target)
    if isinstance(head.output, ComposedOutput):
        take_pieces(head.output, teacher.target, target, spellings, normalise_output(head.stack))
    else:
        head.output.table.weight.copy_(teacher.target.of([first for first, *_ in spellings]))


def _spellings(words: Dictionary, embeddings: Embeddings, data: Path, lang: str) -> list[list[str]]:
    """Return the teacher's pieces of each symbol. Only a whole word has several."""
    pieces_of = Codec.load(data, lang).tokenizer.pieces_of if stored_tokenizer(data) else str.split
    return [[symbol] if symbol in embeddings.rows else pieces_of(symbol) for symbol in words.symbols]
