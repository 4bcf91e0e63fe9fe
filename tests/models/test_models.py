"""The posteriors, the losses and the presets."""

import math
from argparse import Namespace

import pytest
import torch
import torch.nn.functional as F
from fairseq.logging import metrics
from fairseq.models import ARCH_CONFIG_REGISTRY
from fairseq.nan_detector import NanDetector
from torch.distributions import Normal, kl_divergence

from laddernmt_fairseq import UserError
from laddernmt_fairseq.config.presets import PRESETS
from laddernmt_fairseq.criterions import elbo
from laddernmt_fairseq.criterions.directions import log_directions
from laddernmt_fairseq.criterions.elbo import CtcKl, DualElbo
from laddernmt_fairseq.models.architectures import complete_options
from laddernmt_fairseq.nn import ctc
from laddernmt_fairseq.nn.gaussian import fuse, multiply
from laddernmt_fairseq.nn.layers import embed
from laddernmt_fairseq.nn.posteriors import no_noise, standard_noise
from laddernmt_fairseq.subwords.symbols import BLANK, EOS
from laddernmt_fairseq.tasks.dual_translation import DualTranslationConfig, DualTranslationTask
from tests.support.models import PARALLEL, SYSTEMS, build, dictionary, random_batch, small_model
from tests.support.toy import SMALL

LADDERS = SYSTEMS[:2]
close = torch.testing.assert_close


def infer(model, x, y, noise=no_noise):
    return model.posterior(model.read("en", x), model.read("de", y), noise)


def loss_of(model, x, y, smoothing=0.1, progress=0.0):
    task = DualTranslationTask(
        DualTranslationConfig(data=".", source_lang="en", target_lang="de"), dictionary(30), dictionary(30)
    )
    task.progress = progress
    criterion = (CtcKl if model.criterions == ("ctc_kl",) else DualElbo)(task, smoothing)
    loss, _, log = criterion(model, {"net_input": {"src_tokens": x}, "target": y})
    return loss, log


@pytest.mark.parametrize("arch", SYSTEMS)
def test_only_the_baselines_posterior_has_parameters(arch):
    assert bool(list(small_model(arch).posterior.parameters())) == (arch not in LADDERS)


@pytest.mark.parametrize(("options", "reads"), [({}, True), ({"latent_dim": 0}, False), ({"share_ratio": 0.0}, False)])
def test_one_direction_encodes_its_target_only_for_a_shared_latent(options, reads):
    model, encoded = small_model("ladder_fullynat", **options), []
    model.encoder_from("de").stack.register_forward_hook(lambda *_: encoded.append(True))
    x, y = model.read("en", random_batch([5, 3])), model.read("de", random_batch([4, 6], 1))
    [(_, alone)] = model(x, y, both_ways=False)
    assert bool(encoded) == reads
    close(alone.nll, model(x, y)[0][1].nll)


@pytest.mark.parametrize("arch", PARALLEL)
def test_posterior_depends_on_both_sentences(arch):
    model = small_model(arch)
    x, other_x, y, other_y = (random_batch([5], seed) for seed in range(4))
    for side in 0, 1:
        z = infer(model, x, y)[side].latent.z
        assert not z.allclose(infer(model, other_x, y)[side].latent.z, atol=1e-3)
        assert not z.allclose(infer(model, x, other_y)[side].latent.z, atol=1e-3)


@pytest.mark.parametrize("arch", LADDERS)
@pytest.mark.parametrize(("rho", "shared"), [(0, 0), (0.25, 4), (1, 16)])
def test_non_shared_dimensions_carry_nothing_of_the_target(arch, rho, shared):
    model, x = small_model(arch, share_ratio=rho, latent_dim=16), random_batch([5, 3])
    first, second = (infer(model, x, random_batch(lengths, 1))[0].latent.z for lengths in ([4, 4], [11, 2]))
    prior = model.posterior.draw_prior(model.read("en", x), no_noise).z
    assert (first != second).any(0).any(0).tolist() == [True] * shared + [False] * (16 - shared)
    assert first[..., shared:].equal(prior[..., shared:])


