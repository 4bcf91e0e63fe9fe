"""The report's pictures, as PNG. A run is its measures, as in the JSON."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from .latents import ACTIVE_VARIANCE
from .sharing import Paired
from .wording import CONTROLS, DECODINGS, VIEWS, arrow

Measures = dict[str, Any]
Arguments = ParamSpec("Arguments")

# Red and blue, as in the paper's Figure 3, in shades that colour-blind readers can tell apart.
RED, BLUE, GREY, INK = "#d1495b", "#2a78b8", "#9aa3ad", "#26303a"
WIDTH = 10.5
MAX_NAME = 36
# Smaller values are drawn at this one, as the scale is logarithmic.
LEAST_SHOWN = 1e-4
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A run's name may hold $.
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
}


def as_png(draw: Callable[Arguments, Figure]) -> Callable[Arguments, bytes]:
    @wraps(draw)
    def png(*args: Arguments.args, **kwargs: Arguments.kwargs) -> bytes:
        file = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            # A name in a script that the font lacks still has its number, and is whole in the page.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*args, **kwargs).savefig(file, format="png", dpi=150)
        return file.getvalue()

    return png


def _panels(count: int, height: float, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False, **shared)[0]


def _legend(figure: Figure, handles: list[Any]) -> None:
    figure.legend(handles=handles, loc="outside upper right", ncols=len(handles))


def _label(run: Measures) -> str:
    name = run["name"]
    return f"{run['number']}. {name if len(name) <= MAX_NAME else '…' + name[1 - MAX_NAME :]}"


def _power_labels(axis: Any) -> None:
    """matplotlib's own are written as maths."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


@as_png
def maps(planes: dict[str, Paired], langs: list[str], seed: int) -> Figure:
    figure, panels = _panels(len(planes), 3.1 if len(planes) > 2 else 3.8)
    for panel, (title, plane) in zip(panels, planes.items(), strict=True):
        points, labels = plane.labelled()
        order = np.random.default_rng(seed).permutation(len(points))  # Or one language would cover the other.
        panel.scatter(*points[order].T, c=np.array([RED, BLUE])[labels[order]], s=7, alpha=0.7, linewidths=0)
        panel.set(title=title, xticks=[], yticks=[], box_aspect=1 if len(planes) == 1 else None)
        panel.spines[:].set(visible=True, color="#d9dee3")
    dots = zip(langs, (RED, BLUE), strict=True)
    _legend(figure, [Line2D([], [], marker="o", ls="", color=colour, label=lang) for lang, colour in dots])
    return figure


@as_png
def cca_curves(run: Measures) -> Figure:
    figure, panels = _panels(len(run["sharing"]), 2.7, sharey=True)
    styles = {"score": (INK, "-"), "untrained": (BLUE, "--"), "shuffled": (GREY, ":")}
    for panel, (view, found) in zip(panels, run["sharing"].items(), strict=True):
        for name, (colour, line) in styles.items():
            curve = np.array(found["cca"]["by_components"][name], dtype=float)
            panel.plot(1 + np.arange(len(curve)), curve, ls=line, marker=".", color=colour, label=CONTROLS[name])
        panel.set(title=VIEWS[view], xlabel="components")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.grid(axis="y", alpha=0.3)
    panels[0].set(ylabel="prediction score", ylim=(min(panels[0].get_ylim()[0], -1.1), 1.05))
    _legend(figure, list(panels[0].lines))
    return figure


@as_png
def dimensions(run: Measures) -> Figure:
    figure, panels = _panels(2, 2.6, sharey=True)
    bars = [("variance", "moves at all", GREY, -0.2), ("from_target", "moves with the target", RED, 0.2)]
    at = 1 + np.arange(run["latent_dim"])
    for panel, (way, found) in zip(panels, run["directions"].items(), strict=True):
        handles = []
        for name, label, colour, shift in bars:
            heights = np.maximum(found["latent"]["by_dim"][name], LEAST_SHOWN)
            handles.append(panel.bar(at + shift, heights, 0.4, color=colour, label=label, log=True))
        handles.append(panel.axhline(ACTIVE_VARIANCE, color=INK, lw=0.8, ls="--", label="threshold"))
        if run["shared_dims"]:
            handles.append(panel.axvspan(0.5, run["shared_dims"] + 0.5, color="#e6f0f8", zorder=0, label="shared"))
        panel.set(title=arrow(run, way), xlabel="dimension", xlim=(0.5, len(at) + 0.5))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[0].set(ylabel="variance ÷ prior's variance", ylim=(LEAST_SHOWN, max(1, panels[0].get_ylim()[1])))
    _power_labels(panels[0].yaxis)
    _legend(figure, handles)
    return figure


def _by_direction(runs: list[Measures], inches_per_run: float) -> tuple[Figure, dict[str, Any]]:
    """A panel for each direction, with a row for each run."""
    figure, panels = _panels(2, 1.2 + inches_per_run * len(runs), sharex=True, sharey=True)
    panels[0].set_yticks(range(len(runs)), list(map(_label, runs)))
    panels[0].set_ylim(len(runs) - 0.5, -0.5)
    ways = dict(zip(runs[0]["directions"], panels, strict=True))
    for way, panel in ways.items():
        panel.set_title(arrow(runs[0], way))
        panel.tick_params(axis="y", length=0)
    return figure, ways


@as_png
def sensitivities(runs: list[Measures]) -> Figure:
    figure, panels = _by_direction(runs, 0.4)
    for way, panel in panels.items():
        ratios = np.array([run["directions"][way]["sensitivity"]["inferred"]["ratio"] for run in runs], dtype=float)
        ratios, rows = ratios.clip(min=LEAST_SHOWN), np.arange(len(runs))
        panel.axvline(1, color=GREY, lw=1)
        panel.hlines(rows, 1, ratios, color=BLUE, lw=1.5)
        panel.plot(ratios, rows, "o", color=BLUE)
        panel.set_xlabel("← ignores the target      relative sensitivity      ignores the source →")
    reach = 1.5 * np.nanmax([10, *(np.exp(abs(np.log(each.lines[1].get_xdata()))).max() for each in panels.values())])
    panel.set(xscale="log", xlim=(1 / reach, reach))
    _power_labels(panel.xaxis)
    return figure


@as_png
def bleu_bars(runs: list[Measures]) -> Figure:
    figure, panels = _by_direction(runs, 0.8)
    colours = {"posterior": RED, "prior": BLUE, "refined": "#8fbfe3", "zero": GREY}
    for way, panel in panels.items():
        for place, (name, label) in enumerate(DECODINGS.items()):
            scores = np.array([run["directions"][way]["bleu"][name] for run in runs], dtype=float)
            rows = np.flatnonzero(~np.isnan(scores))
            bars = panel.barh(rows + 0.2 * place - 0.3, scores[rows], 0.18, color=colours[name], label=label)
            panel.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
        panel.set_xlabel("BLEU")
    panel.set_xlim(0, max(1, 1.05 * panel.get_xlim()[1]))
    _legend(figure, [bars for bars in panel.containers if len(bars)])
    return figure
