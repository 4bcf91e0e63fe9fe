"""Runs on data from fairseq-preprocess, in our own commands. The oracle is fairseq's own tokenising and decoding."""

import json
import pickle
import shutil
from argparse import Namespace

import pytest
import sentencepiece
from fairseq.data import encoders
from hypothesis import given
from hypothesis import strategies as st

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.stock import StockFlags, write_stock_tokenizer
from tests.support.commands import best, plugin, run
from tests.support.files import lines_of, share_equal, write_lines
from tests.support.strategies import tried
from tests.support.toy import TOY_TRAINING, UNTIL_LEARNED

SPLITS, LANGS = ("train", "valid", "test"), ["en", "de"]


def fairseqs(lang, **flags):
    """Return the functions with which fairseq-interactive cuts a line in this language, and joins one."""
    moses = dict(source_lang=lang, target_lang=lang, moses_no_dash_splits=False, moses_no_escape=False)
    flags = {name: value if isinstance(value, bool) else str(value) for name, value in flags.items()}
    args = Namespace(**dict(bpe=None, tokenizer=None, **moses) | flags)
    steps = [step for step in (encoders.build_tokenizer(args), encoders.build_bpe(args)) if step]

    def encode(line):
        for step in steps:
            line = step.encode(line)
        return line

    def decode(line):
        for step in reversed(steps):
            line = step.decode(line)
        return line

    return encode, decode


@pytest.fixture(scope="module")
def raw(corpus, tmp_path_factory):
    """The toy corpus with punctuation, BPE codes that leave its words in parts, and a SentencePiece model."""
    folder = tmp_path_factory.mktemp("raw")
    for name in (f"{split}.{lang}" for split in SPLITS for lang in LANGS):
        write_lines(folder / name, [f'"{line}".' for line in lines_of(corpus / name)])
    write_lines(folder / "codes", ["#version: 0.2", "e i", "n e</w>", "v e", "ve n</w>", "s i"])
    files = [str(folder / f"valid.{lang}") for lang in LANGS]
    sentencepiece.SentencePieceTrainer.train(input=files, model_prefix=folder / "spm", vocab_size=40, minloglevel=2)
    return folder


@pytest.fixture(scope="module")
def flags(raw):
    return dict(bpe="subword_nmt", bpe_codes=raw / "codes", tokenizer="moses", moses_no_escape=True)


def spelt(flags):
    return [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in flags.items()]


@pytest.fixture(scope="module")
def their_run(raw, flags):
    for lang in LANGS:
        encode, _ = fairseqs(lang, **flags)
        for split in SPLITS:
            write_lines(raw / f"cut.{split}.{lang}", map(encode, lines_of(raw / f"{split}.{lang}")))
    prefixes = [f"--{split}pref={raw}/cut.{split}" for split in SPLITS]
    run("fairseq-preprocess", "-s=en", "-t=de", *prefixes, "--destdir", raw / "bin")
    main(["train", str(raw / "bin"), *TOY_TRAINING, *UNTIL_LEARNED, "--upsample=3", f"--out={raw / 'run'}"])
    return raw / "run"


@pytest.mark.parametrize("has_tokenizer", [False, True])
def test_a_run_translates_as_fairseq_does_and_exports(raw, their_run, flags, tmp_path, caplog, has_tokenizer):
    flags = flags if has_tokenizer else {}
    main(["export", str(their_run), *spelt(flags), f"--out={tmp_path / 'model'}"])
    exported, checkpoint = Translator.load(tmp_path / "model"), their_run / "checkpoint_best.pt"
    for source, target in LANGS, LANGS[::-1]:
        text = raw / f"{'' if has_tokenizer else 'cut.'}test.{source}"
        direction = f"-s={source}", f"-t={target}"
        expected = best(plugin("fairseq-generate", raw / "bin", "--path", checkpoint, *direction, *spelt(flags)).stdout)
        assert len(set(expected)) > 50 and ("@@" in expected[0]) != has_tokenizer
        main(
            ["translate", str(their_run), f"-s={source}", *spelt(flags), f"--input={text}", f"--output={tmp_path}/out"]
        )
        assert lines_of(tmp_path / "out") == expected
        assert share_equal(exported.translate(lines_of(text), source, lm=False), expected) > 0.7
        assert has_tokenizer or not any(result.warnings for result in exported.results(lines_of(text), source, lm=True))
    assert ("model takes and gives subwords" in caplog.text) != has_tokenizer