def normal(gaussian):
    return Normal(gaussian.mean, gaussian.std)


@pytest.mark.parametrize(
    ("fusion", "combine", "floor"),
    [("ladder", fuse, math.log(2) - 3 / 8), ("product", multiply, math.log(2) / 2 - 1 / 4)],
)
def test_each_direction_gets_the_ladders_kl_to_its_own_prior(fusion, combine, floor):
    model = small_model("ladder_lanmt", latent_slots=6, share_ratio=1.0, fusion=fusion)
    x, y = random_batch([5]), random_batch([7], 1)
    priors = [model.read(lang, tokens).prior(torch.tensor([6])) for lang, tokens in (("en", x), ("de", y))]
    for inference, prior in zip(infer(model, x, y), priors, strict=True):
        close(inference.kl, (kl_divergence(normal(combine(*priors)), normal(prior)) - floor).sum(-1))


def test_the_baselines_kl_is_from_its_network_to_its_prior():
    model, x, y = small_model("vnmt_nat_lanmt"), random_batch([5]), random_batch([7], 1)
    source = model.read("de", y)
    posterior = model.posterior.networks["from_de"](source, model.read("en", x))
    close(infer(model, x, y)[1].kl, kl_divergence(normal(posterior), normal(source.token_prior)).sum(-1))


@pytest.mark.parametrize("arch", SYSTEMS)
def test_noise_reaches_every_dimension_of_the_latent(arch):
    model, x, y = small_model(arch, share_ratio=0.5), random_batch([5]), random_batch([7], 1)
    for mean, drawn in zip(infer(model, x, y), infer(model, x, y, standard_noise), strict=True):
        assert (mean.latent.z != drawn.latent.z).all()


def test_one_sample_feeds_both_decoders():
    model = small_model("ladder_lanmt", share_ratio=1.0)
    from_x, from_y = infer(model, random_batch([5]), random_batch([8], 1), standard_noise)
    assert from_x.latent.z.equal(from_y.latent.z)


def test_ctc_ladder_fuses_on_the_papers_grid():
    from_x, from_y = infer(small_model("ladder_fullynat", upsample=3), random_batch([3]), random_batch([7]))
    assert int(from_x.kl_mask.sum()) == 3 * (4 + 8) // 2
    assert (int(from_x.latent.slots), int(from_y.latent.slots)) == (12, 24)


VARIANTS = [{}, {"share_ratio": 0.0}, {"share_ratio": 1.0}, {"latent_dim": 0}, {"fusion": "product", "latent_slots": 5}]
VARIANTS += [{"latent_slots": 0, "copy_source": 1, "tie_embeddings": "all", "cpu_bf16": True}]
VARIANTS += [{"prior_share": 0.5, "mix_neighbours": 1}, {"words": 400, "softmax_samples": 8, "cpu_bf16": True}]
CTC_OPTIONS = [{"glancing": 0.5}, {"layer_prediction": 1}, {"ngram_share": 1.0}]


@pytest.mark.parametrize("arch", PARALLEL)
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_every_parameter_gets_a_finite_gradient(arch, options):
    model = small_model(arch, **options).train()
    loss_of(model, random_batch([5, 3, 0]), random_batch([4, 6, 2], 1))[0].backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


@pytest.mark.parametrize("arch", [*PARALLEL, "ladder_fullynat_fast_tiny"])
def test_a_batchs_loss_and_log_are_the_sums_of_its_pairs(arch):
    model, x, y = small_model(arch), random_batch([5, 2, 7]), random_batch([3, 6, 7], 1)
    losses, logs = zip(*(loss_of(model, x[[row]], y[[row]]) for row in range(3)), strict=True)
    close(loss_of(model, x, y), (sum(losses), {name: sum(log[name] for log in logs) for name in logs[0]}))


