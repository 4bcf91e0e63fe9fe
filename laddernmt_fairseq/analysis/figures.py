"""Draw the report's pictures as PNG, for wide and for narrow screens. A `run` is an entry of "runs" in report.json."""

import io
import textwrap
import warnings
from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec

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
DOTS_PER_INCH = 200
LEGEND_INCHES = 0.4
MAX_NAME_LENGTH, NAME_LINE_LENGTH = 36, 14
# A logarithmic axis cannot show 0, so smaller values are raised to this one.
LOG_AXIS_MIN = 1e-4
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A $ in a run's name must not start a formula.
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "figure.constrained_layout.h_pad": 0.08,
    "legend.frameon": False,
}


class Layout(NamedTuple):
    """A figure's width in inches, and the most panels and legend entries that fit in a row."""

    width: float
    panel_columns: int
    legend_columns: int

    def panels(self, count: int, row_height: float, **subplot_options: Any) -> tuple[Figure, Any]:
        """Return a new figure and its `count` panels."""
        columns = min(count, self.panel_columns)
        rows = count // columns
        figure = Figure((self.width, LEGEND_INCHES + rows * row_height), layout="constrained")
        return figure, figure.subplots(rows, columns, squeeze=False, **subplot_options).ravel()

    def legend(self, figure: Figure, handles: list[Any]) -> None:
        figure.legend(handles=handles, loc="outside upper center", ncols=min(len(handles), self.legend_columns))


# The page shows both at about 100 pixels an inch, so that their text is as large on a phone as on a laptop.
WIDE, NARROW = Layout(10.5, 4, 4), Layout(3.4, 1, 2)


class Picture(NamedTuple):
    """A figure as PNG, in each layout."""

    wide: bytes
    narrow: bytes


def as_picture(draw: Callable[Concatenate[Layout, Arguments], Figure]) -> Callable[Arguments, Picture]:
    """Decorate a function that draws a figure in a layout, so that it draws both layouts in the report's style."""

    def picture(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Picture:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            # If the font cannot draw a run's name, its number still identifies it, and the page has the name.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            return Picture(*(_png(draw(layout, *args, **kwargs)) for layout in (WIDE, NARROW)))

    return picture


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=DOTS_PER_INCH)
    return file.getvalue()


def _run_label(run: Measures) -> str:
    """Return the run's number and name, in short lines. A long name loses its start."""
    name = run["name"]
    if len(name) > MAX_NAME_LENGTH:
        name = "…" + name[-(MAX_NAME_LENGTH - 1) :]
    return textwrap.fill(f"{run['number']}. {name}", NAME_LINE_LENGTH, break_on_hyphens=False)