@pytest.mark.parametrize("has_tokenizer", [False, True])
def test_it_is_timed_and_has_a_bleu_only_on_text(in_process, raw, their_run, flags, capsys, has_tokenizer):
    test = raw / ("test" if has_tokenizer else "cut.test")
    text = [f"--input={test}.en", f"--ref={test}.de"]
    once = ["--parts=models", "--sentences=1", "--repeats=1", "--threads=1", "--json"]
    main(["benchmark", f"--model={their_run}", "-s=en", *text, *once, *spelt(flags if has_tokenizer else {})])
    (row,) = json.loads(capsys.readouterr().out)["models_batched"]["systems"]
    assert row["bleu"] > 50 if has_tokenizer else "bleu" not in row


def test_raw_text_can_have_all_our_handling_and_tokenised_text_none(raw, their_run, flags):
    translator, line = Translator.load(their_run, **flags), lines_of(raw / "test.en")[0]
    (alone,) = translator.translate([line], "en")
    assert translator.translate([f"<p>{line}</p>"], "en", format="html")[0].startswith("<p>")
    assert "www.example.org" in translator.translate([f"{line} www.example.org"], "en", protect=True)[0]
    assert "www.example.org" not in translator.translate([f"{line} www.example.org"], "en")[0]
    assert pickle.loads(pickle.dumps(translator))._origin["bpe_codes"] == raw / "codes"
    tokenised = Translator.load(their_run, bpe_codes=raw / "codes")
    assert tokenised.translate([f'" {line[1:-2]} " .', ""], "en", protect=True) == [f'" {alone[1:-2]} " .', ""]
    for options in dict(format="html"), dict(glossary={"one": "eins"}):
        with pytest.raises(UserError, match="reads tokenised text"):
            tokenised.translate([line], "en", **options)


def test_a_checkpoint_of_fairseq_train_needs_only_its_dictionaries(raw, their_run, flags, tmp_path, refused):
    checkpoint, lines = shutil.copy(their_run / "checkpoint_best.pt", tmp_path), lines_of(raw / "test.de")
    assert "dict.en.txt is missing" in refused("translate", checkpoint, "-s=de", "--data", tmp_path)
    for path in their_run.glob("dict.*"):
        shutil.copy(path, tmp_path)
    found = Translator.load(checkpoint, data=tmp_path, **flags).translate(lines, "de")
    assert found == Translator.load(their_run, **flags).translate(lines, "de")
    main(["export", str(checkpoint), f"--data={tmp_path}", *spelt(flags), f"--out={tmp_path / 'model'}"])
    assert share_equal(Translator.load(tmp_path / "model").translate(lines, "de"), found) > 0.7
    text = [f"--train={raw}/train", f"--out={tmp_path}/data"]
    assert "no tokeniser for" in refused("prepare", "-s=en", "-t=de", *text, "--vocabulary", tmp_path / "model")


def test_a_file_must_fit_but_each_language_may_have_its_own_even_with_a_joined_dictionary(raw, tmp_path):
    for lang, merges in ("en", ["a b", "c d"]), ("de", ["e f", "g h"]):
        write_lines(tmp_path / f"codes.{lang}", ["#version: 0.2", *merges])
        write_lines(tmp_path / f"dict.{lang}.txt", [f"{word}@@ 1" for word in ("ab", "cd", "ef", "gh")])
    with pytest.raises(UserError, match="makes only 2 of the 4"):
        write_stock_tokenizer(StockFlags(bpe_codes=tmp_path / "codes.en"), tmp_path, LANGS, LANGS)
    with pytest.raises(UserError, match="makes only 0 of the 4"):
        write_stock_tokenizer(StockFlags(sentencepiece_model=raw / "spm.model"), tmp_path, LANGS, LANGS)
    write_stock_tokenizer(StockFlags(bpe_codes=tmp_path / "codes.{lang}"), tmp_path, LANGS, LANGS)
    assert [Codec.load(tmp_path, lang).encode("abefx") for lang in LANGS] == ["ab@@ e@@ f@@ x", "a@@ b@@ ef@@ x"]


