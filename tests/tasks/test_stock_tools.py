"""The plugin inside the real fairseq-preprocess, -train, -validate, -generate and -interactive."""

import json
import os
import re
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import pytest
import torch
from fairseq.logging import metrics

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.config.model_options import CONFIG_OF_MODEL
from laddernmt_fairseq.config.presets import PRESETS
from laddernmt_fairseq.decoding.bleu import BleuCounter
from laddernmt_fairseq.tasks.dual_translation import DualTranslationConfig, DualTranslationTask
from laddernmt_fairseq.tasks.validation import log_bleu
from tests.support.commands import best, plugin, run, tagged
from tests.support.files import lines_of, share_equal
from tests.support.models import PARALLEL
from tests.support.paths import ROOT, STORED
from tests.support.toy import SMALL_FLAGS

TRAINING = [*SMALL_FLAGS, "--optimizer=adam", "--lr=1e-2", "--max-tokens=384", "--num-workers=0", "--log-format=json"]
TRAINING += ["--no-epoch-checkpoints", "--validate-interval=99", "--save-interval=99", "--clip-norm=1"]
PICK_BY_BLEU = ["--eval-bleu", "--best-checkpoint-metric=bleu", "--maximize-best-checkpoint-metric"]


def train(data, arch, folder, *flags, **kwargs):
    model = ["--arch", arch, "--criterion", PRESETS[arch].criterion, "--save-dir", folder]
    return plugin("fairseq-train", data, *model, *TRAINING, *flags, **kwargs)


def logged(output, tag):
    return [json.loads(stats) for stats in re.findall(rf"\| {tag} \| (\{{.*)", output)]


@pytest.fixture(scope="module")
def separate(corpus):
    splits = [f"--{split}pref={corpus / split}" for split in ("train", "valid", "test")]
    run("fairseq-preprocess", "-s", "en", "-t", "de", *splits, "--padding-factor=1", "--destdir", corpus / "separate")
    return corpus / "separate"


@pytest.fixture(scope="module")
def learned(separate):
    @cache
    def checkpoint(arch):
        schedule = ["--lr-scheduler=trapezoid", "--warmup-updates=20", "--max-update=400"]
        train(separate, f"{arch}_tiny", separate / arch, *schedule, *PICK_BY_BLEU)
        return separate / arch / "checkpoint_best.pt"

    return checkpoint


@pytest.mark.parametrize("arch", PARALLEL)
def test_learns_both_ways_with_separate_dictionaries(corpus, separate, learned, arch):
    for source, target in ("en", "de"), ("de", "en"):
        output = plugin("fairseq-generate", separate, "--path", learned(arch), "-s", source, "-t", target).stdout
        assert share_equal(best(output), lines_of(corpus / f"test.{target}")) >= 0.9


@pytest.mark.parametrize("arch", ["ladder_fullynat", "vnmt_nat_lanmt"])  # Each head, and each posterior.
def test_trains_and_generates_with_a_joined_dictionary(data, tmp_path, arch):
    (stats,) = logged(train(data, arch, tmp_path, "--max-update=2", *PICK_BY_BLEU).stdout, "valid")
    assert {f"valid_{name}_{way}" for name in ("loss", "kl", "bleu") for way in ("en_de", "de_en")} <= set(stats)
    assert ("valid_too_long_en_de" in stats) == ("fullynat" in arch)
    flags = ["--path", tmp_path / "checkpoint_best.pt", "-s", "de", "-t", "en", "--print-step"]
    steps = tagged(plugin("fairseq-generate", data, *flags, "--iter-decode-force-max-iter").stdout, "I")
    assert steps == [["3" if "lanmt" in arch else "0"]] * 60


