"""fairseq's other ways in: Hydra, the hub, --score-reference and ensembles."""

import json
import math
import re
from itertools import groupby, product

import pytest
import torch
from fairseq.models import BaseFairseqModel

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.decoding.generator import RefinementGenerator
from laddernmt_fairseq.decoding.options import DecodingOptions
from laddernmt_fairseq.decoding.scorer import ReferenceScorer
from laddernmt_fairseq.nn.posteriors import no_noise
from laddernmt_fairseq.subwords.symbols import BLANK, EOS, FIRST_WORD, PAD
from tests.support.commands import best, plugin, run
from tests.support.files import lines_of
from tests.support.models import SYSTEMS, random_batch, small_model
from tests.support.paths import ROOT, STORED
from tests.support.toy import SMALL, SMALL_FLAGS

HYDRA = ["--config-dir", ROOT / "examples" / "hydra"]
TEXT = {lang: lines_of(STORED / f"text.{lang}") for lang in ("en", "de")}
SHIPPED = {
    "ladder": ["--arch=ladder_fullynat_tiny", "--criterion=ctc_kl", "--lr=8e-3", "--weight-decay=0.1"],
    "capsules": ["--arch=dual_capsule_transformer_tiny", "--criterion=dual_past_future", "--lr=6e-3"],
}


def hydra_train(data, folder, config, *overrides, **options):
    sizes = [f"+model.{name}={value}" for name, value in (SMALL | {"dropout": 0}).items()]
    short = ["optimization.max_update=3", "dataset.max_tokens=64", "common.log_interval=1", "common.cpu=true"]
    short += ["dataset.num_workers=0", "dataset.disable_validation=true"]
    places = [f"task.data={data}", f"checkpoint.save_dir={folder}", f"hydra.run.dir={folder}"]
    return run("fairseq-hydra-train", *HYDRA, "--config-name", config, *places, *sizes, *short, *overrides, **options)


def losses(output):
    return [json.loads(stats)["loss"] for stats in re.findall(r"train_inner\W+(?:INFO\W+)?(\{.*)", output)]


# The last preset has its model's name, and differs from that model's defaults.
@pytest.mark.parametrize(("config", "arch"), [("ladder", None), ("capsules", None), ("ladder", "ladder_lanmt")])
def test_hydra_trains_the_preset_as_fairseq_train_does(short, tmp_path, config, arch):
    flags = [*SHIPPED[config], *SMALL_FLAGS, "--optimizer=muon", "--adam-betas=(0.9,0.98)", "--lr-scheduler=trapezoid"]
    flags += ["--clip-norm=1", "--max-update=3", "--max-tokens=64", "--log-interval=1", "--log-format=json"]
    flags += ["--num-workers=0", "--disable-validation"]
    flags += [f"--arch={arch}", "--criterion=dual_elbo"] if arch else []
    overrides = [f"model._name={arch}", "criterion._name=dual_elbo"] if arch else []
    expected = losses(plugin("fairseq-train", short, *flags, "--save-dir", tmp_path / "flags").stdout)
    assert losses(hydra_train(short, tmp_path / "hydra", config, *overrides).stdout) == expected and len(expected) == 3
    by_flags, by_hydra = (torch.load(tmp_path / name / "checkpoint_last.pt") for name in ("flags", "hydra"))
    # fairseq 0.12.2 leaves its `_float_tensor` uninitialised.
    weights = [name for name in by_flags["model"] if not name.endswith("_float_tensor")]
    torch.testing.assert_close(*({name: state["model"][name] for name in weights} for state in (by_hydra, by_flags)))
    assert by_hydra["cfg"]["model"].items() <= dict(by_flags["cfg"]["model"]).items()


def test_hydra_refuses_a_wrong_key(short, tmp_path, monkeypatch):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")  # On Python 3.10, Hydra 1.0 fails to print its short form.
    done = hydra_train(short, tmp_path, "ladder", "+model.latent_dims=4", check=False)
    assert done.returncode and "latent_dims" in done.stderr and not list(tmp_path.glob("*.pt"))


@pytest.mark.parametrize("way", [{}, {"source_lang": "de"}, {"target_lang": "en"}], ids=str)
def test_the_hub_translates_raw_text_as_our_command_does(way):
    hub = BaseFairseqModel.from_pretrained(str(STORED / "run"), "checkpoint_last.pt", **way)
    source = "de" if way else "en"
    # The tokeniser parts a comma from its word.
    lines = [*TEXT[source], TEXT[source][0].replace(" ", ", ", 1)]
    assert hub.translate(lines) == Translator.load(STORED / "run").translate(lines, source, protect=False)
    assert hub.translate(lines[0]) == TEXT["en" if way else "de"][0] and "￭" in hub.apply_bpe(lines[-1])