def test_a_directions_losses_are_logged_in_bits_for_a_token_and_its_kl_in_nats_for_a_slot():
    sums = {"loss": 12 * math.log(2), "nll": 6 * math.log(2), "kl": 5, "term_mine": 9, "tokens": 3, "slots": 10}
    with metrics.aggregate(new_root=True) as logged:
        log_directions([{f"{name}/en_de": value for name, value in sums.items()}] * 2)
    assert logged.get_smoothed_values() == dict(loss_en_de=4, nll_en_de=2, kl_en_de=0.5, term_mine_en_de=3)


def test_a_loss_term_counts_by_its_weight_which_is_1_unless_given(monkeypatch):
    terms = {"source": lambda batch: batch.source.lengths.sum(), "one": lambda batch: torch.tensor(1.0)}
    monkeypatch.setattr(elbo, "LOSS_TERMS", terms)
    model, x, y = small_model("ladder_lanmt"), random_batch([5]), random_batch([7], 1)
    plain, _ = loss_of(model, x, y)
    model.cfg.loss_terms = "source=0.5,one"
    loss, log = loss_of(model, x, y)
    close(loss, plain + 0.5 * (6 + 8) + 2)
    assert (log["term_source/en_de"], log["term_source/de_en"]) == (6, 8)


@pytest.mark.parametrize("arch", SYSTEMS)
def test_loss_is_equation_2_written_with_torchs_own_losses(arch):
    model, x, y = small_model(arch, kl_weight=0.7), random_batch([5]), random_batch([7], 1)
    expected = 0
    for lang, source, target, inference in zip(["en", "de"], [x, y], [y, x], infer(model, x, y), strict=True):
        head, sentences, length = model.head_from(lang), model.read(lang, source), target.size(1)
        if model.cfg.head == "ctc":
            log_probs = F.linear(head.states(sentences, inference.latent)[0][0], head.output.table.weight).log_softmax(
                -1
            )
            nll = F.ctc_loss(log_probs, target[0, :-1], (len(log_probs),), (length - 1,), BLANK, reduction="sum")
            expected += 0.9 * nll + length * (0.7 * inference.kl.mean() - 0.1 * log_probs.mean())
        else:
            logits = F.linear(
                head.states(sentences, inference.latent, torch.tensor([length]))[0], head.output.table.weight
            )
            expected += (
                F.cross_entropy(logits, target[0], label_smoothing=0.1, reduction="sum") + 0.7 * inference.kl.sum()
            )
            expected -= head.offset_logits(sentences, inference.latent).log_softmax(-1)[0, 50 + length - source.size(1)]
    close(loss_of(model, x, y)[0], expected)


def test_kl_budget_follows_its_schedule():
    # The budget is far below this random model's KL at every slot, so all of it is used.
    options = dict(kl_budget=0.01, kl_budget_hold=0.5, kl_budget_end=0.9, kl_weight=100.0)
    model = build("vnmt_nat_lanmt", dict.fromkeys(["en", "de"], dictionary(30)), **SMALL, **options)

    def loss_at(progress):
        torch.manual_seed(0)
        return float(loss_of(model, random_batch([5]), random_batch([4], 1), progress=progress)[0].detach())

    assert loss_at(0.0) == loss_at(0.5) and loss_at(0.9) == loss_at(1.0)
    assert loss_at(0.7) - loss_at(0.5) == pytest.approx((6 + 5) * 100 * 0.005, rel=1e-2)
    model.cfg.kl_budget = 1e6
    free = loss_at(0.0)
    model.cfg.kl_weight = 0.0
    assert free == loss_at(1.0)


