"""`prepare --vocabulary hf:NAME`, against the tokenisers of transformers."""

import json
import shutil
from collections import Counter

import pytest

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.subwords import teacher_pieces
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from tests.support.commands import best, plugin, run
from tests.support.data import distill, prepare, text_of
from tests.support.files import lines_of, write_lines
from tests.support.hub_tokenizers import FAMILIES, save_tokenizer
from tests.support.paths import STORED
from tests.support.stored import TEXT, assert_exact_output
from tests.support.toy import NUMBERS

AWKWARD = [
    "one  two\tthree\u00a0four\u2028five",
    "ﬁve ｓｉｘ… fu\u0308nf fünf",
    "se\u200bven se\u00adven se\x07ven se\x0bven \ufeffnine",
    "one ☃☃ t☃o 雪 ￭ ▁one",
    "(23)-24,25? Asix.",
    "",
]


@pytest.fixture(scope="module")
def teachers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizers")
    return {family: save_tokenizer(family, folder / str(number)) for number, family in enumerate(FAMILIES)}


def prepare_pairs(folder, teacher, targets):
    write_lines(folder / "text.en", ["seven " * (row + 1) for row in range(len(targets))])
    write_lines(folder / "text.de", targets)
    write_lines(folder / "valid.en", ["one"]), write_lines(folder / "valid.de", ["eins"])
    return prepare(folder / "data", f"--train={folder}/text", f"--valid={folder}/valid", f"--vocabulary=hf:{teacher}")


@pytest.mark.parametrize("family", FAMILIES)
def test_each_side_has_the_teachers_pieces(teachers, corpus, tmp_path, family):
    from transformers import AutoTokenizer

    data = prepare(tmp_path, f"--train={corpus}/test", f"--valid={corpus}/valid", f"--vocabulary=hf:{teachers[family]}")
    theirs = AutoTokenizer.from_pretrained(teachers[family])
    theirs.tgt_lang = theirs.src_lang if hasattr(theirs, "src_lang") else None
    for lang, role in ("en", "text"), ("de", "text_target"):
        numbers = getattr(theirs, "target_encoder", None) if lang == "de" else None
        pieces = {number: piece for piece, number in (numbers or theirs.get_vocab()).items()}
        codec, symbols = Codec.load(data, lang), Vocabulary.load(data, lang).symbols
        for line in AWKWARD + lines_of(corpus / f"valid.{lang}"):
            expected = [pieces[number] for number in theirs(**{role: line}, add_special_tokens=False)["input_ids"]]
            assert [piece for token in codec.subwords(line) for piece in codec.tokenizer.pieces_of(token)] == expected
        whole = {symbol for symbol in symbols if codec.tokenizer.pieces_of(symbol) != [symbol]}
        assert bool(whole) == (lang == "de")
        ordinary = {piece for piece in pieces.values() if piece not in theirs.all_special_tokens and "__" not in piece}
        assert {symbol for symbol in symbols[4:] if "madeup" not in symbol} - whole == ordinary
        counts = Counter(token for line in lines_of(corpus / f"test.{lang}") for token in codec.subwords(line))
        in_order = [counts[symbol] for symbol in symbols[4:]]
        assert in_order == sorted(in_order, reverse=True)
        assert text_of(data, "train", lang) == lines_of(corpus / f"test.{lang}")


@pytest.mark.parametrize(("most", "expected"), [(9, {"▁sieben", "sechs"}), (1, {"▁sieben"})])
def test_a_common_run_of_letters_is_one_token(teachers, tmp_path, monkeypatch, most, expected):
    monkeypatch.setattr(teacher_pieces, "MAX_WHOLE_WORDS", most)
    targets = ["sieben, (sechs) 2324", "sieben. fünf 2324", "sieben-sechs fünf", "(sechs 2324 sieben"]
    codec = Codec.load(prepare_pairs(tmp_path, teachers["marian"], targets), "de")
    assert set(codec.tokenizer.words) == expected
    assert codec.subwords("sieben?") == ["▁sieben", "?"] and "▁sieben" not in codec.subwords("siebenen")