def test_our_commands_take_our_model_from_a_stock_save_dir(corpus, data, tmp_path, refused):
    train(data, "ladder_fullynat_tiny", tmp_path / "saved", "--max-update=15", *PICK_BY_BLEU)
    expected = best(
        plugin("fairseq-generate", data, "--path", tmp_path / "saved" / "checkpoint_best.pt", "-s=de").stdout
    )
    assert Translator.load(tmp_path / "saved").translate(lines_of(corpus / "test.de"), "de") == expected
    main(["export", str(tmp_path / "saved"), "--no-lm", "--out", str(tmp_path / "model")])
    message = refused("translate", tmp_path / "saved", "-s=en", "--data", STORED / "pieces_data")
    assert any(expected) and "is not the dictionary that the checkpoint was trained with" in message


def test_a_resumed_run_ends_like_an_unbroken_one(data, tmp_path):
    flags = ["--lr-scheduler=inverse_sqrt", "--warmup-updates=2", "--num-workers=2", *PICK_BY_BLEU]
    for folder, updates in ("whole", 8), ("broken", 4), ("broken", 8):
        output = train(data, "ladder_fullynat_tiny", tmp_path / folder, f"--max-update={updates}", *flags).stdout
    assert "@ 4 updates)" in output
    whole, broken = (torch.load(tmp_path / name / "checkpoint_last.pt")["model"] for name in ("whole", "broken"))
    torch.testing.assert_close(whole, broken)


@pytest.mark.parametrize("sentences", [1, 7, 9, 60])
def test_no_sentence_is_lost_to_the_batch_size_multiple(data, sentences):
    task = DualTranslationTask.setup_task(DualTranslationConfig(data=str(data), source_lang="en", target_lang="de"))
    dataset = task.build_dataset_for_inference([torch.tensor([4, 2])] * sentences, [2] * sentences)
    batches = task.get_batch_iterator(dataset, max_tokens=999, required_batch_size_multiple=8).frozen_batches
    assert sum(map(len, batches)) == sentences


def test_empty_output_scores_0_in_both_directions(data):
    task = DualTranslationTask.setup_task(DualTranslationConfig(data=str(data), source_lang="en", target_lang="de"))
    counts = BleuCounter(task.cfg, "de", task.target_dictionary, None).statistics(
        [[torch.tensor([2])]], torch.tensor([[5, 2]])
    )
    with metrics.aggregate(new_root=True) as logged:
        log_bleu([{"_bleu_en_de": counts, "_bleu_de_en": counts}])
    assert logged.get_smoothed_values() == dict(bleu_en_de=0, bleu_de_en=0, bleu=0)


def test_the_example_runs(corpus, tmp_path):
    script = ROOT / "examples" / "stock_fairseq.sh"
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = [script, corpus, "en", "de", tmp_path, "--max-update=2", *SMALL_FLAGS]
    output = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert output.count("Generate test") == 2