@pytest.mark.parametrize("arch", PARALLEL)
def test_prior_share_is_the_share_of_training_sentences_that_never_see_the_target(arch):
    model, seen = small_model(arch, prior_share=0.25, dropout=0.0), []
    x, y = random_batch([3] * 200), random_batch([3] * 200, 1)
    model.head_from("en").from_slots.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    prior = model.posterior.draw_prior(model.read("en", x), no_noise).z
    for training, share in (True, 0.25), (False, 0):
        loss_of(model.train(training), x, y)
        assert float((seen.pop() == prior).flatten(1).all(1).float().mean()) == pytest.approx(share, abs=0.08)


@pytest.mark.parametrize("options", CTC_OPTIONS, ids=str)
@pytest.mark.parametrize("half", [False, True])
def test_ctc_option_trains_every_parameter_and_changes_the_loss(options, half):
    x, y, losses = random_batch([5, 3, 0, 0]), random_batch([4, 6, 0, 7], 1), []
    for given in {}, options:
        model = small_model("ladder_fullynat", decoder_layers=2, dropout=0.0, latent_dim=0, **given).train()
        losses.append(loss_of(model.half() if half else model, x, y)[0])
    (losses[1] / 1024).backward()
    assert losses[0] != losses[1] and all(p.grad.isfinite().all() for p in model.parameters() if p.numel())


@pytest.mark.parametrize("options", CTC_OPTIONS, ids=str)
def test_ctc_option_is_refused_for_a_length_head(options):
    with pytest.raises(UserError, match="does not work with the head length"):
        small_model("ladder_lanmt", **options)


def test_glancing_shows_slots_of_a_path_to_the_target_in_training_only():
    model, x, y = small_model("ladder_fullynat", glancing=0.5), random_batch([9] * 40), random_batch([6] * 40, 1)
    head, source = model.head_from("en"), model.read("en", x)
    latent, targets = model.posterior.draw_prior(source, no_noise), y[:, :-1]
    inputs, lengths = head.inputs(source, latent)
    log_probs = head.output.log_probs(head.states(source, latent)[0])
    path = ctc.align(log_probs.gather(2, ctc.with_blank(targets)[:, None].expand(-1, 30, -1)), lengths, targets)
    glanced = head.glance(source, inputs, lengths, targets)
    shown = (glanced != inputs).any(-1)
    assert glanced[shown].equal(embed(head.output.table, path)[shown])
    assert int(shown.sum()) == pytest.approx(int((log_probs.argmax(-1) != path).sum()) / 2, rel=0.1)
    assert loss_of(model, x, y)[0] == loss_of(small_model("ladder_fullynat"), x, y)[0]


def test_layer_prediction_shows_each_layers_words_to_the_next():
    model, passed = small_model("ladder_fullynat", layer_prediction=1, decoder_layers=2), []
    head, source = model.head_from("en"), model.read("en", random_batch([5]))
    head.stack.layers[0].register_forward_hook(lambda _, __, output: passed.append(output))
    head.stack.layers[1].register_forward_pre_hook(lambda _, args: passed.append(args[0]))
    head.states(source, model.posterior.draw_prior(source, no_noise))
    words = head.output.log_probs(head.stack.norm(passed[0])).argmax(-1)
    close(passed[1] - passed[0], embed(head.output.table, words))


def test_layer_prediction_trains_every_layer_on_the_target():
    model, outputs = small_model("ladder_fullynat", layer_prediction=1, decoder_layers=2), []
    head, source, y = model.head_from("en"), model.read("en", random_batch([5])), random_batch([4], 1)
    head.stack.norm.register_forward_hook(lambda _, __, states: outputs.append(states[0]))
    found = head.reconstruct(source, model.posterior.draw_prior(source, no_noise), model.read("de", y))
    first, last = (F.linear(states, head.output.table.weight).log_softmax(-1) for states in outputs)
    nll = sum(F.ctc_loss(each, y[0, :-1], (18,), (4,), BLANK, reduction="sum") for each in (first, last))
    close((found.nll, found.uniform_nll), (nll / 2, -5 * (first + last).mean() / 2))


