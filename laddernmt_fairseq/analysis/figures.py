"""Draw the report's pictures as PNG. A `run` is an entry of "runs" in report.json."""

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

from .labels import CCA_LABELS, DECODING_LABELS, VIEW_LABELS, direction_label
from .latents import ACTIVE_VARIANCE
from .sharing import PairedLatents

Measures = dict[str, Any]
Arguments = ParamSpec("Arguments")

# Red and blue, as in the paper's Figure 3, in shades that colour-blind readers can tell apart.
RED, BLUE, GREY, INK = "#d1495b", "#2a78b8", "#9aa3ad", "#26303a"
WIDTH_INCHES = 10.5
DOTS_PER_INCH = 150
MAX_NAME_LENGTH = 36
# A logarithmic axis cannot show 0, so smaller values are raised to this one.
LOG_AXIS_MIN = 1e-4
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A $ in a run's name must not start a formula.
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
}


def as_png(draw: Callable[Arguments, Figure]) -> Callable[Arguments, bytes]:
    """Decorate a function that returns a figure, so that it draws in the report's style and returns a PNG."""

    @wraps(draw)
    def png(*args: Arguments.args, **kwargs: Arguments.kwargs) -> bytes:
        file = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            # If the font cannot draw a run's name, its number still identifies it, and the page has the name.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*args, **kwargs).savefig(file, format="png", dpi=DOTS_PER_INCH)
        return file.getvalue()

    return png


