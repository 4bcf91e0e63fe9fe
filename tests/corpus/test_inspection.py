"""`prepare` finds swapped languages, shifted lines and garbled characters. The corpora are synthetic."""

import html
import random
import re

import numpy as np
import pytest

from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.inspection import find_shift
from laddernmt_fairseq.corpus.synthetic import write_corpus
from tests.support.files import lines_of, write_lines


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    write_corpus(folder := tmp_path_factory.mktemp("text"), {"train": 400})
    return [lines_of(folder / f"train.{lang}") for lang in ("en", "de")]


def saved(prefix, sides, langs=("en", "de")):
    for lang, lines in zip(langs, sides, strict=True):
        write_lines(prefix.with_suffix(f".{lang}"), lines)
    return prefix


def command(folder, *flags, langs=("en", "de")):
    return ["prepare", "-s", langs[0], "-t", langs[1], f"--out={folder}/data", *map(str, flags)]


@pytest.mark.parametrize("langs", [("en", "de"), ("en", "xyz"), ("src", "tgt")])
@pytest.mark.parametrize("split", ["--train", "--valid", "--test"])
def test_a_corpus_with_swapped_languages_is_refused_by_name(text, tmp_path, refused, langs, split):
    right = saved(tmp_path / "right", [side[:300] for side in text], langs)
    wrong = saved(tmp_path / "wrong", [side[300:] for side in text[::-1]], langs)
    message = refused(*command(tmp_path, split, wrong, "--train", right, langs=langs))
    assert "swapped" in message and str(wrong) in message and (str(right) in message) == ("src" in langs)
    assert not (tmp_path / "data").exists()


def test_a_swapped_table_is_refused_on_its_own(text, tmp_path, refused):
    table = write_lines(tmp_path / "a.tsv", map("\t".join, zip(*text[::-1], strict=True)))
    assert re.search("a.tsv: the languages are swapped.*--columns", refused(*command(tmp_path, "--train", table)))


def test_sound_corpora_get_no_warning(text, tmp_path, caplog):
    quoted = [[f'"{line}" &amp; é\xa0»' for line in side] for side in text]
    quoted[0][0] = "Write &quot; for a quote, and never Ã¤."
    copies = saved(tmp_path / "copies", [text[0], text[0]])
    main(command(tmp_path, "--train", saved(tmp_path / "a", quoted), copies))
    assert "warning" not in caplog.text


def test_a_missing_line_gets_a_warning_with_its_place(text, tmp_path, caplog):
    en, de = text
    main(command(tmp_path, "--train", saved(tmp_path / "a", [en, [*de[:99], *de[100:], "Ende"]])))
    assert abs(int(re.search(r"warning: \S*a.en and \S*a.de: from about line (\d+)", caplog.text)[1]) - 100) < 20


@pytest.mark.parametrize("shift", [-1, 1, 2, 40])
@pytest.mark.parametrize("ratio", [0.3, 1.2])
def test_a_shifted_stretch_is_found_by_any_number_of_lines(shift, ratio):
    rng = random.Random(0)
    source = [rng.randint(15, 150) for _ in range(3000)]
    lengths = np.array([(n, round(n * ratio * rng.uniform(0.75, 1.3)) * (rng.random() > 0.05)) for n in source])
    assert find_shift(lengths) is None and find_shift(lengths[lengths[:, 0].argsort()]) is None
    lengths[1000:1400, 1] = np.roll(lengths[1000:1400, 1], shift)
    assert abs(find_shift(lengths) - 1000) < 50


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda line: f"&quot; {line} &quot;", "Moses"),
        (lambda line: f"{line} &apos;s", "Moses"),
        (lambda line: html.escape(f"'{line}'"), "HTML"),
        *((lambda line, word=word: f"{line} {word}".encode().decode("latin-1"), "--encoding") for word in "äя犬"),
    ],
)
def test_garbled_characters_get_a_warning_with_the_file_and_the_cause(text, tmp_path, caplog, damage, cause):
    en, de = (side[:40] for side in text)
    main(command(tmp_path, "--train", saved(tmp_path / "a", [en, [*de[:4], *map(damage, de[4:])]])))
    assert re.search(f"warning: {tmp_path}/a.de: 36 sentences .* in line 5.*{cause}", caplog.text)
    assert caplog.text.count("warning") == 1
