"""The shell recipes, run as a user runs them. No test reaches the network: the mirror is a local folder."""

import gzip
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from laddernmt_fairseq.config.presets import PRESETS
from laddernmt_fairseq.info.facts import describe
from tests.support.files import lines_of, write_lines
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"


def bash(*args, cwd, **settings):
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1", "HOME": str(cwd)}
    return subprocess.run(["bash", *args], env=env | settings, cwd=cwd, capture_output=True, text=True, timeout=900)


def steps(script, cwd, **settings):
    """Run `script` on the shared steps, with OUT = cwd/out."""
    start = 'source "$1"; open_folders out; src=en tgt=de'
    return bash("-c", f"{start}\n{script}", "recipe", EXAMPLES / "steps.sh", cwd=cwd, **settings)


def stages(done, state):
    return re.findall(rf"^\[\S+\] (\S+): {state}", done.stderr, re.MULTILINE)


def test_a_recipe_runs_to_its_scores_and_then_skips_every_stage(corpus, tmp_path):
    text = tmp_path / "my text"
    text.mkdir()
    for path in [*corpus.glob("*.en"), *corpus.glob("*.de")]:
        shutil.copy(path, text)
    shutil.copy(text / "test.en", text / "test.en.1")

    def recipe(out, **settings):
        return bash(EXAMPLES / "multi30k.sh", out, "my text", cwd=tmp_path, SIZE="smoke", LENPENS="0.5", **settings)

    first = recipe("my run")
    assert first.returncode == 0, first.stderr[-4000:]
    for system in "teacher", "ladder_fullynat_tiny":
        for pair, references in ("en-de", 1), ("de-en", 2):
            assert re.search(rf"^{system} test {pair}  BLEU \S+  nrefs:{references}\|.*tok:13a", first.stdout, re.M)
            assert re.search(rf"^{system} test {pair}, the paper's kind  BLEU .*moses", first.stdout, re.M)
    assert re.findall(r"^ladder_fullynat_tiny.int8 test (\S+)  BLEU ", first.stdout, re.M) == ["en-de", "de-en"]
    assert (tmp_path / "my run" / "scores.txt").read_text() == first.stdout
    assert "bidirectional_kd" in first.stderr
    rival = "ladder_fullynat_tiny.rival"
    assert re.findall(rf"^{rival} test (\S+)  BLEU ", first.stdout, re.M) == ["en-de", "de-en"]
    minutes = describe(tmp_path / "my run" / "ladder_fullynat_tiny" / "checkpoint_last.pt")["training"]["minutes"]
    command = (tmp_path / "my run" / ".stages" / rival / "command").read_text()
    assert re.search(rf"OUT/distilled --arch dual_transformer_fast_tiny .*--minutes {minutes + 0.1:g} ", command)
    assert (tmp_path / "my run" / ".stages" / f"{rival}.test.de" / "command").read_text().endswith("--beam 1\n")
    for stage in "teacher.test.de", "distilled":
        assert "--lenpen 0.5" in (tmp_path / "my run" / ".stages" / stage / "command").read_text()
    for stage, flags in ("teacher", "--lenpen 1"), ("ladder_fullynat_tiny", "--sample-latent --blank-penalty 0"):
        assert (
            (tmp_path / "my run" / ".stages" / f"{stage}.test.paper.de" / "command").read_text().endswith(f"{flags}\n")
        )

    (tmp_path / "my run").rename(tmp_path / "moved")
    second = recipe("moved")
    assert second.stdout == first.stdout and not stages(second, "starting")
    assert stages(second, "already finished") == stages(first, "took")

    refused = recipe("moved", STUDENT="all")
    assert refused.returncode == 1 and "needs a recipe that has a table" in refused.stderr
    refused = recipe("moved", TEACHER_FLAGS="--dropout 0.3")
    assert refused.returncode == 1 and "teacher was made with other settings" in refused.stderr
    write_lines(text / "train.de", lines_of(text / "train.de")[::-1])
    refused = recipe("moved")
    assert refused.returncode == 1 and "data was made from other text" in refused.stderr


