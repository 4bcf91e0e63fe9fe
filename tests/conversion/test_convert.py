"""`laddernmt convert`, with tiny teachers that were trained here. The clock is a mock, so no test depends on speed."""

import json
from types import SimpleNamespace

import pytest

from laddernmt_fairseq import Translator
from laddernmt_fairseq.base.errors import UserError
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.conversion import budget, convert, ledger, text, translations
from laddernmt_fairseq.distillation.hub import HubTranslator
from laddernmt_fairseq.distillation.usable import Unusable
from tests.support.files import contents, lines_of, share_equal, write_lines
from tests.support.hub_models import answer, marian, nllb
from tests.support.paths import STORED

# The mock's seconds for a line.
TEACHER_COST, STUDENT_COST = 0.1, 0.05


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    import transformers

    return marian(transformers, tmp_path_factory.mktemp("hub") / "marian", [("", {}, "en", "de")])


@pytest.fixture
def world(teacher, corpus, tmp_path, monkeypatch):
    """Time passes only while the teacher or the student works. `kills` names the calls that are interrupted."""
    world = SimpleNamespace(now=0.0, asked=[], minutes=[], kills=set(), out=tmp_path / "out")
    clock = SimpleNamespace(monotonic=lambda: world.now, perf_counter=lambda: world.now)
    for module in "conversion.ledger", "conversion.translations", "cli.convert":
        monkeypatch.setattr(f"laddernmt_fairseq.{module}.time", clock)
    monkeypatch.setattr("laddernmt_fairseq.base.machine.core_count", lambda: 1)
    monkeypatch.setattr("laddernmt_fairseq.base.machine.gpu_count", lambda: 0)
    monkeypatch.setattr(budget, "FINISH_SECONDS", 45)
    monkeypatch.setattr(convert, "HELD_OUT_LINES", 40)

    def student_seconds_per_token(*args, real=budget.student_seconds_per_token):
        assert real(*args) > 0
        return STUDENT_COST / 6  # A line has about six tokens.

    def perhaps_kill(name):
        if name in world.kills:
            world.kills.remove(name)
            raise KeyboardInterrupt

    def translate(self, lines, *args, real=HubTranslator.translate):
        perhaps_kill("teacher" if len(world.asked) > 200 else None)
        world.asked += lines
        world.now += TEACHER_COST * len(lines)
        return real(self, lines, *args)

    def train(data, arch, run, minutes, flags, real=convert.train):
        world.now += 20 * ("train" in world.kills)  # No checkpoint holds this time, so it is given back.
        perhaps_kill("train")
        world.minutes.append(minutes)
        world.now += 60 * minutes - convert._trained_seconds(run)
        limit = f"--max-update={140 + 10 * len(world.minutes)}"
        real(data, arch, run, minutes, [*flags, "--cpu", "--max-tokens=192", "--lr=1e-2", "--precision=fp32", limit])

    def export(*args, real=convert.export):
        perhaps_kill("export")
        real(*args)

    monkeypatch.setattr(HubTranslator, "translate", translate)
    monkeypatch.setattr(budget, "student_seconds_per_token", student_seconds_per_token)
    monkeypatch.setattr(convert, "train", train)
    monkeypatch.setattr(convert, "export", export)
    world.command = ["convert", f"hf:{teacher}", "-s=en", "-t=de", f"--text={corpus}/train.en", f"--out={world.out}"]
    return world


@pytest.mark.slow
def test_it_divides_its_time_resumes_at_each_step_and_goes_on(world, corpus, capsys):
    world.kills = {"teacher", "train", "export"}
    for _ in range(3):
        with pytest.raises(SystemExit, match="130"):
            main([*world.command, "--minutes=4"])
    main(world.command)
    report = capsys.readouterr().out
    lines = lines_of(corpus / "test.en")
    found = Translator.load(world.out / "model").translate(lines, "en")
    assert share_equal(found, [answer(line, "de") for line in lines]) >= 0.8
    assert "40 held-out sentences" in report and "on 1 core: 10 sentences a second" in report
    assert json.loads((world.out / ledger.LEDGER_FILE).read_text())["report"]["chrf"] > 80
    assert len(set(world.asked)) == len(world.asked) and world.now == pytest.approx(
        240 + 20 - budget.FINISH_SECONDS, abs=1
    )
    trained = lines_of(world.out / "student-1" / "corpus" / "train.en")
    assert 60 * world.minutes[0] / (STUDENT_COST * len(trained)) == pytest.approx(budget.STUDENT_PASSES, rel=0.15)
    assert set(trained).isdisjoint(lines_of(world.out / "student-1" / "corpus" / "test.en"))

    first, translated = contents(world.out / "model"), len(world.asked)
    main([*world.command, "--minutes=4"])
    assert capsys.readouterr().out == report and len(world.minutes) == 1

    main([*world.command, "--minutes=5", f"--target-text={corpus}/train.de"])
    assert len(world.asked) == translated and "@ 150 updates" in (world.out / "student-1/run/train.log").read_text()
    assert contents(world.out / "earlier-model-1") == first != contents(world.out / "model")

    world.kills = {"train"}
    with pytest.raises(SystemExit, match="130"):
        main([*world.command, "--minutes=60"])
    assert sorted(world.asked) == sorted(lines_of(corpus / "train.en"))
    assert (world.out / "student-2" / "data").is_dir() and Translator.load(world.out / "model")


