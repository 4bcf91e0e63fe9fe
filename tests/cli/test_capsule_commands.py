"""The capsule model in the real commands."""

import json
import shutil
import sys
from xml.etree import ElementTree

import pytest
import torch

from laddernmt_fairseq import Translator
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.binary import read_lines_of, split_prefix, write_split
from laddernmt_fairseq.evaluation.heatmap import routing_shares
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from tests.support.commands import best, plugin
from tests.support.files import lines_of, share_equal
from tests.support.toy import TOY_FLAGS, UNTIL_LEARNED

TRAINING = [*TOY_FLAGS, "--arch=dual_capsule_transformer_tiny", "--capsule-dim=16", "--distributed-world-size=1"]


def last_validation(run):
    return json.loads([line for line in lines_of(run / "train.log") if "| valid | {" in line][-1].split(" | ")[-1])


@pytest.fixture(scope="module")
def capsule_run(data):
    flags = [*UNTIL_LEARNED, "--dual-warmup-updates=20"]
    main(["train", str(data), *TRAINING, *flags, "--out", str(data.parent / "capsules")])
    return data.parent / "capsules"


def test_it_learns_both_ways_and_logs_each_loss(corpus, data, capsule_run):
    for source, target in ("en", "de"), ("de", "en"):
        output = Translator.load(capsule_run).translate(lines_of(corpus / f"test.{source}"), source)
        assert share_equal(output, lines_of(corpus / f"test.{target}")) >= 0.9
    flags = ["--path", capsule_run / "checkpoint_best.pt", "-s", "de", "-t", "en"]
    assert best(plugin("fairseq-generate", data, *flags).stdout) == output
    stats = last_validation(capsule_run)
    assert all(float(stats[f"valid_{name}_{way}"]) > 0 for name in ("nll", "dual") for way in ("en_de", "de_en"))


@pytest.mark.parametrize("lang", ["en", "de"])
def test_the_future_share_falls_as_the_output_grows(corpus, capsule_run, lang):
    sentences = [line for line in lines_of(corpus / f"test.{lang}") if len(line.split()) == 6][:8]
    maps = [routing_shares(capsule_run, lang, sentence, None).shares for sentence in sentences]
    future, past = (torch.tensor([shares[group] for shares in maps]).mean((0, 2)) for group in ("future", "past"))
    assert future[0] > future[3] > future[-1] and future[0] - future[-1] > 0.2 and past[-1] - past[0] > 0.2


def test_it_starts_from_a_plain_transformer(data, teacher_run, tmp_path):
    state = torch.load(teacher_run / "checkpoint_best.pt")
    state["extra_state"]["previous_training_time"] = 9999  # The teacher's time must not count against the limit.
    torch.save(state, start := teacher_run.parent / "start.pt")
    flags = ["--max-update=3", "--minutes=60", "--lr=1e-5", "--finetune-from-model", str(start)]
    main(["train", str(data), *TRAINING, *flags, "--out", str(tmp_path)])
    assert last_validation(tmp_path)["valid_num_updates"] == "3"
    assert float(last_validation(tmp_path)["valid_bleu"]) > 90


def test_it_teaches(short, capsule_run, tmp_path):
    # A reference stands in for a translation that failed, so here each one belongs to another line.
    data, langs = shutil.copytree(short, tmp_path / "data"), ["en", "de"]
    right = read_lines_of(short, "train", langs, "de")
    write_split(split_prefix(data, "train", langs, "de"), right[::-1], len(Vocabulary.load(data, "de").symbols))
    main(["distill", str(data), "--teacher", str(capsule_run), "--out", str(tmp_path / "kd")])
    assert share_equal(read_lines_of(tmp_path / "kd", "distilled", langs, "de"), right) >= 0.9


def test_the_heat_map_as_numbers_and_as_a_picture(capsule_run, tmp_path, capsys):
    command = ["heatmap", str(capsule_run), "-s", "en", "--text", "one two $ six $"]
    main([*command, "--translation", "zwei eins ja"])
    result = json.loads(capsys.readouterr().out)
    assert result["target"] == ["zwei", "eins", "ja", "</s>"]
    torch.testing.assert_close(torch.tensor(list(result["shares"].values())).sum(0), torch.ones(4, 6))
    main([*command, "--out", str(tmp_path / "map.svg")])
    words = {node.text for node in ElementTree.parse(tmp_path / "map.svg").iter("{http://www.w3.org/2000/svg}text")}
    assert {"Past", "Future", "two", "$", "zwei"} <= words


def test_heat_map_mistakes(capsule_run, teacher_run, tmp_path, refused, monkeypatch):
    assert "no capsules" in refused("heatmap", teacher_run, "-s", "en", "--text", "one")
    assert "not from 'fr'" in refused("heatmap", capsule_run, "-s", "fr", "--text", "one")
    assert "--text must have 1 to" in refused("heatmap", capsule_run, "-s", "en", "--text", " ")
    assert "must end in" in refused("heatmap", capsule_run, "-s", "en", "--text", "one", "--out", tmp_path / "a.doc")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "`plot` extra" in refused("heatmap", capsule_run, "-s", "en", "--text", "one", "--out", tmp_path / "a.png")
    assert not list(tmp_path.iterdir())