# The paper's Tables 1 and 2: each row's BLEU from English, and into it.
TABLES = {
    "wmt14_en_de": "26.5 32.0 23.8 30.2 24.9 30.4 25.5 31.2 27.6 33.6 26.2 30.4 26.9 31.5",
    "wmt18_en_fi": "14.1 20.0 11.6 17.7 12.3 17.7 12.4 17.9",
    "wmt18_en_tr": "16.0 19.5 12.5 16.3 12.6 16.4 12.9 16.9",
}
# Stands in for the commands. A translation is its own command line, and its BLEU is a checksum of how it was scored.
FAKE_COMMANDS = """
get_data() { text=$out; touch "$out"/test.{en,de,fi,tr}; stage data '' mkdir "$out/data"; }
laddernmt() {
  case $1 in
    train) if [ "$2" = --help ]; then echo "$ARCHS"; else mkdir "$6"; fi ;;
    info) echo "{\\"head\\": \\"$([[ $2 = *lanmt* ]] && echo length || echo ctc)\\"}" ;;
    translate) echo "${*:2}" >"$8" ;;
    score) echo "BLEU $(cat "$3" - <<<"${*:4}" | tee -a "$out/scored" | cksum)" ;;
  esac
}
"""


@pytest.mark.parametrize("size", ["full", "smoke"])
@pytest.mark.parametrize("recipe", TABLES)
def test_a_wmt_recipe_trains_every_row_and_sets_it_beside_the_papers(tmp_path, recipe, size):
    (tmp_path / "steps.sh").write_text(f"source '{EXAMPLES}/steps.sh'\n{FAKE_COMMANDS}")
    script = shutil.copy(EXAMPLES / f"{recipe}.sh", tmp_path)
    done = bash(script, "out", cwd=tmp_path, STUDENT="all", SIZE=size, ARCHS=" ".join(PRESETS))
    assert done.returncode == 0, done.stderr
    ours, papers = zip(*re.findall(r"(\d+), the paper ([\d.]+)", done.stdout), strict=True)
    assert " ".join(papers) == TABLES[recipe]
    assert sorted(ours) == sorted(set(re.findall(r"the paper's kind  BLEU (\d+)", done.stdout)))
    scored = (tmp_path / "out" / "scored").read_text()
    as_paper = re.findall(r"/(\w+)/checkpoint.* --no-protect(.*)\n.*(--lowercase|moses)", scored)
    assert len(as_paper) == len(ours)
    for run, flags, scoring in as_paper:
        if run == "teacher":
            assert not flags
        elif "lanmt" in run:
            assert (flags, scoring) == (" --sample-latent --length-scale 1 --iter-decode-max-iter 3", "--lowercase")
        else:
            assert (flags, scoring) == (" --sample-latent --blank-penalty 0", "moses")


def test_the_length_penalty_is_the_best_of_both_directions(tmp_path):
    script = """
        declare -A bleu=([0.6.de]=9.5 [0.6.en]=30 [1.de]=10.25 [1.en]=29.5 [2.de]=20 [2.en]=9)
        translate() { :; }
        score() { echo "BLEU ${bleu[${1#teacher.valid-}]}  signature"; echo "chrF 99"; }
        choose_lenpen teacher; echo "$best_lenpen"
    """
    assert steps(script, tmp_path, LENPENS="0.6 1 2").stdout.splitlines()[-1] == "1"


@pytest.mark.parametrize(
    ("settings", "teacher", "student"),
    [
        ({}, "--max-update 7000", "--max-update 4000 --latent-dim 0"),
        ({"TEACHER_MINUTES": "90", "STUDENT": "ladder_lanmt_tiny"}, "--weight-decay 0.1", "--max-update 4000"),
        ({"TRAIN_FLAGS": "--max-update 9"}, "--max-update 9", "--max-update 9"),
    ],
)
def test_multi30ks_defaults_give_way_to_the_users_settings(tmp_path, settings, teacher, student):
    (tmp_path / "steps.sh").write_text(
        f"source '{EXAMPLES}/steps.sh'\nladder_recipe() {{ with_flags_of TEACHER echo; with_flags_of STUDENT echo; }}"
    )
    done = bash(shutil.copy(EXAMPLES / "multi30k.sh", tmp_path), "out", cwd=tmp_path, **settings)
    assert list(map(str.endswith, done.stdout.splitlines(), [teacher, student])) == [True, True], done


