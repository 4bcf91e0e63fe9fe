"""Unsegmented Chinese, from `prepare` to `score`."""

import json
import random
from collections import Counter

import pytest

from laddernmt_fairseq.base.languages import default_tokenizer
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.documents.sentences import join_pieces
from laddernmt_fairseq.subwords.batching import MAX_SUBWORDS, split_line, split_long
from laddernmt_fairseq.subwords.bpe import JoinerBpe, learn_codes
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.symbols import UNK
from laddernmt_fairseq.subwords.tokenizer import tokenize
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from tests.support.files import write_lines

WORDS = dict(we="我们", see="看见", big="大", dog="狗", cat="貓", today="今天", car="汽车", Tom="Tom", ten="10")
SENTENCES = ["我们看见大狗。", "他说：“今天有3.5个！”", "真的吗？！", "你好吗?", "（汽车来了。）"]


@pytest.fixture(scope="module")
def codec():
    return Codec(JoinerBpe(learn_codes(Counter(token for line in SENTENCES * 2 for token in tokenize(line)), 8)))


def test_prepared_text_comes_back_and_a_new_character_costs_only_itself(tmp_path):
    rng = random.Random(0)
    rows = [rng.sample(list(WORDS), 5) for _ in range(200)]
    lines = ["".join(map(WORDS.get, row)) + "。" for row in rows]
    write_lines(tmp_path / "text.en", [" ".join(row) + "." for row in rows])
    write_lines(tmp_path / "text.zh", lines)
    text, data = tmp_path / "text", tmp_path / "data"
    main(["prepare", "-s", "zh", "-t", "en", f"--train={text}", f"--valid={text}", f"--out={data}", "--bpe-merges=30"])
    codec, vocabulary = Codec.load(data, "zh"), Vocabulary.load(data, "zh")

    def ids(line):
        return vocabulary.to_ids(codec.subwords(line))

    assert [codec.decode(vocabulary.to_text(ids(line))) for line in lines] == lines
    assert "我们@@" in vocabulary.index
    assert ids("我们蚯看见狗。").count(UNK) == 1
    assert codec.decode(vocabulary.to_text(ids("我们蚯看见狗。"))) == "我们看见狗。"


def test_stored_models_keep_their_tokens():
    assert " ".join(tokenize("他说：“Tom有3.5个。”好")) == "他说 ￭： ￭“￭ Tom有3 ￭.￭ 5个 ￭。 ￭”￭ 好"


def test_a_long_line_is_cut_into_its_sentences_and_joined_again(codec):
    line = "".join(SENTENCES * 20)
    pieces = split_line(line, codec)
    assert pieces == [codec.subwords(sentence) for sentence in SENTENCES * 20]
    assert join_pieces(codec.decode(" ".join(piece)) for piece in pieces) == line


@pytest.mark.parametrize(("unit", "count"), [("一二三，", 150), ("一二三", 3)])
def test_a_long_sentence_is_cut_at_commas_or_else_anywhere(codec, unit, count):
    pieces = split_line(unit * 150, codec)
    assert len(pieces) == count and max(map(len, pieces)) <= MAX_SUBWORDS
    assert join_pieces(codec.decode(" ".join(piece)) for piece in pieces) == unit * 150


@pytest.mark.parametrize("line", ["", "".join(SENTENCES), "A dog runs, fast! Does it? " * 50])
def test_short_lines_and_spaced_text_need_no_other_cut(codec, line):
    assert split_line(line, codec) == split_long(codec.subwords(line), codec)


def test_pieces_are_joined_as_their_script_asks():
    assert join_pieces(["He left.", "", "“Why?”", "See 北京.", "Go."]) == "He left. “Why?” See 北京. Go."
    assert join_pieces(["他走了。", "", "Tom呢?", "“好”"]) == "他走了。Tom呢?“好”"


def test_chinese_is_known_by_its_code_or_its_characters():
    assert {default_tokenizer(lang) for lang in ("zh", "zh_CN", "zh_Hans", "ZH-tw", "cmn", "zho", "yue")} == {"zh"}
    assert {default_tokenizer(lang) for lang in ("en", "zu", "zha", "de_CH", "")} == {"13a"}
    assert default_tokenizer("", ["Elizabeth来了。"]) == "zh"
    assert default_tokenizer("", ["The capital is 北京.", "12"]) == "13a"


@pytest.mark.parametrize(
    ("flags", "split", "noted"),
    [
        ([], True, True),
        (["--tokenize=13a"], False, False),
        (["--lang=zh"], True, False),
        (["--tokenize=zh"], True, False),
    ],
)
def test_score_counts_characters_unless_told_otherwise(tmp_path, capsys, caplog, flags, split, noted):
    hyp, ref = (
        write_lines(tmp_path / "hyp", ["我们今天看见狗。"]),
        write_lines(tmp_path / "ref", ["我们今天看见大黑狗。"]),
    )
    main(["score", f"--hyp={hyp}", f"--ref={ref}", "--json", *flags])
    scores = json.loads(capsys.readouterr().out)
    assert ("--tokenize zh" in caplog.text) == noted
    assert (scores["bleu"] > 0, scores["ter"], scores["deletion_rate"]) == (
        (True, 20, 20) if split else (False, 100, 0)
    )