def test_the_bigram_loss_counts_what_the_f1_lacks_for_each_token():
    model = small_model("ladder_fullynat", ngram_share=1.0)
    head, source, y = model.head_from("en"), model.read("en", random_batch([5])), random_batch([4], 1)
    latent = model.posterior.draw_prior(source, no_noise)
    states, lengths = head.states(source, latent)
    log_probs = head.output.log_probs(states)[..., ctc.with_blank(y[:, :-1])[0]]
    (f1,) = ctc.bigram_f1(log_probs, lengths, y[:, :-1])
    close(head.training_loss(source, latent, model.read("de", y), 1.0).nll, 5 * (1 - f1))


def test_only_the_last_share_of_training_matches_bigrams():
    def loss_at(progress, share, training=True):
        model = small_model("ladder_fullynat", ngram_share=share, latent_dim=0).train(training)
        return loss_of(model, random_batch([5]), random_batch([4], 1), progress=progress)[0]

    assert loss_at(0.7, 0.25) == loss_at(1.0, 0.0) and loss_at(0.8, 0.25, False) == loss_at(0.8, 0.0, False)
    assert 0 < loss_at(0.8, 0.25) <= 6 + 5 < loss_at(0.7, 0.25)


def test_an_old_checkpoint_gets_nothing_from_todays_preset(tmp_path):
    new = {"mix_neighbours": 1, "prior_share": PRESETS["ladder_fullynat_tiny"].options["prior_share"]}

    def filled(**given):
        args = Namespace(**{"arch": "ladder_fullynat_tiny"} | given)
        ARCH_CONFIG_REGISTRY["ladder_fullynat_tiny"](args)
        return {name: getattr(args, name) for name in [*new, "kl_weight", "cpu_bf16"]}

    old = Namespace(arch="ladder_fullynat_tiny", kl_weight=7.0, cpu_bf16=True, embed_dim=8, tie_embeddings="all")
    kept = {"mix_neighbours": 0, "prior_share": 0, "kl_weight": 7.0, "cpu_bf16": False}
    complete_options(opened := Namespace(**vars(old)), None, from_checkpoint=True)
    assert {name: getattr(opened, name) for name in kept} == kept | {"cpu_bf16": True}

    start = dict(save_dir=str(tmp_path), restore_file="checkpoint_last.pt", finetune_from_model=None)
    assert filled(**start).items() >= new.items()
    torch.save({"model": {}, "cfg": {"model": vars(old) | {"_name": old.arch}}}, path := tmp_path / "old.pt")
    assert filled(**start | {"restore_file": str(path)}) == kept
    assert filled(**start | {"finetune_from_model": str(path)}) == filled(**start) | {"mix_neighbours": 0}
    path.rename(tmp_path / "checkpoint_last.pt")
    assert filled(**start) == kept and filled(**start, kl_weight=2.0) == kept | {"kl_weight": 2.0}


def test_the_papers_presets_have_nothing_that_the_paper_lacks():
    ours = {"mix_neighbours", "prior_share", "glancing", "layer_prediction", "ngram_share", "softmax_samples"}
    full_size = [name for name in PRESETS if not name.endswith(("_tiny", "_small"))]
    assert [name for name in full_size if ours & PRESETS[name].options.keys()] == [
        "ladder_dag",
        "ladder_fullynat_fast",
        "fullynat_student",
    ]


def test_pairs_too_long_for_ctc_are_counted_and_harmless():
    model = small_model("ladder_fullynat", upsample=2).train()
    x, y = torch.tensor([[4, EOS], [5, EOS]]), torch.tensor([[6, 6, 6, EOS], [6, 7, 6, EOS]])
    loss, log = loss_of(model, x, y)
    assert loss.isfinite() and (log["too_long/en_de"], log["too_long/de_en"]) == (1, 0)
    (_, alone), _ = model(model.read("en", x[:1]), model.read("de", y[:1]))
    assert alone.nll == alone.uniform_nll == 0