def test_a_killed_stage_is_unfinished_and_outdated_work_is_not_reused(tmp_path):
    script = """
        model() { mkdir -p "$out/model"; [ -z "${KILL-}" ] || kill -9 $$; }
        stage model text model
        stage hypothesis "$(stamp model)" touch "$out/hypothesis"
        stage student "$(stamp model)" mkdir "$out/student"
    """
    assert steps(script, tmp_path, KILL="1").returncode == -9
    assert stages(steps(script, tmp_path), "took") == ["model", "hypothesis", "student"]
    shutil.rmtree(tmp_path / "out" / "model")
    again = steps(script, tmp_path)
    assert stages(again, "took") == ["model", "hypothesis"]
    assert again.returncode == 1 and "student was made from other text or by another model" in again.stderr


def test_fetch_joins_corpora_and_reads_sgml(tmp_path):
    site = tmp_path / "mirror" / "corpus.invalid"
    site.mkdir(parents=True)
    for lang in "en", "de":
        (site / f"a.{lang}").write_text(f"first {lang}")  # No final line feed.
        write_lines(site / f"b.{lang}.sgm", ["<doc>", f'<seg id="1">1 < 2 &amp; &quot;{lang}</seg>', "</doc>"])
    with tarfile.open(site / "all.tgz", "w:gz") as archive:
        for path in site.glob("b.*"):
            archive.add(path, f"set/{path.name}")
    script = "fetch train https://corpus.invalid/ a.{en,de} train https://corpus.invalid/all.tgz set/b.{en,de}.sgm"
    done = steps(script, tmp_path, MIRROR=site.parent.as_uri())
    assert done.returncode == 0, done.stderr
    assert lines_of(tmp_path / "out" / "text" / "train.de") == ["first de", '1 < 2 & "de']


def test_a_sample_takes_the_same_lines_of_every_file(tmp_path):
    (tmp_path / "test.en").write_text("a\nb\nc\nd\ne\nf\n", encoding="utf-16")
    (tmp_path / "test.de.gz").write_bytes(gzip.compress(b"A\r\nB\r\nC\r\nD\r\nE\r\nF"))
    write_lines(tmp_path / "test.de.1", "123456")
    done = steps('text=$PWD; sample_set test 2 "$out"', tmp_path)
    assert done.returncode == 0, done.stderr
    sampled = {path.name: "".join(lines_of(path)) for path in (tmp_path / "out").iterdir()}
    assert sampled == {"test.en": "cf", "test.de": "CF", "test.de.1": "36"}


def test_flags_are_split_as_on_a_command_line_and_never_run(tmp_path):
    script = "size_flags=''; with_flags_of TEACHER printf '[%s]' first; with_flags_of STUDENT printf '[%s]' second"
    flags = """--eval-bleu-args '{"beam": 2}' a\\ b "" ~/run * '$(touch ran)'"""
    done = steps(script, tmp_path, TEACHER_MINUTES="3", TEACHER_FLAGS=flags)
    words = ["--minutes", "3", "--eval-bleu-args", '{"beam": 2}', "a b", "", tmp_path / "run", "*", "$(touch ran)"]
    assert done.stdout == "".join(f"[{word}]" for word in ["first", *words, "second"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"SIZE": "huge"}, "SIZE must be"),
        ({"STUDENT": "ladder_fullynat_tin"}, "ladder_fullynat_tin is no architecture"),
        ({"PAIRS": "2"}, "train.en has 3, "),
        ({"STUDENT_FLAGS": "--seed '1"}, "STUDENT_FLAGS has an unclosed quote"),
    ],
)
def test_a_mistake_stops_a_recipe_before_any_stage(tmp_path, settings, message):
    write_lines(tmp_path / "train.en", "abc")
    write_lines(tmp_path / "train.de", "abcd")
    done = bash(EXAMPLES / "multi30k.sh", "out", ".", cwd=tmp_path, **settings)
    assert done.returncode == 1 and message in done.stderr.splitlines()[-1] and not stages(done, "starting")
