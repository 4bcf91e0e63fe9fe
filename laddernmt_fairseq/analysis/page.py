"""Render the report as one self-contained HTML page, from the Jinja2 templates in templates/."""

from base64 import b64encode
from difflib import SequenceMatcher
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from . import conclusions
from .figures import Picture
from .labels import CCA_LABELS, DECODING_LABELS, VIEW_LABELS, direction_label
from .latents import ACTIVE_VARIANCE, CHANGED_SUBWORDS
from .sharing import CCA_COMPONENTS, NEIGHBOURS
from .translations import REFINEMENTS

Change = Literal["kept", "new", "dropped"]


def render_page(report: dict[str, Any], pictures: dict[str, Picture]) -> str:
    """Return the HTML for `report`, the contents of report.json. `pictures` maps file names to what it embeds."""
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