def _panels(count: int, height: float, **subplot_options: Any) -> tuple[Figure, Any]:
    """Return a new figure and its `count` panels, side by side."""
    figure = Figure((WIDTH_INCHES, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False, **subplot_options)[0]


def _legend(figure: Figure, handles: list[Any]) -> None:
    figure.legend(handles=handles, loc="outside upper right", ncols=len(handles))


def _run_label(run: Measures) -> str:
    """Return the run's number and name. A long name loses its start."""
    name = run["name"]
    if len(name) > MAX_NAME_LENGTH:
        name = "…" + name[-(MAX_NAME_LENGTH - 1) :]
    return f"{run['number']}. {name}"


def _use_decimal_ticks(axis: Any) -> None:
    """Label a logarithmic axis with plain decimals. The default labels are formulas, which `_STYLE` turns off."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


@as_png
def language_maps(maps: dict[str, PairedLatents], langs: list[str], seed: int) -> Figure:
    """Draw each titled map of the latents as a scatter plot, with a colour for each language."""
    figure, panels = _panels(len(maps), 3.1 if len(maps) > 2 else 3.8)
    for panel, (title, latents) in zip(panels, maps.items(), strict=True):
        points, labels = latents.with_language_labels()
        # Draw in random order, so that neither language covers the other.
        order = np.random.default_rng(seed).permutation(len(points))
        panel.scatter(*points[order].T, c=np.array([RED, BLUE])[labels[order]], s=7, alpha=0.7, linewidths=0)
        panel.set(title=title, xticks=[], yticks=[], box_aspect=1 if len(maps) == 1 else None)
        panel.spines[:].set(visible=True, color="#d9dee3")
    dots = zip(langs, (RED, BLUE), strict=True)
    _legend(figure, [Line2D([], [], marker="o", ls="", color=colour, label=lang) for lang, colour in dots])
    return figure


@as_png
def cca_curves(run: Measures) -> Figure:
    """Plot the CCA prediction score and its two controls against the number of components."""
    figure, panels = _panels(len(run["sharing"]), 2.7, sharey=True)
    styles = {"score": (INK, "-"), "untrained": (BLUE, "--"), "shuffled": (GREY, ":")}
    for panel, (view, sharing) in zip(panels, run["sharing"].items(), strict=True):
        for name, (colour, line) in styles.items():
            curve = np.array(sharing["cca"]["by_components"][name], dtype=float)
            panel.plot(1 + np.arange(len(curve)), curve, ls=line, marker=".", color=colour, label=CCA_LABELS[name])
        panel.set(title=VIEW_LABELS[view], xlabel="components")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.grid(axis="y", alpha=0.3)
    panels[0].set(ylabel="prediction score", ylim=(min(panels[0].get_ylim()[0], -1.1), 1.05))
    _legend(figure, list(panels[0].lines))
    return figure


@as_png
def dimension_bars(run: Measures) -> Figure:
    """Draw how much each latent dimension varies, in all and because of the target, in both directions."""
    figure, panels = _panels(2, 2.6, sharey=True)
    bars = [("variance", "moves at all", GREY, -0.2), ("from_target", "moves with the target", RED, 0.2)]
    dims = 1 + np.arange(run["latent_dim"])
    for panel, (direction, measures) in zip(panels, run["directions"].items(), strict=True):
        handles = []
        for name, label, colour, shift in bars:
            heights = np.maximum(measures["latent"]["by_dim"][name], LOG_AXIS_MIN)
            handles.append(panel.bar(dims + shift, heights, 0.4, color=colour, label=label, log=True))
        handles.append(panel.axhline(ACTIVE_VARIANCE, color=INK, lw=0.8, ls="--", label="threshold"))
        if run["shared_dims"]:
            handles.append(panel.axvspan(0.5, run["shared_dims"] + 0.5, color="#e6f0f8", zorder=0, label="shared"))
        panel.set(title=direction_label(run, direction), xlabel="dimension", xlim=(0.5, len(dims) + 0.5))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[0].set(ylabel="variance ÷ prior's variance", ylim=(LOG_AXIS_MIN, max(1, panels[0].get_ylim()[1])))
    _use_decimal_ticks(panels[0].yaxis)
    _legend(figure, handles)
    return figure


def _panels_by_direction(runs: list[Measures], inches_per_run: float) -> tuple[Figure, dict[str, Any]]:
    """Return a figure with a row for each run, and its panel for each direction."""
    figure, panels = _panels(2, 1.2 + inches_per_run * len(runs), sharex=True, sharey=True)
    panels[0].set_yticks(range(len(runs)), list(map(_run_label, runs)))
    panels[0].set_ylim(len(runs) - 0.5, -0.5)
    by_direction = dict(zip(runs[0]["directions"], panels, strict=True))
    for direction, panel in by_direction.items():
        panel.set_title(direction_label(runs[0], direction))
        panel.tick_params(axis="y", length=0)
    return figure, by_direction


@as_png
def sensitivity_ratios(runs: list[Measures]) -> Figure:
    """Plot each run's relative sensitivity on a logarithmic axis that is centred on 1."""
    figure, panels = _panels_by_direction(runs, 0.4)
    rows = np.arange(len(runs))
    widest_factor = 10.0  # The axis reaches at least from 1/10 to 10.
    for direction, panel in panels.items():
        sensitivities = [run["directions"][direction]["sensitivity"]["inferred"] for run in runs]
        ratios = np.array([each["ratio"] for each in sensitivities], dtype=float).clip(min=LOG_AXIS_MIN)
        widest_factor = np.nanmax([widest_factor, np.maximum(ratios, 1 / ratios).max()])
        panel.axvline(1, color=GREY, lw=1)
        panel.hlines(rows, 1, ratios, color=BLUE, lw=1.5)
        panel.plot(ratios, rows, "o", color=BLUE)
        panel.set_xlabel("← ignores the target      relative sensitivity      ignores the source →")
    limit = 1.5 * widest_factor
    panel.set(xscale="log", xlim=(1 / limit, limit))  # The panels share this axis.
    _use_decimal_ticks(panel.xaxis)
    return figure


@as_png
def bleu_bars(runs: list[Measures]) -> Figure:
    """Draw each run's BLEU from each latent as horizontal bars."""
    figure, panels = _panels_by_direction(runs, 0.8)
    colours = {"posterior": RED, "prior": BLUE, "refined": "#8fbfe3", "zero": GREY}
    for direction, panel in panels.items():
        for place, (name, label) in enumerate(DECODING_LABELS.items()):
            scores = np.array([run["directions"][direction]["bleu"][name] for run in runs], dtype=float)
            rows = np.flatnonzero(~np.isnan(scores))
            bars = panel.barh(rows + 0.2 * place - 0.3, scores[rows], 0.18, color=colours[name], label=label)
            panel.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
        panel.set_xlabel("BLEU")
    panel.set_xlim(0, max(1, 1.05 * panel.get_xlim()[1]))
    _legend(figure, [bars for bars in panel.containers if len(bars)])
    return figure
