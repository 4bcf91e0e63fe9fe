"""Write the folder of `laddernmt analyze`: the page, its pictures and the JSON."""

import json
import logging
from base64 import b64encode
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..base.errors import require
from ..base.release import __version__
from ..files import atomic
from . import conclusions, figures
from .figures import Picture
from .labels import CCA_LABELS, DECODING_LABELS, VIEW_LABELS, direction_label
from .latents import ACTIVE_VARIANCE, CHANGED_SUBWORDS
from .maps import MapMethod, available_methods, map_to_2d
from .measures import Analysis, analyze, open_for_analysis
from .pairs import evenly_spaced, has_split
from .sharing import CCA_COMPONENTS, NEIGHBOURS
from .translations import REFINEMENTS

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
PAGE_FILE, JSON_FILE = "report.html", "report.json"
EXAMPLES = 6

Change = Literal["kept", "new", "dropped"]


def write_report(
    paths: list[Path], data: Path, out: Path, *, split: str | None, sentences: int, device: str, seed: int
) -> None:
    """Analyse the runs at `paths`, and write their report to the new folder `out`."""
    require(0 <= seed < 2**32, f"--seed must be between 0 and {2**32 - 1}, not {seed}")
    atomic.require_vacant(out)
    for path in paths:  # Check every run before spending minutes on the first.
        with open_for_analysis(path, data):
            pass
    if split is None and not has_split(data, "test"):
        logger.info("%s has no test split, so valid is scored", data)

    with atomic.new_folder(out, last=PAGE_FILE) as folder:
        runs, analyses = [], []
        for number, (path, name) in enumerate(zip(paths, short_names(paths), strict=True), 1):
            logger.info("measuring %s", path)
            with open_for_analysis(path, data) as run:
                analysis = analyze(run, data, split, sentences, device, seed)
            examples = {
                direction: [translated[row] for row in evenly_spaced(len(translated), EXAMPLES)]
                for direction, translated in analysis.translations.items()
            }
            runs.append({"number": number, "name": name, **analysis.measures, "examples": examples})
            analyses.append(analysis)

        logger.info("drawing the pictures")
        methods = available_methods() if any(run["latent_dim"] for run in runs) else {}
        pictures = draw_pictures(runs, analyses, methods, seed)
        report = {"kind": "analysis", "version": FORMAT_VERSION, "laddernmt": __version__}
        report |= {"maps": list(methods), "runs": runs}
        for name, picture in pictures.items():
            (folder / name).write_bytes(picture.wide)
        text = json.dumps(report, indent=2, ensure_ascii=False, allow_nan=False)
        (folder / JSON_FILE).write_text(text + "\n", encoding="utf-8")
        (folder / PAGE_FILE).write_text(render_page(report, pictures), encoding="utf-8")
    logger.info("wrote %s", out / PAGE_FILE)


def short_names(paths: list[Path]) -> list[str]:
    """Name each run by the shortest end of its path that differs from the others.

    Full paths are left out, because a report may be passed on to other people.
    """
    resolved = [path.resolve() for path in paths]

    def name(path: Path) -> str:
        parts, others = path.parts, {other.parts for other in resolved} - {path.parts}
        count = 2 if path.is_file() else 1  # A checkpoint keeps its folder's name.
        while any(other[-count:] == parts[-count:] for other in others):
            count += 1
        # A path may contain bytes that are not valid UTF-8. Each becomes a question mark.
        return Path(*parts[-count:]).as_posix().encode(errors="replace").decode()

    return list(map(name, resolved))


def draw_pictures(
    runs: list[dict[str, Any]], analyses: list[Analysis], methods: dict[str, MapMethod], seed: int
) -> dict[str, figures.Picture]:
    """Return all the report's pictures by file name."""
    pictures = {"bleu.png": figures.bleu_bars(runs)}
    if with_latent := [run for run in runs if run["latent_dim"]]:
        pictures["sensitivity.png"] = figures.sensitivity_ratios(with_latent)
    for run in with_latent:
        number = run["number"]
        maps = {
            name + (", shared dimensions" if view == "shared_samples" else ""): map_to_2d(latents, method, seed)
            for view, latents in analyses[number - 1].samples.items()
            for name, method in methods.items()
        }
        pictures[f"map-{number}.png"] = figures.language_maps(maps, run["langs"], seed)
        pictures[f"cca-{number}.png"] = figures.cca_curves(run)
        pictures[f"dimensions-{number}.png"] = figures.dimension_bars(run)
    return pictures


def render_page(report: dict[str, Any], pictures: dict[str, Picture]) -> str:
    """Render the contents of report.json as one self-contained page, which embeds the `pictures`."""
    environment = Environment(
        loader=PackageLoader("laddernmt_fairseq.analysis"),
        # Sentences, run names and language codes come from the user, and must never be read as markup.
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(number=format_number, png_url=png_url)
    environment.globals.update(
        pictures=pictures,
        conclusions=conclusions,
        direction_label=direction_label,
        word_changes=word_changes,
        ACTIVE_VARIANCE=ACTIVE_VARIANCE,
        CCA_COMPONENTS=CCA_COMPONENTS,
        CCA_LABELS=CCA_LABELS,
        CHANGED_SUBWORDS=CHANGED_SUBWORDS,
        DECODING_LABELS=DECODING_LABELS,
        NEIGHBOURS=NEIGHBOURS,
        REFINEMENTS=REFINEMENTS,
        VIEW_LABELS=VIEW_LABELS,
    )
    return environment.get_template("report.html").render(report=report)


def png_url(png: bytes) -> str:
    return f"data:image/png;base64,{b64encode(png).decode()}"


def format_number(value: float | None, spec: str) -> str:
    """Apply a format spec, with a true minus sign. None becomes a dash, and a value that rounds to 0 has no sign."""
    if value is None:
        return "–"
    text = format(value, spec)
    rounds_to_zero = not any(digit in text for digit in "123456789")
    return format(0.0, spec.lstrip("+")) if rounds_to_zero else text.replace("-", "−")


def word_changes(old: str, new: str) -> list[tuple[Change, str]]:
    """Compare two sentences word by word, and return the kept, dropped and new phrases in order."""
    old_words, new_words = old.split(), new.split()
    edits = SequenceMatcher(None, old_words, new_words, autojunk=False).get_opcodes()
    phrases: list[tuple[Change, str]] = []
    for edit, old_start, old_end, new_start, new_end in edits:
        if edit in ("delete", "replace"):
            phrases.append(("dropped", " ".join(old_words[old_start:old_end])))
        if edit != "delete":
            phrases.append(("kept" if edit == "equal" else "new", " ".join(new_words[new_start:new_end])))
    return phrases
