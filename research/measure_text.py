#!/usr/bin/env python3
"""Measure how a model treats ordinary text, and print one JSON object. results.md has the method and the figures.

A prefix P names the files P.en and P.de, which may be gzipped. Each part runs if its corpora are given.
"""

import argparse
import html
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

from sacrebleu import corpus_bleu, corpus_chrf

from laddernmt_fairseq import Translator
from laddernmt_fairseq.files.lines import read_lines

DIRECTIONS = ("en", "de"), ("de", "en")
FIGURES: dict[str, dict[str, float]] = {}
UNALTERED = dict(split=False, protect=False)
SPANS = ["2005", "3.5", "€20", "12:45", "https://example.org/a?b=1", "info@example.org", "{name}", "%s", "${user}"]
SPANS += ["🐕", "東京"]
# Made-up sentences with a place for a span. Each has the translations of the two words beside that place.
FRAMES = {
    "A player with the number _ is running.": "nummer zahl läuft rennt",
    "A man reads _ on his phone.": "liest auf an mit",
    "A woman writes _ in a book.": "schreibt in",
    "A boy holds _ apples in his hands.": "hält äpfel apfel",
    "Two girls paint _ on a wall.": "malen bemalen auf an",
    "A sign with _ hangs above the street.": "mit hängt",
    "A dog named _ runs in the snow.": "namens rennt läuft",
    "The children see _ in the park.": "sehen schauen in im",
    "A woman waits for _ at the station.": "auf für an am",
    "A group of _ people stands on a bridge.": "von gruppe menschen personen leuten",
    "A worker shows _ to a young woman.": "zeigt einer eine zu",
    "The bus _ drives through the city.": "bus fährt",
}
TAG = re.compile(r"<[^>]*>")
NUMBER = re.compile(r"\d{1,3}(?:[\s'’]\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)*")

Corpus = dict[str, list[str]]
# For each word of a language, the words that may translate it, the likeliest first.
Dictionary = dict[str, list[str]]


def read_corpus(prefixes: Iterable[str]) -> Corpus:
    def lines(name: str) -> list[str]:
        return list(read_lines(Path(name if Path(name).exists() else f"{name}.gz")))

    return {lang: [line for prefix in prefixes for line in lines(f"{prefix}.{lang}")] for lang in ("en", "de")}


def bleu(outputs: list[str], references: list[str], lowercase: bool = False) -> float:
    return corpus_bleu(outputs, [references], lowercase=lowercase).score


def chrf(outputs: list[str], references: list[str]) -> float:
    return corpus_chrf(outputs, [references]).score


def words(text: str) -> list[str]:
    return re.findall(r"[^\W\d]+", text)


def report(label: str, **figures: float) -> None:
    FIGURES[label] = figures


def dice_dictionary(sources: list[str], targets: list[str], least: float) -> Dictionary:
    """Pair words by how often they share a line. It knows nothing of the model, so it can judge it."""
    counts, other_counts, both = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
    for source, target in zip(sources, targets, strict=True):
        ours, theirs = dict.fromkeys(words(source)).keys(), dict.fromkeys(words(target)).keys()
        counts.update(ours), other_counts.update(theirs), both.update(product(ours, theirs))
    scored = ((2 * count / (counts[a] + other_counts[b]), a, b) for (a, b), count in both.items() if count > 1)
    dictionary = defaultdict(list)
    for _, word, translation in sorted((row for row in scored if row[0] >= least), reverse=True):
        dictionary[word].append(translation)
    return dict(dictionary)


