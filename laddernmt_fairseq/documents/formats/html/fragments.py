"""Reading HTML from a file or a pipe. It may be one page, or any number of fragments, mostly one a line."""

import io
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from queue import Empty, Queue
from threading import Thread
from typing import NamedTuple

import regex

from ....base.errors import require
from ....files.encoding import BLOCK_CHARACTERS, MAX_TEXT_CHARACTERS, declared_codec, name_of, open_text, require_text
from ....files.lines import is_on_disk
from ....files.windows import LiveWindows, full_windows
from .templates import Templates
from .tokens import BLOCKS, DECLARATION, RAW_TEXT, VERBATIM, VOID

# What is still open after this many characters, or this many seconds of a pipe's silence, is taken never to end.
MAX_OPEN_CHARACTERS = 10_000_000
PATIENCE = 1.0

_PAGE_START = regex.compile(
    r"(?:[\s\ufeff]|<!--.*?-->|<\?(?!xml\s).*?\?>|<%.*?%>|\{%.*?%\}|\{#.*?#\})*+"
    r"(?P<page><(?:!doctype\s|html[\s>]|\?xml\s|head>|body[\s>]))?",
    regex.I | regex.S,
)
_OPENING_TAGS = regex.compile(
    r"(?:(?:\s|<!--.*?-->)*+<(?:!doctype|html|head)\b(?:[^<>]|<[?%].*?[?%]>)*+>)+", regex.I | regex.S
)
# Stricter than a browser, lest the `<` of "a <b" take the lines after it for a tag.
_MARKUP = regex.compile(
    r"(?P<opener><!--|<!\[CDATA\[)|<(?P<slash>/?)(?P<name>[a-z][^\s/<>]*+)"
    r"""(?P<attributes>(?:[\s/]*+[^\s/<>="']++(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s<>"']*+)(?!\w))?)*+)"""
    r"[\s/]*+(?:>|(?P<unfinished>\Z))|(?P<unfinished><%|<\?|\{[%#]|\{\{(?=[^{}]*+\Z))",
    regex.I,
)
_CLOSERS = {"<!--": "-->", "<![cdata[": r"\]\]>"} | {name: f"</{name}" for name in RAW_TEXT}
_SETS_SCOPE = re.compile(r"translate|\blang\s*=|xml:space|white-space|mtype", re.I)
_ENDS_SENTENCE = regex.compile(r"""(?r)\p{Sentence_Terminal}(?:[\s"'”’»«“)]|</[^<>]*>)*+""")
_HOLD_BLOCKS = BLOCKS - {"p", "h1", "h2", "h3", "h4", "h5", "h6", "title"} | VERBATIM - {"code"}
_END_THEIR_KIND = {"a", "dd", "dt", "li", "option", "p", "td", "th", "tr"}


class _Span(NamedTuple):
    """Something that starts on one line and ends on a later one, by their numbers."""

    first: int
    last: int
    is_plain: bool = False  # It is an element whose lines read the same without it, if each is whole sentences.


def read_fragments(path: Path | None, encoding: str | None) -> Iterator[list[str]]:
    """Give the input as windows of sources, each with its line ends.

    A page is one source. Otherwise each line is one, unless markup or a sentence runs on into the next.
    """
    lines = _lines(path, encoding)
    windows = full_windows(lines) if is_on_disk(path) else _with_pauses(LiveWindows(lines))
    held: list[str] = []
    size = next_try = 0
    may_be_page = True
    for window in chain(windows, [[]]):
        held += window
        size += sum(map(len, window))
        if window and size < next_try:
            continue
        start = _PAGE_START.match("".join(held)) if may_be_page else None
        if start and start["page"]:
            for more in windows:
                held += more
                size += sum(map(len, more))
                _require_size(path, size)
            yield ["".join(held)]
            return
        sources, held = _cut(held, is_last=not window or size > MAX_OPEN_CHARACTERS)
        may_be_page = bool(start and start.end() >= sum(map(len, sources)))
        size = sum(map(len, held))
        # Waiting for twice the text keeps the time linear.
        next_try = 2 * size if size > BLOCK_CHARACTERS else 0
        yield from full_windows(iter(sources))


def with_declaration(source: str) -> str:
    """Return a page with UTF-8 as its encoding if it declares none, since a browser would guess. A fragment stays."""
    start = _PAGE_START.match(source)
    opening = start and start["page"] and _OPENING_TAGS.match(source, start.start("page"))
    if not opening or re.search(r"<meta\s[^<>]*charset", source, re.I):
        return source
    return f'{source[: opening.end()]}<meta charset="UTF-8"/>{source[opening.end() :]}'


def _lines(path: Path | None, encoding: str | None) -> Iterator[str]:
    is_file = is_on_disk(path)
    with open_text(path, encoding, DECLARATION if is_file else None) as opened:
        file = opened if is_file or encoding else _as_declared(opened)
        for number, line in enumerate(iter(partial(file.readline, MAX_TEXT_CHARACTERS + 1), ""), start=1):
            require_text(line, file.encoding, path, number, encoding)
            _require_size(path, len(line))
            yield line