def test_opening_a_model_leaves_fairseq_as_it_was():
    script = f"""
from fairseq import checkpoint_utils, trainer, utils
from fairseq.models import BaseFairseqModel
from laddernmt_fairseq import Translator
parts = checkpoint_utils, trainer.Trainer, utils
before = [dict(vars(part)) for part in parts]
hub = BaseFairseqModel.from_pretrained({str(STORED / "run")!r}, "checkpoint_last.pt", user_dir="laddernmt_fairseq")
Translator.load({str(STORED / "run")!r}).translate(["one"], "en")
print(hub.translate({TEXT["en"][0]!r}), before == [dict(vars(part)) for part in parts])
"""
    assert run("python", "-c", script).stdout.splitlines()[-1] == f"{TEXT['de'][0]} True"


def scores_of(model, sources, targets):
    found = ReferenceScorer("en").generate([model], {"net_input": {"src_tokens": sources}, "target": targets})
    return [float(hypothesis["score"]) * len(hypothesis["tokens"]) for (hypothesis,) in found]


@torch.no_grad()
def test_a_ctc_score_is_the_sum_over_every_alignment():
    model, tokens = small_model("ladder_fullynat", words=6, upsample=2), torch.tensor([[4, EOS]])
    head, source = model.head_from("en"), model.read("en", tokens)
    states, _ = head.states(source, model.posterior.draw_prior(source, no_noise))
    probabilities, totals = (states[0] @ head.output.table.weight.T).softmax(-1), {}
    for path in product(range(6), repeat=4):
        output = tuple(token for token, _ in groupby(path) if token != BLANK)
        totals[output] = totals.get(output, 0) + float(probabilities[range(4), path].prod())
    targets = [(), (4,), (5, 4), (4, 4), (4, 5, 5), (4, 4, 4)]
    padded = torch.tensor([[*target, EOS] + [PAD] * (3 - len(target)) for target in targets])
    expected = [math.log(totals[target]) if target in totals else -math.inf for target in targets]
    assert scores_of(model, tokens.expand(6, -1), padded) == pytest.approx(expected, rel=1e-4)
    assert expected[-1] == -math.inf


@torch.no_grad()
def test_a_length_heads_score_is_that_of_the_length_and_the_words():
    model, sources, targets = small_model("ladder_lanmt"), random_batch([5, 2]), random_batch([3, 6], 1)
    head, source, target = model.head_from("en"), model.read("en", sources[:1]), targets[0, :4]
    latent = model.posterior.draw_prior(source, no_noise)
    words = (head.states(source, latent, torch.tensor([4]))[0] @ head.output.table.weight.T).log_softmax(-1)
    expected = words[range(4), target].sum() + head.offset_logits(source, latent).log_softmax(-1)[0, 50 + 4 - 6]
    assert scores_of(model, sources, targets)[0] == pytest.approx(float(expected), rel=1e-4)


def test_the_stock_tool_scores_references_and_runs_an_ensemble():
    first = STORED / "run" / "checkpoint_last.pt"
    output = plugin("fairseq-generate", STORED / "data", "--path", first, "--score-reference", "-s=de").stdout
    scores = [float(line.split("\t")[1]) for line in output.splitlines() if line.startswith("H-")]
    assert best(output) == TEXT["en"] and all(-1 < score < 0 for score in scores)
    assert best(plugin("fairseq-generate", STORED / "data", "--path", f"{first}:{first}").stdout) == TEXT["de"]


def decoded(models, **options):
    sample = {"net_input": {"src_tokens": random_batch([5, 3, 7])}}
    return [each[0] for each in RefinementGenerator("en", DecodingOptions(**options)).generate(models, sample)]


@pytest.mark.parametrize("arch", SYSTEMS)
def test_an_ensemble_of_one_model_twice_is_that_model(arch):
    model = small_model(arch)
    for alone, twice in zip(decoded([model], refinements=1), decoded([model, model], refinements=1), strict=True):
        torch.testing.assert_close((alone["tokens"], alone["score"]), (twice["tokens"], twice["score"]))


@torch.no_grad()
def test_a_ctc_ensemble_takes_the_likeliest_symbol_under_the_mean_probability():
    models, tokens = [small_model("ladder_fullynat"), small_model("vnmt_nat_fullynat")], random_batch([5])
    mean = 0
    for model in models:
        head, source = model.head_from("en"), model.read("en", tokens)
        states, _ = head.states(source, model.posterior.draw_prior(source, no_noise))
        mean += (states[0] @ head.output.table.weight.T).softmax(-1)
    mean[:, BLANK + 1 : FIRST_WORD] = 0
    expected = [token for token, _ in groupby(mean.argmax(-1).tolist()) if token != BLANK] + [EOS]
    outputs = [decoded(members)[0]["tokens"].tolist() for members in (models, models[:1], models[1:])]
    assert outputs[0] == expected and expected not in outputs[1:]


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ("ladder_lanmt", {}, "same head, not ctc and length"),
        ("ladder_fullynat", {"upsample": 2}, r"--upsample \[2, 3\]"),
        ("dual_transformer", {}, "must all be parallel"),
    ],
)
def test_models_whose_outputs_do_not_line_up_are_refused_as_an_ensemble(other, options, message):
    with pytest.raises(UserError, match=message):
        decoded([small_model("ladder_fullynat"), small_model(other, **options)])
