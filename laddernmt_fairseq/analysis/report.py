"""The folder that `laddernmt analyze` writes."""

import json
import logging
from pathlib import Path
from typing import Any

from .. import __version__, atomic
from ..errors import require
from . import figures
from .maps import Method, available_methods, to_plane
from .measures import Analysis, analyze, open_for_analysis
from .page import page
from .pairs import has_split, spread_out

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
PAGE_FILE, JSON_FILE = "report.html", "report.json"
EXAMPLES = 6


def write_report(
    paths: list[Path], data: Path, out: Path, *, split: str | None, sentences: int, device: str, seed: int
) -> None:
    require(0 <= seed < 2**32, f"--seed must be between 0 and {2**32 - 1}, not {seed}")
    atomic.require_vacant(out)
    for path in paths:  # Refuse the last run before spending minutes on the first.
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
                way: [found[row] for row in spread_out(len(found), EXAMPLES)]
                for way, found in analysis.translations.items()
            }
            runs.append({"number": number, "name": name, **analysis.measures, "examples": examples})
            analyses.append(analysis)

        logger.info("drawing")
        methods = available_methods() if any(run["latent_dim"] for run in runs) else {}
        pictures = draw(runs, analyses, methods, seed)
        report = {"kind": "analysis", "version": FORMAT_VERSION, "laddernmt": __version__}
        report |= {"maps": list(methods), "runs": runs}
        for name, png in pictures.items():
            (folder / name).write_bytes(png)
        text = json.dumps(report, indent=2, ensure_ascii=False, allow_nan=False)
        (folder / JSON_FILE).write_text(text + "\n", encoding="utf-8")
        (folder / PAGE_FILE).write_text(page(report, pictures), encoding="utf-8")
    logger.info("wrote %s", out / PAGE_FILE)


def short_names(paths: list[Path]) -> list[str]:
    """As little of each path's end as tells it from the others, since a report may be passed on."""
    whole = [path.resolve() for path in paths]

    def name(path: Path) -> str:
        parts, others = path.parts, {other.parts for other in whole} - {path.parts}
        count = 2 if path.is_file() else 1
        while any(other[-count:] == parts[-count:] for other in others):
            count += 1
        # A path need not be valid Unicode.
        return Path(*parts[-count:]).as_posix().encode(errors="replace").decode()

    return list(map(name, whole))


def draw(
    runs: list[dict[str, Any]], analyses: list[Analysis], methods: dict[str, Method], seed: int
) -> dict[str, bytes]:
    pictures = {"bleu.png": figures.bleu_bars(runs)}
    if with_latent := [run for run in runs if run["latent_dim"]]:
        pictures["sensitivity.png"] = figures.sensitivities(with_latent)
    for run in with_latent:
        number = run["number"]
        planes = {
            name + (", shared dimensions" if view == "shared_samples" else ""): to_plane(latents, method, seed)
            for view, latents in analyses[number - 1].points.items()
            for name, method in methods.items()
        }
        pictures[f"map-{number}.png"] = figures.maps(planes, run["langs"], seed)
        pictures[f"cca-{number}.png"] = figures.cca_curves(run)
        pictures[f"dimensions-{number}.png"] = figures.dimensions(run)
    return pictures
