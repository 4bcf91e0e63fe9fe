"""Cutting text into words, punctuation, and the spans that must come out of a translation unchanged."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

import regex

# Stands for an inline element that is not translated, such as code.
OBJECT = "\ufffc"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


class Kind(Enum):
    WORD = auto()
    PUNCTUATION = auto()
    # A span that takes the place of a word, such as a number.
    SPAN = auto()
    # A span that is no part of the grammar, such as an emoji. The model does not see it.
    DECORATION = auto()
    # A term of the glossary.
    TERM = auto()


@dataclass(slots=True)
class Token:
    """A stretch of the source. The model sees it as `shown`, or a span is written out as `text`."""

    start: int
    end: int
    text: str
    kind: Kind
    shown: str = ""
    is_term: bool = False  # Then `text` is its translation, also once it is a span.
    capitals: bool = False  # It was in capitals, and its translation should be.

    @property
    def is_copied_span(self) -> bool:
        return self.kind is Kind.SPAN and not self.is_term


# Each repetition that could fail far from its start has a bound, so that the time stays linear.
_LETTER = rf"[\p{{L}}\p{{M}}--[{UNSPACED}]]"
_ALNUM = rf"[\p{{L}}\p{{M}}\p{{N}}--[{UNSPACED}]]"
_IN_URL = rf"[^\s<>\"“”„«»()\[\]{OBJECT}\u3000-\u303f\uff00-\uff65\p{{Extended_Pictographic}}]"
_URL_TAIL = rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}\)|\[{_IN_URL}{{0,200}}\])*(?<![.,;:!?'’…*])"
_ENDINGS = (
    "com|org|net|edu|gov|info|biz|io|ai|app|dev|eu|de|uk|fr|ch|fi|tr|cn|jp|ru|nl|ca|au|pl|es|it|tv|co"
    "|txt|pdf|docx?|xlsx?|pptx?|csv|tsv|json|xml|html?|ya?ml|toml|ini|cfg|conf|log|md|py|js|ts|css|sh|cpp|java|php"
    "|png|jpe?g|gif|svg|mp[34]|zip|gz|exe|tar|whl|deb|rpm|dll|jar|pot?|srt|vtt|xlf"
)
_ADDRESS = [
    rf"(?i:[a-z][a-z0-9+.-]{{1,20}}://|www\.|mailto:|tel:(?=\+?\d)|urn:|doi:(?=\d)){_URL_TAIL}",
    rf"{_ALNUM}[\w.+%'-]{{0,63}}@{_ALNUM}[\w-]{{0,62}}(?:\.[a-zA-Z0-9\p{{Latin}}-]{{1,63}}){{0,8}}",
    rf"(?a:[\w-]{{1,63}}\.){{1,8}}(?:(?:{_ENDINGS})(?!{_ALNUM})|[a-z]{{2,12}}(?=/))(?:[/:?#](?=\w){_URL_TAIL}|/)?",
    rf"(?<![\w/])(?:~|\.{{1,2}})?/(?=[a-zA-Z.]){_URL_TAIL}",
    rf"(?:[A-Z]:|\\)\\{_URL_TAIL}",
    rf"(?<!{_ALNUM})[@#]\w+(?:[.-]\w+)*",
    r"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}(?!\w))",
]
_PLACEHOLDER = [
    r"[$#%@]?(?:\{(?:[^{}]{1,300}+|(?&inner)){0,40}+\})",
    r"`[^`'\s]{1,100}'(?![\w`])",  # As older programs quote a name.
    r"<%.{0,300}?%>|<\?.{0,300}?\?>|\[\[[^\[\]]{1,100}\]\]|\[%.{1,100}?%\]|`[^`]{1,300}`|\$t?\([^()]{1,100}\)",
    r"%[A-Za-z_]\w{1,60}%|%#@\w+@|\$[A-Za-z_]\w*\$?",
    r"%(?:\d+\$|\(\w{1,60}\)|<\w{1,60}>)?[-+#0']{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:hh|ll|[hlLzjt])?[a-zA-Z@]",
    r"%L?\d+|%%",
    r"(?<![\w:]):[a-z_]\w+:?",
    r"(?<![\w-])(?:-[a-zA-Z], )?--[a-z][\w-]*|(?i:ctrl|strg|alt|shift|cmd)(?:\+\w+)+",
    rf"_{{0,2}}{_ALNUM}{{1,60}}+(?:_{{1,2}}{_ALNUM}+)+_*|__\w{{1,60}}?__",
]
# Braces nest three deep, as in a plural of ICU's messages.
_INNER_BRACES = r"(?(DEFINE)(?P<inner>\{(?:[^{}]{1,300}+|\{[^{}]{0,300}\}){0,40}+\}))"
_NUMBER = [
    # A telephone number stays in one piece, with the brackets of its area code.
    r"(?<![\w)])(?:\+\d{1,3} ?)?\(\d{1,5}\) ?\d{2,12}[ -]\d{2,8}(?:[ -]\d{2,8}){0,4}(?!\w|[.,]\d)",
    # An ending such as that of "3rd" or "10km" belongs to the number, while "jährig" in "10jährig" is a word.
    rf"(?:(?<![\w)])[-+−±~≈<>≤≥])?(?:(?:[A-Z]{{1,3}}(?=\p{{Sc}}))?[\p{{Sc}}§#№]\s?)?(?:(?<![\w.])\.)?"
    rf"(?:{_LETTER}{{1,30}}+|\p{{Lu}}{{1,10}}-)?\p{{N}}+(?:(?:[-.,:/'’–]|{_LETTER}{{1,8}})\p{{N}}+)*"
    rf"(?:{_LETTER}{{1,3}}+(?!{_LETTER})|%(?![sd]\b)|\s%(?![.#+<-]?[\w({{@%])|\s?‰|\s?°[CF]?|\s?\p{{Sc}}(?![\w{{(])|\+)?",
    rf"{_LETTER}{{1,3}}(?:\+\+|#)(?!\w)|\p{{Lu}}{{1,3}}&\p{{Lu}}{{1,3}}(?!\w)|{OBJECT}",
    r"(?<![\w.])(?:[ap]\.m|[AP]\.M)\.",
]
_FOOTNOTE = r"\[(?:\d{1,3}(?:[,;–-] ?\d{1,3}){0,9}|[a-z]|\^\w{1,30})\]"
_DECORATION = [
    r"</?[A-Za-z\d][\w:.-]{0,60}(?:\s[^<>=]{1,60}=[^<>]{0,1000})?\s?/?>|<!--.{0,1000}?-->",
    r"\[/?(?:[biu]|url|code|quote|color)(?:=[^\[\]]{1,300})?\]",
    r"&(?:[A-Za-z]\w{1,30}|#\d{1,7}|#[xX]\w{1,6});|&&|\\(?:u[0-9a-fA-F]{4}|[nrt])",
    r"(?<!\S)(?:[:;]-?[()DP]|<3)(?!\w)",
    # Footnotes' marks. After a stop, so are "[note 1]" and a bare number.
    rf"{_FOOTNOTE}(?:, ?{_FOOTNOTE}){{0,20}}|(?<=[\p{{L}})][.,;:!?]|\p{{Ll}}{{4}})[⁰¹²³⁴-⁹]{{1,3}}",
    r"(?<=\w[.!?][\"”“]?)\[\p{L}[\w ]{1,30}\](?![(\[]\D)|(?<=\p{Ll}{4}\.)\d{1,3}(?= \p{Lu}\p{Ll}* )",
    # An accelerator as Chinese and Japanese write it, and the ending of "file(s)".
    r"\(&\w\)|(?<=\p{Ll}{3})\((?:e?[ns]|e)\)",
    # A terminal's colours, and other control characters that a program's message may hold.
    r"\x1b\[[\d;]{0,30}m|[\x00-\x08\x0e-\x1b\x7f]",
    r"\p{Regional_Indicator}{1,2}|(?=\p{Extended_Pictographic}|[#*\d]\ufe0f?\u20e3)\X",
]
_TOKEN = "|".join(
    [
        rf"(?P<WORD>{_LETTER}++(?=[.,]?(?:\s|$))(?<!\ufe0f)|\p{{L}}?\p{{Ll}}{{4,60}}+(?=[⁰¹²³⁴-⁹]))",
        r"""(?P<PUNCTUATION>\\['"])""",
        f"(?P<DECORATION>{'|'.join(_DECORATION)})",
        f"(?P<SPAN>{'|'.join(_ADDRESS + _PLACEHOLDER + _NUMBER)})",
        rf"(?P<WORD>{_LETTER}(?:{_LETTER}|[\u00ad\u200b-\u200d\u2060\ufeff])*|\p{{L}}\p{{M}}*)",
        r"(?P<DECORATION>[\p{S}#%*@\\_§\[\]{}--[´]]\p{M}*)",
        r"(?P<PUNCTUATION>[^\s\p{Cc}\p{Cs}\u00ad\u200b\u2060\ufeff])",
    ]
)
# Most tokens are found far sooner by this.
_COMMONEST = re.compile(r" ?(?:(?P<WORD>[A-Za-zÀ-ÖØ-öø-ž]+)(?=[.,;:!?]?(?:\s|$))|(?P<PUNCTUATION>[.,;:!?])(?=\s|$))")
_SPACED_PAIR = regex.compile(f"{_ALNUM}{{2}}", regex.VERSION1)
_KINDS = {kind.name: kind for kind in Kind}


@cache
def _pattern() -> "regex.Pattern[str]":
    """Compile the pattern at its first use, since plain sentences never need it."""
    return regex.compile(_TOKEN + _INNER_BRACES, regex.VERSION1)


def needs_space(before: str, after: str) -> bool:
    """Return whether two texts would run into one word, in a script that puts spaces between words."""
    return bool(_SPACED_PAIR.match(before[-1:] + after[:1]))


def find_tokens(text: str) -> list[Token]:
    """Return all of the text but its spaces and invisible characters. Without spaces, each letter is a word."""
    tokens, end = [], 0
    while found := _COMMONEST.match(text, end) or _pattern().search(text, end):
        name, end = found.lastgroup or "", found.end()
        tokens.append(Token(found.start(name), end, found[name], _KINDS[name]))
    return tokens