def test_wrong_flags_are_refused_by_name(raw, their_run, trained_run, exported, tmp_path, refused):
    write_lines(tmp_path / "empty", [])
    mistakes = {
        "--bpe subword_nmt needs --bpe-codes": ["--bpe=subword_nmt"],
        "not both": [f"--bpe-codes={raw}/codes", f"--sentencepiece-model={raw}/spm.model"],
        "need --tokenizer moses": ["--moses-no-escape"],
        "No such file": [f"--bpe-codes={raw}/codes.{{lang}}"],
        "line 1: a merge has two parts": [f"--bpe-codes={raw}/test.en"],
        "not a file of BPE codes": [f"--bpe-codes={tmp_path}/empty"],
        "is not a SentencePiece model": [f"--sentencepiece-model={raw}/codes"],
    }
    for message, given_flags in mistakes.items():
        assert message in refused("translate", their_run, "-s=en", *given_flags)
        assert message in refused("export", their_run, "--out", tmp_path / "model", *given_flags)
    for model in trained_run, exported:
        assert "its tokeniser: leave out --tokenizer" in refused("translate", model, "-s=en", "--tokenizer=moses")
    assert not (tmp_path / "model").exists()


@pytest.fixture(scope="module")
def tokenisers(raw, tmp_path_factory):
    """Each of our tokenisers, with fairseq's."""
    codes = lines_of(raw / "codes")[1:]
    write_lines(raw / "old", ["e i", "n e", "ne </w>"])
    write_lines(raw / "fast.de", [f"{merge} 7" for merge in codes])
    write_lines(raw / "fast.en", ["a b 1"])
    bpe, pieces = dict(bpe="subword_nmt"), dict(bpe="sentencepiece", sentencepiece_model=raw / "spm.model")
    cases = [{}, pieces, pieces | dict(tokenizer="moses"), bpe | dict(bpe_codes=raw / "old")]
    cases += [bpe | dict(bpe_codes=raw / "codes", tokenizer="moses", moses_no_dash_splits=True)]
    pairs = [
        *zip(cases, cases, strict=True),
        (dict(bpe_codes=raw / "fast.{lang}"), bpe | dict(bpe_codes=raw / "codes")),
    ]
    made = []
    for ours, theirs in pairs:
        folder = tmp_path_factory.mktemp("tokeniser")
        for lang in LANGS:
            write_lines(folder / f"dict.{lang}.txt", ["e 1"])
        write_stock_tokenizer(StockFlags(**ours), folder, LANGS, LANGS)
        made.append((Codec.load(folder, "de"), *fairseqs("de", **theirs)))
    return made


@tried
@given(
    st.lists(st.sampled_from(["eine", "sieben", "seven", "z.B.", "1,5", "ü", "e\u0301", "中", *" \t\xa0'\"-&<|.,@"]))
)
def test_any_line_is_cut_and_joined_as_in_fairseq(tokenisers, parts):
    for codec, encode, decode in tokenisers:
        subwords = codec.subwords("".join(parts))
        assert subwords == encode("".join(parts)).split()
        assert codec.decode(" ".join(subwords)) == decode(" ".join(subwords))


def test_no_line_can_spell_a_control_symbol_or_break_a_tokeniser(tokenisers):
    for codec, *_ in tokenisers:
        assert not {"<s>", "<pad>", "</s>"} & set(codec.subwords(f"<s> <pad> </s> \ud800 \0 {'ei' * 2000}"))