def _use_decimal_ticks(axis: Any) -> None:
    """Label a logarithmic axis with plain decimals. The default labels are formulas, which `_STYLE` turns off."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


@as_picture
def language_maps(layout: Layout, maps: dict[str, PairedLatents], langs: list[str], seed: int) -> Figure:
    """Draw each titled map of the latents as a scatter plot, with a colour for each language."""
    figure, panels = layout.panels(len(maps), 3.4 if layout == WIDE and len(maps) <= 2 else 2.7)
    for panel, (title, latents) in zip(panels, maps.items(), strict=True):
        points, labels = latents.with_language_labels()
        # Draw in random order, so that neither language covers the other.
        order = np.random.default_rng(seed).permutation(len(points))
        panel.scatter(*points[order].T, c=np.array([RED, BLUE])[labels[order]], s=7, alpha=0.7, linewidths=0)
        panel.set(title=title, xticks=[], yticks=[], box_aspect=1 if len(maps) == 1 else None)
        panel.spines[:].set(visible=True, color="#d9dee3")
    dots = zip(langs, (RED, BLUE), strict=True)
    layout.legend(figure, [Line2D([], [], marker="o", ls="", color=colour, label=lang) for lang, colour in dots])
    return figure


@as_picture
def cca_curves(layout: Layout, run: Measures) -> Figure:
    """Plot the CCA prediction score and its two controls against the number of components."""
    figure, panels = layout.panels(len(run["sharing"]), 2.3, sharey=True)
    styles = {"score": (INK, "-"), "untrained": (BLUE, "--"), "shuffled": (GREY, ":")}
    for panel, (view, sharing) in zip(panels, run["sharing"].items(), strict=True):
        for name, (colour, line) in styles.items():
            curve = np.array(sharing["cca"]["by_components"][name], dtype=float)
            panel.plot(1 + np.arange(len(curve)), curve, ls=line, marker=".", color=colour, label=CCA_LABELS[name])
        panel.set(title=VIEW_LABELS[view], xlabel="components", ylabel="prediction score")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.grid(axis="y", alpha=0.3)
    panels[0].set(ylim=(min(panels[0].get_ylim()[0], -1.1), 1.05))
    layout.legend(figure, list(panels[0].lines))
    return figure


@as_picture
def dimension_bars(layout: Layout, run: Measures) -> Figure:
    """Draw how much each latent dimension varies, in all and because of the target, in both directions."""
    figure, panels = layout.panels(2, 2.7, sharey=True)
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
        panel.set_ylabel("relative variance (log scale)")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[0].set(ylim=(LOG_AXIS_MIN, max(1, panels[0].get_ylim()[1])))
    _use_decimal_ticks(panels[0].yaxis)
    layout.legend(figure, handles)
    return figure


def _panels_by_direction(layout: Layout, runs: list[Measures], inches_per_run: float) -> tuple[Figure, dict[str, Any]]:
    """Return a figure with a row for each run, and its panel for each direction."""
    figure, panels = layout.panels(2, 0.9 + inches_per_run * len(runs), sharex=True, sharey=True)
    panels[0].set_yticks(range(len(runs)), list(map(_run_label, runs)))
    panels[0].set_ylim(len(runs) - 0.5, -0.5)
    by_direction = dict(zip(runs[0]["directions"], panels, strict=True))
    for direction, panel in by_direction.items():
        panel.set_title(direction_label(runs[0], direction))
        panel.tick_params(axis="y", length=0)
        panel.tick_params(axis="x", labelbottom=True)
    return figure, by_direction


@as_picture
def sensitivity_ratios(layout: Layout, runs: list[Measures]) -> Figure:
    """Plot each run's relative sensitivity on a logarithmic axis that is centred on 1."""
    figure, panels = _panels_by_direction(layout, runs, 0.5)
    rows = np.arange(len(runs))
    widest_factor = 10.0  # The axis reaches at least from 1/10 to 10.
    for direction, panel in panels.items():
        sensitivities = [run["directions"][direction]["sensitivity"]["inferred"] for run in runs]
        ratios = np.array([each["ratio"] for each in sensitivities], dtype=float).clip(min=LOG_AXIS_MIN)
        widest_factor = np.nanmax([widest_factor, np.maximum(ratios, 1 / ratios).max()])
        balance = panel.axvline(1, color=GREY, lw=1, label="both sides equal")
        panel.hlines(rows, 1, ratios, color=BLUE, lw=1.5)
        [dots] = panel.plot(ratios, rows, "o", color=BLUE, label="a run's ratio")
        panel.set_xlabel("target ÷ source (log scale)")
    limit = 1.5 * widest_factor
    panel.set(xscale="log", xlim=(1 / limit, limit))  # The panels share this axis.
    # Three ticks fit on any screen, however far the axis reaches.
    farthest_tick = 10 ** np.floor(np.log10(limit))
    panel.set_xticks([1 / farthest_tick, 1, farthest_tick])
    _use_decimal_ticks(panel.xaxis)
    layout.legend(figure, [dots, balance])
    return figure


@as_picture
def bleu_bars(layout: Layout, runs: list[Measures]) -> Figure:
    """Draw each run's BLEU from each latent as horizontal bars."""
    figure, panels = _panels_by_direction(layout, runs, 0.8)
    colours = {"posterior": RED, "prior": BLUE, "refined": "#8fbfe3", "zero": GREY}
    for direction, panel in panels.items():
        for place, (name, label) in enumerate(DECODING_LABELS.items()):
            scores = np.array([run["directions"][direction]["bleu"][name] for run in runs], dtype=float)
            rows = np.flatnonzero(~np.isnan(scores))
            bars = panel.barh(rows + 0.2 * place - 0.3, scores[rows], 0.18, color=colours[name], label=label)
            panel.bar_label(bars, fmt="%.1f", padding=3)
        panel.set_xlabel("BLEU")
    panel.set_xlim(0, max(1, 1.2 * panel.get_xlim()[1]))
    layout.legend(figure, [bars for bars in panel.containers if len(bars)])
    return figure
