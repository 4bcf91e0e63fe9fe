"""Reusing a vocabulary, fine-tuning, and what the export keeps of the earlier text."""

import shutil

import pytest

from laddernmt_fairseq import Translator
from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.binary import read_lines_of
from laddernmt_fairseq.export.shortlist import learn_from_corpora
from laddernmt_fairseq.native._engine import LanguageModel
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from laddernmt_fairseq.training.flags import choose_flags
from tests.support.data import prepare, text_of
from tests.support.files import contents, lines_of, write_lines
from tests.support.paths import STORED
from tests.support.stored import assert_exact_output
from tests.support.toy import SMALL_FLAGS


@pytest.fixture(scope="module")
def new_text(corpus, tmp_path_factory):
    """Another domain, in which nobody says "nine" or "ja"."""
    folder = tmp_path_factory.mktemp("new")
    for lang in "en", "de":
        lines = [line for line in lines_of(corpus / f"train.{lang}") if not {"nine", "neun"} & set(line.split())]
        write_lines(folder / f"text.{lang}", [line.removesuffix(" ja") for line in lines[:300]])
    return folder / "text"


@pytest.mark.parametrize("name", ["data", "run", "native_model", "capsule_average.pt", "pieces_model"])
def test_any_stored_vocabulary_is_reused(new_text, tmp_path, caplog, name):
    data = prepare(tmp_path / "data", "--train", new_text, "--valid", new_text, "--vocabulary", STORED / name)
    assert text_of(data, "train", "de") == lines_of(new_text.with_suffix(".de"))
    assert caplog.text.count("(0.00%) are unknown") == 2
    if (STORED / name).is_dir():
        kept = {
            path: content for path, content in contents(data).items() if path.suffix in (".txt", ".codes", ".model")
        }
        assert len(kept) == 3 and kept.items() <= contents(STORED / name).items()


def test_unknown_text_is_reported_and_an_unfit_vocabulary_refused(data, tmp_path, caplog, refused):
    text = write_lines(tmp_path / "text.tsv", ["one two\teins ☃ zwei ☃"])
    prepare(tmp_path / "data", "--train", text, "--valid", text, "--vocabulary", data)
    assert "in de, 2 of 4 subwords (50.00%) are unknown" in caplog.text and "a new vocabulary" in caplog.text
    command = ["prepare", "-s=en", "--train", text, "--out", tmp_path / "bad", "--vocabulary"]
    assert "has en and de" in refused(*command, data, "-t=fr")
    assert "has --tokenizer joiner" in refused(*command, data, "-t=de", "--tokenizer=sentencepiece")
    assert "no such run" in refused(*command, tmp_path / "nothing", "-t=de") and not (tmp_path / "bad").exists()


@pytest.mark.parametrize("arch", ["ladder_lanmt_tiny", "ladder_fullynat_small", "ladder_fullynat", "dual_transformer"])
def test_fine_tuning_has_a_gentler_schedule_unless_the_user_gives_one(arch):
    def flags(given):
        return choose_flags(arch, ["en", "de"], None, given, 1, 0)

    start = {"--finetune-from-model": [str(STORED / "run")]}
    usual, tuning, own = flags({}), flags(start), flags(start | {"--lr": ["1"], "--kl-budget": ["2"]})
    assert all(float(*tuning[name]) < float(*usual[name]) for name in ("--lr", "--warmup-updates"))
    assert tuning.get("--kl-budget") == (["0"] if "ladder" in arch else None)
    assert tuning["--finetune-from-model"] == [str(STORED / "run" / "checkpoint_last.pt")]
    assert (own["--lr"], own["--kl-budget"]) == (["1"], ["2"])


def test_an_adapted_model_learns_the_new_text_and_its_export_has_the_old_too(trained_run, new_text, tmp_path, caplog):
    data = prepare(tmp_path / "data", "--train", new_text, "--vocabulary", trained_run)
    flags = ["--arch=ladder_fullynat_tiny", *SMALL_FLAGS, "--max-tokens=192", "--cpu", "--distributed-world-size=1"]
    main(["train", str(data), *flags, "--max-update=50", f"--finetune-from-model={trained_run}", f"--out={tmp_path}/r"])
    main(["export", f"{tmp_path}/r", f"--out={tmp_path}/both"])
    assert Translator.load(tmp_path / "both").translate(["one two six"], "en") == ["zwei eins sechs"]

    moved = prepare(tmp_path / "moved", "--train", new_text, "--vocabulary", shutil.copytree(data, tmp_path / "gone"))
    shutil.rmtree(tmp_path / "gone")
    main(["export", f"{tmp_path}/r", f"--data={moved}", f"--out={tmp_path}/partly"])
    assert "leaves out the earlier text" in caplog.text and "gone" in caplog.text
    alone = prepare(tmp_path / "alone", "--train", new_text, "--vocabulary", tmp_path / "both")
    main(["export", f"{tmp_path}/r", f"--data={alone}", f"--out={tmp_path}/new"])
    both, partly, new = ((tmp_path / name / "de.ngrams").read_bytes() for name in ("both", "partly", "new"))
    assert both == partly and len(both) > len(new)


def test_a_shortlist_covers_each_corpus(data, new_text, tmp_path, monkeypatch):
    monkeypatch.setattr("laddernmt_fairseq.export.shortlist.COMMON_WORDS", 0)
    monkeypatch.setattr("laddernmt_fairseq.export.shortlist.CANDIDATES", 2)
    new = prepare(tmp_path / "data", "--train", new_text, "--vocabulary", data)
    nine, neun = Vocabulary.load(data, "en").to_ids(Codec.load(data, "en").subwords("nine neun"))[:2]
    assert neun not in learn_from_corpora({new: "train"}, Direction("en", "de")).words([nine])
    assert neun in learn_from_corpora({new: "train", data: "train"}, Direction("en", "de")).words([nine])


LANGS = ["en", "de"]


@pytest.mark.slow
def test_an_export_learns_from_each_data_folder(tmp_path, refused):
    more = shutil.copytree(STORED / "pieces_data", tmp_path / "more")
    for path in more.glob("test.*"):
        shutil.copyfile(path, more / path.name.replace("test", "train"))
    command = ["export", str(STORED / "pieces_run"), f"--data={STORED}/pieces_data"]
    main([*command, f"--out={tmp_path}/one"])
    main([*command, f"--data={more}", f"--out={tmp_path}/both"])
    assert_exact_output(tmp_path / "both")
    for lang in LANGS:
        one, both = (LanguageModel((tmp_path / name / f"{lang}.ngrams").read_bytes()) for name in ("one", "both"))
        new_lines = read_lines_of(more, "train", LANGS, lang)
        assert sum(sum(both.score(line)) - sum(one.score(line)) for line in new_lines) > 1
    assert "other dictionaries" in refused(*command, f"--data={STORED}/data", f"--out={tmp_path}/bad")