def _as_declared(pipe: io.TextIOWrapper) -> io.TextIOWrapper:
    """Reopen an unread pipe in the encoding that it declares. Only a page's header is waited for."""
    stream = pipe.buffer
    assert isinstance(stream, io.BufferedIOBase) and hasattr(stream, "peek")
    first = stream.peek(1)
    if first[:1] > b"\x7f":  # A byte order mark has settled it, or this is no markup.
        return pipe
    if (start := _PAGE_START.match(first.decode("latin-1"))) and start["page"]:
        stream = io.BufferedReader(stream, BLOCK_CHARACTERS)
    return io.TextIOWrapper(stream, declared_codec(stream.peek(1), DECLARATION) or pipe.encoding, pipe.errors, "\n")


def _require_size(path: Path | None, size: int) -> None:
    require(size <= MAX_TEXT_CHARACTERS, f"{name_of(path)} has over {MAX_TEXT_CHARACTERS:,} characters: split it")


def _with_pauses(windows: LiveWindows) -> Iterator[list[str]]:
    """Pass the windows on, with an empty one wherever the writer falls silent: it may be waiting for an answer."""
    queue: Queue[list[str] | Exception | None] = Queue(1)

    def read() -> None:
        try:
            for window in windows:
                queue.put(window)
            queue.put(None)
        except Exception as error:
            queue.put(error)

    Thread(target=read, daemon=True).start()
    while True:
        try:
            window = queue.get(timeout=PATIENCE)
        except Empty:
            yield []
            window = queue.get()
        if window is None:
            return
        if isinstance(window, Exception):
            raise window
        yield window


def _cut(lines: list[str], is_last: bool) -> tuple[list[str], list[str]]:
    """Return the sources that some lines make, and the lines that must wait for more, unless this `is_last`."""
    spans, first_open = _find_spans(lines)
    # How many of the breaks before each line may be inside a sentence.
    wraps = [0, *accumulate(map(_may_run_on, lines, lines[1:]))] if spans else []
    reach, joined_until = list(range(len(lines))), list(range(len(lines)))
    for first, last, is_plain in spans:
        reach[first] = max(reach[first], last)
        if not is_plain or wraps[first] < wraps[last]:
            joined_until[first] = max(joined_until[first], last)
    ready = len(lines) if is_last else max((end for end in _ends(reach) if end <= first_open), default=0)
    ends = list(_ends(joined_until[:ready]))
    return ["".join(lines[start:end]) for start, end in zip([0, *ends], ends, strict=False)], lines[ready:]


def _ends(reach: list[int]) -> Iterator[int]:
    """Give the end of each group of lines, given the last line that each must stay with."""
    return (line + 1 for line, last in enumerate(accumulate(reach, max)) if last == line)


def _may_run_on(line: str, following: str) -> bool:
    return not (line.isspace() or following.isspace() or (_ENDS_SENTENCE.match(line) and not following[0].isspace()))


def _find_spans(lines: list[str]) -> tuple[list[_Span], int]:
    """Return all that spans lines, and the first line on which something starts that has not ended."""
    templates = Templates("".join(lines))
    text, line_of = templates.masked, partial(bisect_right, list(accumulate(map(len, lines))))
    spans = [_Span(line_of(tag.start()), line_of(tag.end() - 1)) for tag in templates.tags]
    first_open = spans[-1].first if spans and templates.tags[-1].end() == len(text) else len(lines)
    stack: list[tuple[str, int, bool]] = []
    open_names = Counter[str]()
    never_closed: set[str] = set()
    place = 0

    def pop() -> tuple[str, int, bool]:
        open_names[stack[-1][0]] -= 1
        return stack.pop()

    while found := _MARKUP.search(text, place):
        name, line, place = (found["opener"] or found["name"] or "").lower(), line_of(found.start()), found.end()
        is_start = not (found["slash"] or found[0].endswith("/>") or name in VOID)
        if found["unfinished"] is not None:
            first_open, place = min(first_open, line), found.start() + 1
            continue
        if is_start and name in _CLOSERS:
            if name in never_closed or not (closer := re.compile(_CLOSERS[name], re.I).search(text, place)):
                never_closed.add(name)
                first_open = min(first_open, line)
            else:
                place = closer.end()
        elif is_start:
            while stack and (
                (name in BLOCKS and stack[-1][0] not in _HOLD_BLOCKS and stack[-1][2])
                or (name == stack[-1][0] and name in _END_THEIR_KIND)
            ):
                pop()
            stack.append((name, line, not (name in VERBATIM or _SETS_SCOPE.search(found["attributes"]))))
            open_names[name] += 1
        elif found["slash"] and open_names[name]:
            while (element := pop())[0] != name:
                pass
            spans.append(_Span(element[1], line, element[2]))
        spans.append(_Span(line, line_of(place - 1)))
    return [span for span in spans if span.first < span.last], min(first_open, stack[0][1] if stack else first_open)
