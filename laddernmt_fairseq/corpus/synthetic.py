"""A synthetic English-German corpus from a small grammar.

The German side has gender, case and number agreement, the verb in second place, participles and
infinitives at the end, and verb-final subordinate clauses. Each sentence has one right translation.
"""

import random
from pathlib import Path

Phrase = tuple[str, str]

# English singular and plural, German singular and plural, gender.
_BEINGS = [
    ("dog", "dogs", "Hund", "Hunde", "m"),
    ("teacher", "teachers", "Lehrer", "Lehrer", "m"),
    ("man", "men", "Mann", "Männer", "m"),
    ("king", "kings", "König", "Könige", "m"),
    ("bird", "birds", "Vogel", "Vögel", "m"),
    ("woman", "women", "Frau", "Frauen", "f"),
    ("cat", "cats", "Katze", "Katzen", "f"),
    ("sister", "sisters", "Schwester", "Schwestern", "f"),
    ("mouse", "mice", "Maus", "Mäuse", "f"),
    ("child", "children", "Kind", "Kinder", "n"),
    ("horse", "horses", "Pferd", "Pferde", "n"),
    ("girl", "girls", "Mädchen", "Mädchen", "n"),
]
_ADJECTIVES = [
    ("small", "klein"),
    ("big", "groß"),
    ("young", "jung"),
    ("clever", "klug"),
    ("happy", "glücklich"),
    ("friendly", "freundlich"),
    ("fast", "schnell"),
    ("hungry", "hungrig"),
]
# Third person singular, infinitive (which is also the plural), participle.
_VERBS = [
    (("sees", "see", "seen"), ("sieht", "sehen", "gesehen")),
    (("finds", "find", "found"), ("findet", "finden", "gefunden")),
    (("hears", "hear", "heard"), ("hört", "hören", "gehört")),
    (("loves", "love", "loved"), ("liebt", "lieben", "geliebt")),
    (("visits", "visit", "visited"), ("besucht", "besuchen", "besucht")),
    (("paints", "paint", "painted"), ("malt", "malen", "gemalt")),
    (("calls", "call", "called"), ("ruft", "rufen", "gerufen")),
]
# The singular and plural auxiliary, and the form of the verb that goes with it.
_AUXILIARIES = [((("has", "hat"), ("have", "haben")), 2), ((("can", "kann"), ("can", "können")), 1)]
_PLACES = [("in the garden", "im Garten"), ("in the city", "in der Stadt"), ("at the river", "am Fluss")]
_TIMES = [("today", "heute"), ("now", "jetzt"), ("sometimes", "manchmal")]
_OPENINGS = [("we know that", "wir wissen, dass"), ("I think that", "ich denke, dass")]

# (gender, or "p" for plural; English article) to the German article and adjective ending.
_NOMINATIVE = {
    ("m", "the"): ("der", "e"),
    ("f", "the"): ("die", "e"),
    ("n", "the"): ("das", "e"),
    ("p", "the"): ("die", "en"),
    ("m", "a"): ("ein", "er"),
    ("f", "a"): ("eine", "e"),
    ("n", "a"): ("ein", "es"),
}
_ACCUSATIVE = _NOMINATIVE | {("m", "the"): ("den", "en"), ("m", "a"): ("einen", "en")}


def _noun_phrase(rng: random.Random, case: dict[tuple[str, str], Phrase], plural: bool) -> Phrase:
    *forms, gender = rng.choice(_BEINGS)
    article = "the" if plural else rng.choice(["the", "a"])
    german_article, ending = case["p" if plural else gender, article]
    english, german = [article, forms[plural]], [german_article, forms[2 + plural]]
    if rng.random() < 0.5:
        adjective, stem = rng.choice(_ADJECTIVES)
        english.insert(1, adjective)
        german.insert(1, stem + ending)
    return " ".join(english), " ".join(german)


def _sentence(phrases: list[Phrase], side: int) -> str:
    text = " ".join(phrase[side] for phrase in phrases if phrase[side])
    return f"{text[0].upper()}{text[1:]}."


def random_pair(rng: random.Random) -> Phrase:
    plural = rng.random() < 0.3
    subject = _noun_phrase(rng, _NOMINATIVE, plural)
    object_ = _noun_phrase(rng, _ACCUSATIVE, rng.random() < 0.3)
    place = rng.choice(_PLACES) if rng.random() < 0.4 else ("", "")
    forms = list(zip(*rng.choice(_VERBS), strict=True))
    finite, main = forms[plural], ("", "")
    if rng.random() < 0.5:
        auxiliaries, form = rng.choice(_AUXILIARIES)
        finite, main = auxiliaries[plural], forms[form]

    english = [subject, finite, main, object_, place]
    german = [subject, finite, object_, place, main]
    kind = rng.random()
    if kind < 0.25:
        time = rng.choice(_TIMES)
        english, german = [time, *english], [time, finite, subject, object_, place, main]
    elif kind < 0.5:
        opening = rng.choice(_OPENINGS)
        english, german = [opening, *english], [opening, subject, object_, place, main, finite]
    return _sentence(english, 0), _sentence(german, 1)


def write_corpus(folder: Path, sizes: dict[str, int]) -> dict[str, Path]:
    """Write <split>.en and <split>.de, and return their prefixes. No sentence occurs twice."""
    rng = random.Random(1)
    pairs: dict[str, str] = {}
    while len(pairs) < sum(sizes.values()):
        pairs.setdefault(*random_pair(rng))
    # Frequent sentences are drawn first, so without this the splits would differ in kind.
    unused = rng.sample(list(pairs.items()), len(pairs))
    folder.mkdir(parents=True, exist_ok=True)
    for split, size in sizes.items():
        chosen, unused = unused[:size], unused[size:]
        for side, lang in enumerate(["en", "de"]):
            (folder / f"{split}.{lang}").write_text("".join(f"{pair[side]}\n" for pair in chosen), encoding="utf-8")
    return {split: folder / split for split in sizes}
