"""`laddernmt score`: tokenisers, TER, the proxies and the bootstrap."""

import json
import math
import random
import re

import pytest
import sacrebleu

from laddernmt_fairseq.cli import main
from laddernmt_fairseq.evaluation.adequacy import proxies
from laddernmt_fairseq.evaluation.scores import QuickTER, Settings, score
from tests.support.commands import run
from tests.support.files import write_lines

WORDS = [f"w{number}" for number in range(300)]


def sentences(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.sample(WORDS, rng.randint(10, 20))) for _ in range(count)]


def with_spans(lines, times, share):
    """In that share of the lines, one span of up to four words stands `times` times."""
    rng = random.Random(1)
    for line in lines:
        words = line.split()
        start = rng.randrange(len(words) - 4)
        end = start + rng.randint(1, 4)
        yield " ".join(words[:start] + words[start:end] * times + words[end:]) if rng.random() < share else line


def with_wrong_words(lines, share, seed):
    rng = random.Random(seed)
    return [" ".join(rng.choice(WORDS) if rng.random() < share else word for word in line.split()) for line in lines]


@pytest.fixture
def output(tmp_path, capsys):
    def of(hypotheses, references, *flags):
        files = ["--hyp", write_lines(tmp_path / "hyp", hypotheses), "--ref", write_lines(tmp_path / "ref", references)]
        main(["score", *map(str, [*files, *flags])])
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in flags else text

    return of


@pytest.mark.parametrize("tokenizer", ["13a", "intl", "zh", "char", "none"])
@pytest.mark.parametrize("lowercase", [False, True])
def test_bleu_is_sacrebleus_with_each_tokeniser(output, tokenizer, lowercase):
    hypotheses, references = ["The cat sat on the «mat», in 北京 today."], ["the cat sat on the «rug», in 南京 today."]
    scores = output(hypotheses, references, "--json", f"--tokenize={tokenizer}", *["--lowercase"] * lowercase)
    metric = sacrebleu.BLEU(lowercase, tokenize=tokenizer)
    assert scores["bleu"] == metric.corpus_score(hypotheses, [references]).score
    assert scores["bleu_signature"] == str(metric.get_signature())
    assert scores["chrf"] == sacrebleu.CHRF(lowercase=lowercase).corpus_score(hypotheses, [references]).score


def test_moses_bleu_is_bleu_on_moses_tokens(output, refused):
    flags = ["--json", "--tokenize=moses", "--lang=en_GB", "--lowercase"]
    scores = output(["Mr. Smith's dog isn't here, Sir."], ["Mr. Smith's cat isn't here, sir."], *flags)
    tokens = "mr. smith 's {} isn 't here , sir ."
    expected = sacrebleu.corpus_bleu([tokens.format("dog")], [[tokens.format("cat")]], tokenize="none")
    assert scores["bleu"] == expected.score
    assert "case:lc|eff:no|tok:moses-en|sacremoses:" in scores["bleu_signature"]
    assert "needs --lang" in refused("score", "--hyp", __file__, "--ref", __file__, "--tokenize=moses")


@pytest.mark.parametrize(("count", "longest", "words"), [(150, 15, 8), (4, 45, 40), (2, 50, 4)])
def test_ter_is_sacrebleus(count, longest, words):
    """Few kinds of word give many shifts to choose from, up to the limit on tries."""
    rng = random.Random(0)
    for _ in range(count):
        line, *others = (" ".join(rng.choices(WORDS[:words], k=rng.randint(0, longest))) for _ in range(3))
        assert QuickTER().sentence_score(line, others).score == sacrebleu.sentence_ter(line, others).score


def test_ter_is_sacrebleus_where_its_beam_misses_the_best_alignment():
    line, reference = " ".join(["w1", *WORDS[200:251], *WORDS[:60]]), " ".join(WORDS[:112])
    assert QuickTER().sentence_score(line, [reference]).score == sacrebleu.sentence_ter(line, [reference]).score


def test_proxies_of_a_translation_that_repeats():
    found = proxies(["a b a b c", "x y z"], [["a b c", "x y z"]])
    # Too many: `a` and `b` of 8 words, and `a b` of 6 pairs. `b a` is wrong, but stands only once.
    assert found.pop("otem") == pytest.approx(100 * math.exp(1 - 6 / 8) * math.sqrt(2 / 8 * 1 / 6))
    rates = dict(insertion_rate=100 * 2 / 6, deletion_rate=0, repeat_rate=100 * 2 / 8)
    assert found == pytest.approx(dict(utem=0, length_ratio=8 / 6, **rates))


def test_proxies_of_a_translation_that_omits():
    found = proxies(["a b c d f"], [["a b c d e f"]])
    assert found.pop("utem") == pytest.approx(100 * math.exp(1 - 5 / 6) * (1 / 6 * 2 / 5 * 2 / 4 * 2 / 3) ** (1 / 4))
    assert found == pytest.approx(
        dict(otem=0, insertion_rate=0, deletion_rate=100 / 6, repeat_rate=0, length_ratio=5 / 6)
    )