def test_the_manuals_commands_train_and_translate_with_every_model(data, tmp_path):
    (script,) = re.findall(r"## Each model\n.*?```sh\n(.*?)```", (ROOT / "docs/fairseq.md").read_text(), re.DOTALL)[:1]
    assert {PRESETS[arch].model for arch in re.findall(r"--arch (\w+)", script)} == set(CONFIG_OF_MODEL)
    small = " ".join([*SMALL_FLAGS, "--max-update=1 --max-tokens=192 --update-freq=1 --distributed-world-size=1"])
    on_cpu = f'fairseq-train() {{ command fairseq-train "$@" {small} --cpu --num-workers=0; }}'
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "DATA": str(data)}
    done = subprocess.run(["bash", "-ec", f"{on_cpu}\n{script}"], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert done.stdout.count("Generate test") == script.count("--arch") == 6


def test_a_dag_decodes_by_lookahead_or_viterbi_in_the_stock_tools_and_in_ours(corpus, separate, learned, refused):
    translator, lines = Translator.load(learned("ladder_dag")), lines_of(corpus / "test.en")
    generate = partial(plugin, "fairseq-generate", separate, "--path", learned("ladder_dag"), "-s=en")
    for setting in 0, 1:
        outputs = best(generate(f"--head-setting={setting}").stdout)
        assert translator.translate(lines, "en", head_setting=setting) == outputs
        assert share_equal(outputs, lines_of(corpus / "test.de")) >= 0.9
    # Both decodings agree on so sure a model, but a refusal shows that the setting reaches the head.
    assert "between 0 and 5" in generate("--head-setting=9", check=False).stderr
    with pytest.raises(UserError, match="between 0 and 5"):
        translator.translate(lines, "en", head_setting=9)
    assert "--blank-penalty does not apply" in refused("translate", learned("ladder_dag"), "-s=en", "--blank-penalty=1")
    assert "--head-setting does not apply" in refused("translate", STORED / "native_model", "-s=en", "--head-setting=1")
    assert "has the head dag, which does not export" in refused("export", learned("ladder_dag"), "--out", corpus / "no")


def test_refinement_and_search_flags(separate, learned):
    flags = ["--iter-decode-max-iter=10", "--iter-decode-force-max-iter", "--print-step", "--retain-iter-history"]
    flags += ["--iter-decode-with-beam=3", "--nbest=2", "-s", "en", "-t", "de"]
    output = plugin("fairseq-generate", separate, "--path", learned("ladder_lanmt"), *flags).stdout
    assert tagged(output, "I") == [["10", "10"]] * 60
    assert {len(history) for history in tagged(output, "E")} == {2 * 11}


def test_generate_and_interactive_agree_and_handle_raw_text(corpus, data, trained_run):
    flags = ["--path", trained_run / "checkpoint_best.pt", "-s", "de", "-t", "en"]
    generated = best(plugin("fairseq-generate", data, *flags).stdout)
    typed = plugin("fairseq-interactive", trained_run, *flags, stdin=(corpus / "test.de").read_text() + "eins, zwei.\n")
    assert best(typed.stdout)[:-1] == generated and {"eins", "zwei"} <= set(tagged(typed.stdout, "S")[-1][0].split())


@pytest.mark.parametrize("checkpoint", ["run/checkpoint_last.pt", "capsule_average.pt"])
def test_interactive_leaves_a_blank_line_blank(checkpoint):
    flags = ["--path", STORED / checkpoint, "-s=en", "-t=de", "--buffer-size=4", "--batch-size=4"]
    english, german = (lines_of(STORED / f"text.{lang}")[0] for lang in ("en", "de"))
    assert best(plugin("fairseq-interactive", STORED / "data", *flags, stdin=f"\n{english}\n \n").stdout) == [
        "",
        german,
        "",
    ]


def test_the_blank_penalty_chosen_on_valid_is_stored_and_gives_the_logged_bleu(data, tmp_path):
    # So early, the model still prefers blanks.
    flags = ["--max-update=15", "--arch=ladder_fullynat_tiny", "--upsample=4"]
    (stats,) = logged(train(data, "ladder_fullynat_tiny", tmp_path, *flags).stdout, "valid")
    weights = torch.load(tmp_path / "checkpoint_last.pt")["model"]
    stored = {way: float(weights[f"heads.from_{way[:2]}.blank_penalty"]) for way in ("en_de", "de_en")}
    assert stored == {way: float(stats[f"valid_blank_penalty_{way}"]) for way in stored} and any(stored.values())
    output = plugin(
        "fairseq-validate", data, "--path", tmp_path / "checkpoint_last.pt", "--max-tokens=999", "--log-format=json"
    )
    (again,) = logged(output.stdout, "valid")
    assert again["valid_bleu"] == stats["valid_bleu"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--criterion=ctc_kl", "needs --criterion dual_elbo"), ("--task=translation", "needs --task dual_translation")],
)
def test_wrong_task_or_criterion_is_refused_before_training(data, tmp_path, flag, message):
    done = train(data, "ladder_lanmt_tiny", tmp_path, "--max-update=1", flag, check=False)
    assert done.returncode and message in done.stderr.splitlines()[-1] and not list(tmp_path.glob("*.pt"))
