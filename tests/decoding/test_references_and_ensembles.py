"""Scoring references with --score-reference, and decoding with ensembles."""

import math
from itertools import groupby, product

import pytest
import torch

from laddernmt_fairseq import UserError
from laddernmt_fairseq.decoding.generator import ReferenceScorer, RefinementGenerator
from laddernmt_fairseq.decoding.options import DecodingOptions
from laddernmt_fairseq.nn.posteriors import no_noise
from laddernmt_fairseq.subwords.symbols import BLANK, EOS, FIRST_WORD, PAD
from tests.support.commands import best, plugin
from tests.support.files import lines_of
from tests.support.models import SYSTEMS, random_batch, small_model
from tests.support.paths import STORED

TEXT = {lang: lines_of(STORED / f"text.{lang}") for lang in ("en", "de")}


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
