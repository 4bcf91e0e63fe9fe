"""Plotting a result: a panel for each section, with a dot at each median and a line over its range."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..base.errors import require
from ..files import atomic
from .report import UNITS, Section, headline, number, sections

SUFFIXES = (".png", ".svg", ".pdf")
INCHES_PER_ROW = 0.27
PEER_COLOUR, OWN_COLOUR = "#6b7280", "#1d63c9"


def require_drawable(out: Path) -> None:
    """Refuse a plot that could not be written. Call it before the timing, which takes minutes."""
    require(out.suffix in SUFFIXES, f"--plot {out} must end in {', '.join(SUFFIXES)}")
    require(out.parent.is_dir(), f"{out.parent}: no such folder")
    require(find_spec("matplotlib"), "--plot needs the `plot` extra (matplotlib)")


def draw(result: dict[str, Any], out: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    parts = list(sections(result))
    heights = [len(section.rows) + 1 for section in parts]
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}):
        figure = Figure((11, INCHES_PER_ROW * sum(heights) + 0.8 * len(parts) + 0.4), layout="constrained")
        figure.suptitle(headline(result))
        panels = figure.subplots(len(parts), squeeze=False, height_ratios=heights)[:, 0]
        for panel, section in zip(panels, parts, strict=True):
            _draw_section(panel, section)
        with atomic.new_file(out) as scratch:
            figure.savefig(scratch, format=out.suffix[1:], dpi=120)


def _draw_section(panel: Any, section: Section) -> None:
    for place, row in enumerate(section.rows):
        median, low, high = section.figures(row)
        peer = any(word in row["name"] for word in ("fairseq", "CTranslate2", "plain"))
        colour = PEER_COLOUR if peer else OWN_COLOUR
        panel.errorbar(median, place, xerr=[[median - low], [high - median]], fmt="o", color=colour)
        label = number(median) + (f", BLEU {row['bleu']:.1f}" if "bleu" in row else "")
        panel.annotate(label, (high, place), (7, 0), textcoords="offset points", va="center")
    panel.set_yticks(range(len(section.rows)), [row["name"] for row in section.rows])
    panel.set(xscale="log", xlabel=UNITS[section.unit], ylim=(len(section.rows) - 0.4, -0.6))
    panel.margins(x=0.2)
    panel.xaxis.set_major_formatter("{x:g}")
    panel.xaxis.set_minor_formatter("")
    panel.set_title(section.title, loc="right", fontsize=9, fontweight="bold")
    panel.grid(axis="x", which="both", alpha=0.2)
    panel.spines[["top", "right"]].set_visible(False)