@pytest.mark.parametrize("arch", PARALLEL)
def test_loss_is_finite_in_half_precision(arch):
    model = small_model(arch).half().train()
    loss, _ = loss_of(model, random_batch([5, 2]), random_batch([4, 6], 1))
    (loss / 1024).backward()
    assert loss.isfinite() and all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("arch", PARALLEL)
def test_fairseqs_nan_detector_finds_the_module(arch, caplog):
    model = small_model(arch).train()
    with torch.no_grad():
        model.head_from("de").project.bias.fill_(math.nan)
    with NanDetector(model):
        loss_of(model, random_batch([5]), random_batch([4], 1))[0].backward()
    assert "NaN detected in output of heads.from_de.project" in caplog.text


def test_the_whole_loss_is_computed_inside_forward():
    """torch's DistributedDataParallel synchronises only what a call to the model computed."""
    model, calls = small_model("vnmt_nat_fullynat"), []
    for module in model.modules():
        module.register_forward_pre_hook(lambda called, _: calls.append(called))
    model.register_forward_hook(lambda *_: calls.append("end"))
    loss_of(model, random_batch([5]), random_batch([4], 1))
    assert calls[0] is model and calls[-1] == "end"


# Millions of parameters in the paper's Tables 1 and 2, and the size of the vocabulary.
PAPER = {
    "dual_transformer_wmt_en_de": (154, 32_000),
    "dual_transformer_wmt_en_fi": (109, 10_000),
    "dual_transformer_wmt_en_tr": (64, 10_000),
    "vnmt_nat_lanmt_wmt_en_de": (232, 32_000),
    "ladder_lanmt_wmt_en_de": (155, 32_000),
    "ladder_lanmt_wmt_en_de_plus_layers": (229, 32_000),
    "vnmt_nat_lanmt_wmt_en_fi": (164, 10_000),
    "ladder_lanmt_wmt_en_fi": (109, 10_000),
    "ladder_lanmt_wmt_en_fi_plus_layers": (154, 10_000),
    "vnmt_nat_lanmt_wmt_en_tr": (98, 10_000),
    "ladder_lanmt_wmt_en_tr": (66, 10_000),
    "ladder_lanmt_wmt_en_tr_plus_layers": (95, 10_000),
    "vnmt_nat_fullynat_wmt_en_de": (166, 32_000),
    "ladder_fullynat_wmt_en_de": (121, 32_000),
}


@pytest.mark.parametrize("arch", [name for name in PRESETS if "wmt" in name and "capsule" not in name])
@pytest.mark.slow
def test_preset_has_the_papers_size(arch):
    millions, vocabulary = PAPER[arch]
    with torch.device("meta"):
        model = build(arch, dict.fromkeys(["en", "xx"], dictionary(vocabulary)))
    assert sum(p.numel() for p in model.parameters()) / 1e6 == pytest.approx(millions, abs=2)


OUT_OF_RANGE = dict(share_ratio=1.5, latent_dim=-1, upsample=0, latent_slots=-2, fusion="sum", dropout=1.0)
OUT_OF_RANGE |= dict(kl_weight=float("nan"), kl_budget=-1.0, kl_budget_end=0.01, kl_budget_hold=2.0)
OUT_OF_RANGE |= dict(embed_dim=33, tie_embeddings="some")
OUT_OF_RANGE |= dict(prior_share=1.1, glancing=-0.1, ngram_share=2.0, layer_prediction=2, mix_neighbours=3)


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_option_out_of_range_is_refused_by_its_flag(name):
    with pytest.raises(UserError, match=f"--{name.replace('_', '-')} "):
        small_model("ladder_fullynat", **{name: OUT_OF_RANGE[name]})


def test_wrong_task_is_refused():
    model = small_model("ladder_lanmt")
    with pytest.raises(UserError, match="--task dual_translation"):
        type(model).build_model(model.cfg, Namespace())