def sentences_and_capitals(translator: Translator, test: Corpus) -> None:
    def fives(lines: list[str]) -> list[str]:
        return [" ".join(lines[start : start + 5]) for start in range(0, len(lines), 5)]

    for source, target in DIRECTIONS:
        lines, references = test[source], test[target]
        for name, options in ("default", {}), ("unaltered", UNALTERED):
            plain = translator.translate(lines, source, **options)
            together, upper, title = (
                translator.translate(text, source, **options)
                for text in (fives(lines), map(str.upper, lines), map(str.title, lines))
            )
            report(
                f"BLEU from {source}, {name}",
                plain=bleu(plain, references),
                five_apart=bleu(fives(plain), fives(references)),
                five_on_a_line=bleu(together, fives(references)),
                # In capitals, since those have no ß.
                **{
                    f"case_blind_{case}": bleu([x.upper() for x in outputs], [x.upper() for x in references])
                    for case, outputs in dict(plain=plain, capitals=upper, title=title).items()
                },
            )


def confidence(translator: Translator, test: Corpus) -> None:
    for source, target in DIRECTIONS:
        results = translator.results(test[source], source)
        order = sorted(range(len(results)), key=lambda row: results[row].score or 0.0)
        quarters = [order[len(order) * part // 4 : len(order) * (part + 1) // 4] for part in range(4)]
        scores = [bleu([results[row].text for row in rows], [test[target][row] for row in rows]) for rows in quarters]
        report(
            f"BLEU from {source}, by score", **dict(zip(["lowest", "second", "third", "highest"], scores, strict=True))
        )


def numbers(translator: Translator, news: Corpus) -> None:
    for source, target in DIRECTIONS:
        rows = [row for row, line in enumerate(news[source]) if re.search(r"\d", line)]
        lines, references = ([news[lang][row] for row in rows] for lang in (source, target))
        wanted = [Counter(re.findall(r"\d+", line)) for line in lines]
        for name, options in ("default", {}), ("unaltered", UNALTERED):
            outputs = translator.translate(lines, source, **options)
            found = [Counter(re.findall(r"\d+", output)) for output in outputs]
            report(
                f"numbers from {source}, {name}",
                lines=len(lines),
                runs_of_digits=sum(map(Counter.total, wanted)),
                lost=sum((a - b).total() for a, b in zip(wanted, found, strict=True)),
                added=sum((b - a).total() for a, b in zip(wanted, found, strict=True)),
                chrF=chrf(outputs, references),
            )


def as_written(line: str, lang: str) -> dict[str, str]:
    """Return a line's numbers by their digits, with one kind of thousands mark."""
    thousands = rf"[{'.' if lang == 'de' else ','}\s'’](?=\d{{3}}(?!\d))"
    return {re.sub(r"\D", "", number): re.sub(thousands, " ", number) for number in NUMBER.findall(line)}


def separators(translator: Translator, news: Corpus) -> None:
    """Count the source's numbers with separators that come out as the reference writes the same digits."""
    for source, target in DIRECTIONS:
        counts = Counter[str]()
        for line, reference, output in zip(
            news[source], news[target], translator.translate(news[source], source), strict=True
        ):
            right, ours = as_written(reference, target), as_written(output, target)
            for digits, number in as_written(line, source).items():
                if number != digits and digits in right:
                    alike = ours.get(digits) == right[digits]
                    counts.update(in_the_reference=1, written_alike=alike)
                    if right[digits] != digits:
                        counts.update(with_separators_there_too=1, of_those_written_alike=alike)
        report(f"separators from {source}", **counts)


def warnings(translator: Translator, corpus: Corpus, label: str) -> None:
    for source, target in DIRECTIONS:
        own, other = (translator.results(corpus[lang], source) for lang in (source, target))
        shares = [100 * sum(bool(result.warnings) for result in results) / len(results) for results in (own, other)]
        report(f"% of {label} lines with a warning, from {source}", right_language=shares[0], other_side=shares[1])


def placement(translator: Translator, test: Corpus, train: Corpus) -> None:
    """Count the spans beside a word that translates one of their neighbours, and so for two plainer methods."""
    dictionary, rng = dice_dictionary(train["en"], train["de"], least=0.1), random.Random(1)
    made_up = [(frame, span, beside.split()) for (frame, beside), span in product(FRAMES.items(), SPANS)]
    inserted = []
    for line in test["en"]:
        parts = line.split()
        at = rng.randrange(2, len(parts) - 1)
        beside = [
            word for near in words(" ".join(parts[at - 1 : at + 1])) for word in [near, *dictionary.get(near, [])[:5]]
        ]
        inserted.append((" ".join([*parts[:at], "_", *parts[at:]]), rng.choice(SPANS), beside))
    for name, cases in ("made-up sentences", made_up), ("test sentences", inserted):
        outputs = translator.translate([frame.replace("_", span) for frame, span, _ in cases], "en")
        without = translator.translate([frame.replace("_ ", "") for frame, _, _ in cases], "en")
        hits = Counter[str]()
        for (frame, span, beside), output, plain in zip(cases, outputs, without, strict=True):
            at = round(frame.split().index("_") / (len(frame.split()) - 1) * len(plain.split()))
            sides = dict(
                ours=output.split(span.replace("3.5", "3,5")),
                by_relative_position=[" ".join(plain.split()[:at]), " ".join(plain.split()[at:])],
                appended=[plain, ""],
            )
            for method, (before, after) in sides.items():
                near = words(before)[-1:] + words(after)[:1]
                hits[method] += any(a.lower()[:5] == b.lower()[:5] for a, b in product(near, beside))
        report(f"% of {len(cases)} spans placed, {name}", **{key: 100 * n / len(cases) for key, n in hits.items()})


def stripped(line: str) -> str:
    return html.unescape(TAG.sub("", line))


def tagged_texts(line: str) -> dict[str, str]:
    """Return the text in each `g`. This raises an error unless the line is well-formed."""
    return {g.get("id", ""): "".join(g.itertext()) for g in ElementTree.fromstring(f"<r>{line}</r>").iter("g")}


def by_relative_position(line: str, output: str) -> dict[str, str]:
    """Return the text that each `g` would hold if it kept its share of the words."""
    parts, scale, found = output.split(), len(output.split()) / len(stripped(line).split()), {}
    for name, text in tagged_texts(line).items():
        start = len(stripped(line[: line.index(f'<g id="{name}"')]).split())
        first = min(round(start * scale), len(parts) - 1)
        found[name] = " ".join(parts[first : max(round((start + len(text.split())) * scale), first + 1)])
    return found


def markup(translator: Translator, corpus: Corpus, label: str, directions: Iterable[tuple[str, str]]) -> None:
    for source, target in directions:
        lines, references = corpus[source], corpus[target]
        outputs = translator.translate(lines, source, format="html")
        plain = translator.translate(map(stripped, lines), source)
        kept = sum(sorted(TAG.findall(a)) == sorted(TAG.findall(b)) for a, b in zip(lines, outputs, strict=True))
        contents = []
        for line, reference, output, untagged in zip(lines, references, outputs, plain, strict=True):
            ours, right = tagged_texts(output), tagged_texts(reference)
            for name, text in tagged_texts(line).items():
                if name in right and 0 < len(words(text)) < len(words(stripped(line))):
                    contents.append((right[name], ours[name], by_relative_position(line, untagged)[name]))
        wanted, within, relative = map(list, zip(*contents, strict=True))
        report(
            f"{label} from {source}",
            lines=len(lines),
            well_formed_with_their_tags=kept,
            chrF=chrf(list(map(stripped, outputs)), list(map(stripped, references))),
            chrF_without_tags=chrf(plain, list(map(stripped, references))),
            inner_tags=len(wanted),
            chrF_within_them=chrf(within, wanted),
            by_relative_position=chrf(relative, wanted),
        )


def term_pairs(corpus: Corpus, least: float) -> dict[str, str]:
    """Return the English and German words that are each other's likeliest translation."""
    there, back = (dice_dictionary(corpus[a], corpus[b], least) for a, b in DIRECTIONS)
    return {en: de for en, (de, *_) in there.items() if back[de][0] == en and min(len(en), len(de)) > 3}


def with_made_up_tags(test: Corpus, train: Corpus) -> Corpus:
    """Put a tag round one word of each line, and round its translation in the reference."""
    pairs, rng, tagged = term_pairs(train, least=0.3), random.Random(1), defaultdict(list)
    for en, de in zip(test["en"], test["de"], strict=True):
        if once := [w for w in words(en) if words(en).count(w) == 1 and words(de).count(pairs.get(w, "")) == 1]:
            word = rng.choice(once)
            for lang, line, text in ("en", en, word), ("de", de, pairs[word]):
                tagged[lang].append(re.sub(rf"\b{text}\b", rf'<g id="1">{text}</g>', html.escape(line, quote=False)))
    return tagged


def count_terms(lines: list[str], outputs: list[str], terms: dict[str, str]) -> Counter[str]:
    counts = Counter[str]()
    for line, output in zip(lines, outputs, strict=True):
        ours, theirs = (Counter(words(text.lower())) for text in (line, output))
        spellings = Counter(re.findall(r"\w+", line))
        for term, translation in terms.items():
            # A term with a capital does not match a word without one.
            matches = ours[term.lower()] - (0 if term.islower() else spellings[term.lower()])
            counts.update(matches=matches, missing=max(matches - theirs[translation.lower()], 0))
    return counts


def glossary(translator: Translator, test: Corpus) -> None:
    """Draw five glossaries of 100 nouns from the references. Made-up translations show if the model's word stays."""
    nouns = sorted((en, de) for en, de in term_pairs(test, least=0.6).items() if en.islower() and de.istitle())
    for source, target in DIRECTIONS:
        lines, references = test[source], test[target]
        plain, counts, gains = translator.translate(lines, source), Counter[str](), []
        for seed in range(1, 6):
            pairs = random.Random(seed).sample(nouns, 100)
            terms = dict(pairs) if source == "en" else {de: en for en, de in pairs}
            made_up = {term: f"Q{translation[::-1].lower()}" for term, translation in terms.items()}
            outputs, odd = (translator.translate(lines, source, glossary=each) for each in (terms, made_up))
            gains.append(chrf(outputs, references) - chrf(plain, references))
            counts.update(count_terms(lines, outputs, terms))
            counts["missing_without_glossary"] += count_terms(lines, plain, terms)["missing"]
            counts["made_up_missing"] += count_terms(lines, odd, made_up)["missing"]
            for texts in zip(lines, plain, odd, strict=True):
                ours, old, new = (Counter(words(text.lower())) for text in texts)
                own = [word.lower() for term, word in terms.items() if old[word.lower()] == ours[term.lower()] > 0]
                counts.update(own_word_known=len(own), own_word_left=sum(word in new for word in own))
        report(f"glossaries from {source}", **counts, chrF_gain=sum(gains) / 5, least=min(gains), most=max(gains))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="between English and German")
    parser.add_argument("--test", metavar="P", help="sentences like those of training")
    parser.add_argument(
        "--train", metavar="P", help="with --test: for a dictionary that judges where spans and tags go"
    )
    parser.add_argument("--news", metavar="P", help="text with numbers")
    parser.add_argument("--markup", metavar="P", nargs="+", help="text with XLIFF's inline tags")
    args = parser.parse_args()
    translator = Translator.load(args.model, threads=1)
    if args.test:
        test = read_corpus([args.test])
        sentences_and_capitals(translator, test)
        confidence(translator, test)
        warnings(translator, test, "test")
        glossary(translator, test)
        if args.train:
            train = read_corpus([args.train])
            placement(translator, test, train)
            markup(translator, with_made_up_tags(test, train), "made-up tags", DIRECTIONS)
    if args.news:
        news = read_corpus([args.news])
        numbers(translator, news)
        separators(translator, news)
        warnings(translator, news, "news")
    if args.markup:
        markup(translator, read_corpus(args.markup), "markup", DIRECTIONS[:1])
    print(json.dumps(FIGURES))


if __name__ == "__main__":
    main()
