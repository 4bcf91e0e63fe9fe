"""Compute and draw how each source word moves from the Future capsules to the Past ones as the output grows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ..base.errors import UserError, require
from ..checkpoints.runs import open_run
from ..decoding.beam import beam_search
from ..decoding.options import DEFAULT_BEAM
from ..files import atomic
from ..models.capsule import DualCapsuleTransformer
from ..nn.length import shift_right
from ..subwords.batching import MAX_SUBWORDS
from ..subwords.codec import segmenter
from ..subwords.symbols import CONTROL_SYMBOLS, EOS
from ..subwords.tokenizer import JOINER
from ..subwords.vocabulary import Vocabulary

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
INCHES_PER_CELL = 0.24


@dataclass(frozen=True)
class RoutingShares:
    """The subwords of one sentence pair, and how the source's are routed at each decoding step."""

    source: list[str]
    target: list[str]
    # For "past", "future" and "redundant": the group's share of each source subword, in a row for each target subword.
    shares: dict[str, list[list[float]]]


@torch.no_grad()
def routing_shares(path: Path, source_lang: str, sentence: str, translation: str | None) -> RoutingShares:
    """Return each capsule group's share of each source subword, at each step of decoding `translation`.

    Without a `translation`, the model's own is used, from beam search.
    """
    with open_run(path) as run:
        model, langs = run.model, run.manifest.langs
        if not isinstance(model, DualCapsuleTransformer):
            raise UserError(f"{path} holds a {run.manifest.details['arch']}, which has no capsules")
        require(source_lang in langs, f"this model translates from {' or '.join(langs)}, not from '{source_lang}'")
        source, source_ids = _encode(run.text_folder, source_lang, sentence, "--text")
        direction, target_lang = model.direction(source_lang), model.other(source_lang)
        if translation is None:
            target_ids = beam_search(direction, source_ids, DEFAULT_BEAM)[0][None]
            symbols = Vocabulary.load(run.text_folder, target_lang).symbols
            target = [symbols[token] for token in target_ids[0]]
        else:
            target, target_ids = _encode(run.text_folder, target_lang, translation, "--translation")
    assignments = direction(source_ids, None, shift_right(target_ids))[1]["routed"].assignments[0]
    groups = direction.decoder.capsules.routing.shape.groups
    shares = {name: assignments[group].sum(0).tolist() for name, group in groups.items()}
    source, target = ([word.replace(JOINER, "") for word in words] for words in (source, target))
    return RoutingShares(source, target, shares)


def _encode(folder: Path, lang: str, text: str, flag: str) -> tuple[list[str], torch.Tensor]:
    """Return the subwords of `text` with EOS, and their ids as a batch of one. An error names `flag`."""
    subwords = segmenter(folder, lang)(text)
    require(0 < len(subwords) <= MAX_SUBWORDS, f"{flag} must have 1 to {MAX_SUBWORDS} subwords, not {len(subwords)}")
    return [*subwords, CONTROL_SYMBOLS[EOS]], torch.tensor([Vocabulary.load(folder, lang).to_ids(subwords)])


def draw(routing: RoutingShares, out: Path) -> None:
    """Save a heat map for each capsule group, with a row per source subword and a column per decoding step."""
    require(out.suffix in PICTURE_SUFFIXES, f"--out {out} must end in {', '.join(PICTURE_SUFFIXES)}")
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError:
        raise UserError("a picture needs the `plot` extra (matplotlib); without --out you get the numbers") from None

    columns, rows = len(routing.target), len(routing.source)
    # A $ in a sentence must not start a formula. An SVG keeps text as text, so the viewer's fonts can draw any script.
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}):
        figure = Figure((3 * columns * INCHES_PER_CELL + 2.5, rows * INCHES_PER_CELL + 1.8), layout="constrained")
        panels = figure.subplots(1, 3, sharey=True)
        for panel, name in zip(panels, ("future", "past", "redundant"), strict=True):
            image = panel.imshow(np.transpose(routing.shares[name]), cmap="Blues", vmin=0, vmax=1, aspect="auto")
            panel.set_xticks(range(columns), routing.target, rotation=90)
            panel.set(title=name.title(), xlabel="about to write")
        panels[0].set_yticks(range(rows), routing.source)
        figure.colorbar(image, ax=panels, label="share of the source subword")
        with atomic.new_file(out) as scratch:
            figure.savefig(scratch, format=out.suffix[1:], dpi=120)