@pytest.mark.slow
def test_an_m2m_model_converts_too(world, corpus, tmp_path):
    import transformers

    lesson = "", dict(src_lang="eng_Latn", tgt_lang="deu_Latn"), "en", "de"
    world.command[1] = f"hf:{nllb(transformers, tmp_path / 'nllb', [lesson])}"
    main([*world.command, "--minutes=4"])
    lines, model = lines_of(corpus / "test.en"), Translator.load(world.out / "model")
    # The outputs are too short for a BLEU, so the search is not tuned.
    assert share_equal(model.translate(lines, "en", lm=False), [answer(line, "de") for line in lines]) >= 0.8


def test_what_can_be_refused_is_refused_before_any_work(world, teacher, corpus, tmp_path, refused):
    def message(*flags, name=f"hf:{teacher}", langs=("-s=en", "-t=de"), files=(corpus / "train.en",)):
        found = refused("convert", name, *langs, "--text", *files, f"--out={world.out}", *flags)
        assert not world.out.exists()
        return found

    german = write_lines(
        tmp_path / "german", [f"Die Regierung hat am Dienstag {n} Gesetze beschlossen." for n in range(200)]
    )
    assert "must be hf:NAME" in message(name=teacher)
    assert "more than 0" in message("--minutes=0") and "more than 0" in message("--minutes=nan")
    assert "60 different sentences are too few" in message(files=[corpus / "test.en"] * 2)
    assert "is in German, not in English" in message(files=[corpus / "train.en", german])
    assert "nothing" in message(f"--target-text={tmp_path}/nothing")
    assert "holds no text" in message(f"--target-text={write_lines(tmp_path / 'blank', [' '])}")
    assert "does not translate from en to fr" in message(langs=["-s=en", "-t=fr"])
    assert "already holds other work" in refused(*world.command[:-1], f"--out={tmp_path}")
    assert not world.asked


def test_too_little_time_loses_nothing_and_other_work_is_refused(world, corpus, refused):
    assert "more --minutes" in refused(*world.command, "--minutes=0.1")
    before = contents(world.out)
    assert "begun with another text" in refused(*world.command, f"--text={corpus}/test.en")
    assert contents(world.out) == before and len(before) > 1
    (world.out / "translations" / "0.json").write_text("[")
    assert "0.json is damaged" in refused(*world.command)
    (world.out / ledger.LEDGER_FILE).write_text('{"version": 1}')
    assert "conversion.json is damaged" in refused(*world.command)


def test_a_teacher_that_mostly_fails_is_refused(tmp_path):
    stored = translations.Translations(tmp_path / "translations", list("abc"))
    with pytest.raises(UserError, match="2 of 3 translations are unusable"):
        stored.extend(lambda lines: ["A", *[Unusable("the output is empty")] * 2], 3, "hf:x")
    assert not list(tmp_path.iterdir())


def test_a_large_text_gives_the_same_sample_in_any_order(corpus, tmp_path, monkeypatch):
    lines = lines_of(corpus / "train.en")
    whole = text.read_sentences([corpus / "train.en"], None, "en")
    monkeypatch.setattr(text, "MAX_SENTENCES", 150)
    assert (
        text.read_sentences([write_lines(tmp_path / "text", lines[::-1] * 2)], None, "en") == whole[:150] != lines[:150]
    )


def test_a_stored_conversion_opens():
    state = ledger.read_state(STORED / "conversion")
    sentences = lines_of(STORED / "text.en")
    stored = translations.Translations(STORED / "conversion" / convert.TRANSLATIONS, sentences)
    assert (state.minutes, state.step) == (4, ledger.TRANSLATE) and state.seconds > 0
    assert stored.pairs(0) == list(zip(sentences, lines_of(STORED / "text.de"), strict=True))