def test_unknown_characters_are_reported(teachers, tmp_path, caplog):
    caplog.set_level("INFO")
    data = prepare_pairs(tmp_path, teachers["t5"], ["zwei", "drei ☃", "vier"])
    assert "1 training pairs with a character that the teacher cannot write; the first is pair 2" in caplog.text
    assert text_of(data, "train", "de") == ["zwei", "vier"]


def test_what_cannot_be_copied_is_refused_by_name(teachers, corpus, tmp_path, refused):
    def message(teacher, *flags, langs=("-s=en", "-t=de")):
        flags = [f"--train={corpus}/valid", f"--vocabulary=hf:{teacher}", f"--out={tmp_path}/data", *flags]
        return refused("prepare", *langs, *flags)

    def edited(family, name, edit):
        folder = shutil.copytree(teachers[family], tmp_path / family, dirs_exist_ok=True)
        edit(stored := json.loads((folder / name).read_text()))
        (folder / name).write_text(json.dumps(stored))
        return folder

    def add_token(stored):
        last = stored["added_tokens"][-1]
        stored["added_tokens"].append(last | dict(id=last["id"] + 1, content="new", special=False))

    assert "is a bert model" in message(edited("t5", "config.json", lambda config: config.update(model_type="bert")))
    assert "added tokens, such as 'new'" in message(edited("t5", "tokenizer.json", add_token))
    assert "merges that" in message(edited("nllb", "tokenizer.json", lambda stored: stored["model"]["merges"].pop()))
    assert "does not translate de to en" in message(teachers["marian"], langs=("-s=de", "-t=en"))
    assert "leave out --tokenizer" in message(teachers["t5"], "--tokenizer=joiner")
    assert not (tmp_path / "data").exists()


def test_the_stored_examples_open():
    for kind, version in ("data", 4), ("run", 4), ("model", 5):
        manifest = folders.read_manifest(STORED / f"teacher_{kind}", kind)
        assert (manifest.version, manifest.tokenizer) == (version, "teacher")
    assert_exact_output(STORED / "teacher_run")
    assert_exact_output(STORED / "teacher_model")
    flags = ["--path", STORED / "teacher_run" / "checkpoint_last.pt", "-s=en", "-t=de"]
    assert best(plugin("fairseq-generate", STORED / "teacher_data", *flags).stdout) == TEXT["de"]


def test_a_model_keeps_spans_terms_and_unknown_characters_without_transformers():
    script = f"""
import sys
sys.modules.update(transformers=None, tokenizers=None, torch=None, google=None)
from laddernmt_fairseq import Translator
translator = Translator.load({str(STORED / "teacher_model")!r})
print(*translator.translate(["one two 雪 six", "one two six https://example.org"], "en", glossary=dict(six="Sechser")))
"""
    output = run("python", "-c", script, cold=True).stdout
    assert "雪" in output and "https://example.org" in output and output.count("Sechser") == 2


def test_a_run_averages_exports_and_lends_its_vocabulary(corpus, tmp_path, capsys):
    stored = STORED / "teacher_run"
    main(["average", str(stored), f"--out={tmp_path}/average.pt"])
    main(["export", f"{tmp_path}/average.pt", f"--data={STORED}/teacher_data", f"--out={tmp_path}/model"])
    assert Translator.load(tmp_path / "model").translate(TEXT["en"], "en") == TEXT["de"]
    data = prepare(tmp_path / "data", f"--train={corpus}/test", f"--valid={corpus}/valid", f"--vocabulary={stored}")
    assert Codec.load(data, "de").subwords(NUMBERS["seven"]) == ["▁sieben"]
    taught = distill(data, tmp_path / "taught", f"--translations={corpus}/test")
    for lang in "en", "de":
        assert text_of(taught, "distilled", lang) == lines_of(corpus / f"test.{lang}")
    main(["info", str(taught)])
    assert "teacher" in capsys.readouterr().out
