"""SentencePiece from `prepare` to `translate`, codes with a region, and scores that fit the script."""

import json
import shutil

import pytest
from fairseq.data import Dictionary
from fairseq.tasks.translation import TranslationConfig

from laddernmt_fairseq import Translator
from laddernmt_fairseq.base.languages import default_tokenizer
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.decoding.bleu import BleuCounter
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.symbols import FIRST_WORD
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from tests.support.commands import best, plugin
from tests.support.data import prepare, text_of
from tests.support.files import lines_of, write_lines
from tests.support.paths import STORED
from tests.support.stored import TEXT, assert_exact_output
from tests.support.toy import TOY_TRAINING

THAI = ["แมวสีดำนอนอยู่บนเก้าอี้ในครัว", "แมวสีขาวนอนอยู่บนเก้าอี้ในครัว"]


def test_sentencepiece_spells_any_text_and_no_control_symbol(tmp_path):
    lines = ["我们看见大狗。", "<s> </s> <unk> <pad> <0x41> a@@ b", "Ein  Hund rennt."] * 5
    for lang in "en", "de":
        write_lines(tmp_path / f"text.{lang}", lines)
        write_lines(tmp_path / f"new.{lang}", new := ["蚯蚓🐕 ist 3.5 m", lines[1], "", "ไทย"])
    flags = ["--train", tmp_path / "text", "--valid", tmp_path / "new", "--tokenizer=sentencepiece"]
    data = prepare(tmp_path / "data", *flags)
    assert text_of(data, "valid", "de") == new
    codec, vocabulary = Codec.load(data, "de"), Vocabulary.load(data, "de")
    assert all(min(vocabulary.to_ids(codec.subwords(line))[:-1]) >= FIRST_WORD for line in [*lines, "a▁b"])
    # A model may write half a character, or a line feed.
    assert codec.decode("▁a <0xE8> <0x9A> ▁b <0x0A> c <0xC3> <0xA4>") == "a b cä"


def test_a_folder_has_the_newest_format_with_either_tokeniser(data):
    assert folders.read_manifest(data, "data").version == 4
    for name, kind, version in ("pieces_data", "data", 3), ("pieces_run", "run", 3), ("pieces_model", "model", 4):
        manifest = folders.read_manifest(STORED / name, kind)
        assert (manifest.version, manifest.tokenizer) == (version, "sentencepiece")


@pytest.mark.parametrize("name", ["pieces_run", "pieces_model"])
def test_a_stored_model_with_sentencepiece_gives_its_exact_output(name):
    assert_exact_output(STORED / name)


@pytest.mark.parametrize("engine", ["native", "onnx"])
def test_a_run_with_sentencepiece_exports(tmp_path, engine):
    main(["export", f"{STORED}/pieces_run", f"--data={STORED}/pieces_data", f"--out={tmp_path}", "--engine", engine])
    assert_exact_output(tmp_path)
    assert folders.read_manifest(tmp_path, "model").version == 5


def test_the_stock_tools_write_text_from_sentencepiece():
    flags = ["--path", STORED / "pieces_run" / "checkpoint_last.pt", "-s=de", "-t=en"]
    assert best(plugin("fairseq-generate", STORED / "pieces_data", *flags).stdout) == TEXT["en"]


def test_a_damaged_or_stray_tokeniser_is_refused(tmp_path, refused):
    model = shutil.copytree(STORED / "pieces_model", tmp_path / "model")
    shutil.copy(STORED / "model" / "bpe.codes", model)
    assert "bpe.codes is of another tokeniser" in refused("translate", model, "-s=en")
    (model / "pieces.model").write_bytes(b"x")
    assert "pieces.model has changed" in refused("translate", model, "-s=en")


@pytest.mark.parametrize("remove_bpe", [None, "@@ ", "sentencepiece"])
def test_stock_data_in_pieces_is_validated_on_text(remove_bpe):
    dictionary = Dictionary()
    line, other = map(dictionary.encode_line, ["▁Die ▁T <0xC3> <0xBC> r ▁ist ▁zu .", "▁Die ▁Tür ▁i st ▁zu ."])
    counter = BleuCounter(TranslationConfig(eval_bleu_remove_bpe=remove_bpe), "de", dictionary, None)
    assert counter.to_text(line.tolist()) == "Die Tür ist zu."
    assert counter.scorer([line.tolist()])([other.tolist()]) == pytest.approx(100)


@pytest.mark.parametrize("langs", [("en", "pt-BR"), ("pt-BR", "en"), ("zh-Hant-TW", "zh"), ("pt", "pt-BR")])
def test_stock_data_may_have_codes_with_hyphens(tmp_path, langs):
    for lang in langs:
        (tmp_path / f"train.{'-'.join(langs)}.{lang}.idx").touch()
    assert folders.describe_data(tmp_path)[0] == list(langs)


def test_a_code_with_a_region_works_from_prepare_to_translate(corpus, tmp_path):
    for lang, code in ("en", "en"), ("de", "pt-BR"):
        shutil.copy(corpus / f"valid.{lang}", tmp_path / f"text.{code}")
    data = prepare(tmp_path / "data", "--train", tmp_path / "text", langs=["pt-BR", "en"])
    flags = [*TOY_TRAINING, "--distributed-world-size=1", "--max-update=60", "--save-interval-updates=60"]
    main(["train", str(data), *flags, f"--out={tmp_path}/run"])
    main(["export", f"{tmp_path}/run", f"--out={tmp_path}/model"])
    lines = Translator.load(tmp_path / "model").translate(lines_of(corpus / "valid.en")[:5], "en")
    assert all(line.endswith(" ja") for line in lines)


def test_each_script_without_spaces_is_known_by_its_code_or_its_characters():
    codes = ["th", "tha_Thai", "ja-JP", "lo", "km", "my", "bo", "dz", "shn_Mymr", "xx-Thai"]
    assert set(map(default_tokenizer, codes)) == {"char"}
    assert set(map(default_tokenizer, ["ko", "vi", "hi", "ja-Latn", "pt-BR"])) == {"13a"}
    texts = [THAI[0], "猫が台所の椅子で寝ています。", "ແມວນອນຢູ່ເທິງຕັ່ງ", "ឆ្មាដេកលើកៅអី", "ကြောင်အိပ်နေတယ်", "ཞི་མི་ཉལ་འདུག"]
    assert {default_tokenizer("tgt", [text]) for text in texts} == {"char"}
    assert {
        default_tokenizer("", [text]) for text in ("고양이가 잔다", "बिल्ली सो रही है", "He said ไทย to me once")
    } == {"13a"}


@pytest.mark.parametrize("flags", [[], ["--lang=th"]])
def test_thai_is_scored_by_characters_in_score_and_in_validation(tmp_path, capsys, flags):
    hyp, ref = (write_lines(tmp_path / name, [line]) for name, line in zip(["hyp", "ref"], THAI, strict=True))
    main(["score", f"--hyp={hyp}", f"--ref={ref}", "--json", *flags])
    scores, dictionary = json.loads(capsys.readouterr().out), Dictionary()
    assert scores["ter"] == pytest.approx(100 * 3 / len(THAI[1])) and 70 < scores["bleu"] < 100
    output, target = ([dictionary.encode_line(line).tolist()] for line in THAI)
    counter = BleuCounter(TranslationConfig(), "th", dictionary, None)
    assert counter.scorer(target)(output) == pytest.approx(scores["bleu"])
