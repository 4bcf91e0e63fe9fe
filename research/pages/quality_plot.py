"""The README's plot of BLEU against speed."""

from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

from laddernmt_fairseq.benchmark.plot import OWN_COLOUR, PEER_COLOUR
from laddernmt_fairseq.files import atomic


class Point(NamedTuple):
    label: str
    ms: float  # For a sentence, at batch 1.
    bleu: float
    ours: bool


def describe(points: list[Point]) -> str:
    return "; ".join(f"{point.label}: {point.bleu:.2f} BLEU in {point.ms:.3g} ms" for point in points) + "."


def shows(path: Path, points: list[Point]) -> bool:
    """Return whether the file was drawn from these points. Its other bytes change with matplotlib's version."""
    return path.exists() and f">{escape(describe(points))}<" in path.read_text(encoding="utf-8")


def draw(points: list[Point], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "plot", "font.size": 9}):
        figure = Figure((7.5, 3.2), layout="constrained")
        panel = figure.subplots()
        for point in points:
            colour, place = OWN_COLOUR if point.ours else PEER_COLOUR, (1000 / point.ms, point.bleu)
            panel.plot(*place, "o", color=colour)
            offset = 0, (-13 if "ten-minute" in point.label else 7)  # Our two models lie close together.
            label = point.label if point.ours else f"CTranslate2:\n{point.label}"
            panel.annotate(label, place, offset, textcoords="offset points", ha="center", color=colour)
        panel.set(xscale="log", xlabel="sentences a second, one at a time", ylabel="BLEU on Multi30k, both ways")
        panel.margins(x=0.15, y=0.2)
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter("{x:,g}")
        panel.xaxis.set_minor_formatter("")
        panel.grid(alpha=0.2)
        panel.spines[["top", "right"]].set_visible(False)
        with atomic.new_file(path) as scratch:
            figure.savefig(scratch, format="svg", metadata={"Date": None, "Description": describe(points)})