def test_proxies_take_the_kindest_reference():
    found = proxies(["a a a a"], [["b b b b c d"], ["a a c"]])
    assert found["length_ratio"] == 4 / 3 and found["insertion_rate"] == pytest.approx(100 / 3)
    assert found["otem"] == pytest.approx(100 * math.exp(1 - 3 / 4) * math.sqrt(2 / 4 * 2 / 3))
    # Missing from the second reference, out of the n-grams in the first.
    found = proxies(["a b c d e"], [["p q r s t u"], ["a b c d x"]])
    assert found["utem"] == pytest.approx(100 * (1 / 6 * 1 / 5 * 1 / 4 * 1 / 3) ** (1 / 4))
    assert proxies(["a b a b"], [["a b c"], ["a b a b"]])["otem"] == 0


@pytest.mark.parametrize(
    ("times", "rising", "still"),
    [
        (0, ["utem", "deletion_rate"], ["otem", "insertion_rate", "repeat_rate"]),
        (2, ["otem", "insertion_rate", "repeat_rate"], ["utem", "deletion_rate"]),
    ],
    ids=["deleted", "repeated"],
)
def test_each_proxy_follows_its_own_fault_and_not_the_other(times, rising, still):
    references = sentences(200)
    none, some, many = (proxies(list(with_spans(references, times, share)), [references]) for share in (0, 0.3, 0.9))
    for name in rising:
        assert none[name] == 0 and 2 * some[name] < many[name] and some[name] > 1, name
    for name in still:
        assert some[name] == many[name] == 0, name
    ratios = [found["length_ratio"] for found in (none, some, many)]
    assert 1 == ratios[0] < ratios[1] < ratios[2] if times else 1 == ratios[0] > ratios[1] > ratios[2]


def test_blank_translations_are_scored_and_blank_references_refused(output, refused, tmp_path):
    scores = output(["", ""], ["a b", ""], "--json")
    assert scores["utem"] == pytest.approx(100 * math.e) and scores["deletion_rate"] == scores["ter"] == 100
    assert scores["otem"] == scores["length_ratio"] == scores["repeat_rate"] == 0
    assert "only blank lines" in refused("score", "--hyp", tmp_path / "ref", "--ref", tmp_path / "hyp")


def test_proxies_read_text_as_bleu_does():
    texts = ["Go, go, go"], [["go"]]
    assert proxies(*texts)["repeat_rate"] == 40
    assert proxies(*texts, Settings(lowercase=True))["repeat_rate"] == 60
    assert proxies(*texts, Settings("none"))["repeat_rate"] == 0


def test_text_output_has_one_line_for_each_score(output):
    references = sentences(20)
    hypotheses = list(with_spans(with_wrong_words(references, 0.2, 0), 2, 0.5))
    text, scores = output(hypotheses, references), output(hypotheses, references, "--json")
    labels, numbers = zip(*(line.split()[:2] for line in text.splitlines()), strict=True)
    assert labels[:5] == ("BLEU", "chrF", "TER", "OTEM-2", "UTEM-4") and text.count("BLEU") == 1
    assert list(map(float, numbers)) == pytest.approx([x for x in scores.values() if isinstance(x, float)], abs=0.005)


def test_the_bootstrap_agrees_with_sacrebleus_command(output, tmp_path):
    references = sentences(60)
    hypotheses, baseline = with_wrong_words(references, 0.2, 1), with_wrong_words(references, 0.22, 2)
    flags = ["--baseline", write_lines(tmp_path / "baseline", baseline)]
    ours, text = output(hypotheses, references, "--json", *flags), output(hypotheses, references, *flags)
    files = [tmp_path / "ref", "-i", tmp_path / "baseline", tmp_path / "hyp"]
    table = run("sacrebleu", *files, "-m", "bleu", "chrf", "ter", "--paired-bs", "--format=text", "--width=4").stdout
    names = "bleu", "chrf", "ter"
    assert re.findall(r"([\d.]+) \(\d", table) == [
        f"{of[name]:.4f}" for of in (ours["baseline"], ours) for name in names
    ]
    assert re.findall(r"\(p = ([\d.]+)\)", table) == [f"{ours['p_values'][name]:.4f}" for name in names]
    assert min(ours["p_values"].values()) > 0.002
    assert ours["baseline"] == score(baseline, [references]) | proxies(baseline, [references])
    row = f"BLEU {ours['bleu']:.2f} {ours['baseline']['bleu']:.2f} {ours['p_values']['bleu']:.4f}"
    assert row in " ".join(text.split()) and "seed:12345" in text


def test_a_system_does_not_differ_from_itself(output, refused, tmp_path):
    references = sentences(10)
    scores = output(with_wrong_words(references, 0.2, 0), references, "--json", "--baseline", tmp_path / "hyp")
    assert scores["p_values"] == dict(bleu=1, chrf=1, ter=1)
    files = ["--hyp", tmp_path / "hyp", "--ref", tmp_path / "ref"]
    assert "short has 1" in refused("score", *files, "--baseline", write_lines(tmp_path / "short", ["one"]))
