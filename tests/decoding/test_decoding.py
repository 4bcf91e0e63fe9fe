"""The generator, on random weights: their output is touchy, so any leak shows."""

import random
import sys
from collections import Counter
from itertools import groupby, pairwise, product
from math import exp

import pytest
import torch
from fairseq import options as fairseq_options
from fairseq import tasks

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.decoding.generator import ReferenceScorer, RefinementGenerator, warn_of_nothing_to_draw
from laddernmt_fairseq.decoding.lattices import prefix_search
from laddernmt_fairseq.decoding.options import DecodingOptions
from laddernmt_fairseq.nn.gaussian import Gaussian
from laddernmt_fairseq.nn.posteriors import no_noise
from laddernmt_fairseq.subwords.symbols import BLANK, EOS, FIRST_WORD, PAD
from laddernmt_fairseq.tasks.validation import candidate_outputs
from tests.support.files import lines_of, write_lines
from tests.support.models import SYSTEMS, build, dictionary, random_batch, small_model
from tests.support.paths import STORED
from tests.support.toy import NUMBERS, SMALL

SOURCES = random_batch([7, 1, 12, 4, 4, 0, 9])
WAYS = [{}, {"refinements": 2}, {"candidates": 3}, {"sample": True, "refinements": 1}]


def generate(model, tokens=SOURCES, target=None, **options):
    generator = RefinementGenerator("en", DecodingOptions(**options), retain_history=True)
    return generator.generate([model], {"net_input": {"src_tokens": tokens}, "target": target})


def texts(found):
    return [[hypothesis["tokens"].tolist() for hypothesis in hypotheses] for hypotheses in found]


@pytest.mark.parametrize("arch", SYSTEMS)
@pytest.mark.parametrize("options", WAYS, ids=str)
def test_batched_equals_single(arch, options):
    model = small_model(arch)
    batched = texts(generate(model, **options))
    assert batched == [texts(generate(model, row[row != PAD][None], **options))[0] for row in SOURCES]
    assert len(set(map(str, batched))) > 3


@pytest.mark.parametrize("arch", SYSTEMS)
def test_output_depends_neither_on_the_reference_nor_on_the_padding_side(arch):
    model = small_model(arch)
    expected = texts(generate(model, refinements=1))
    for length in 2, 20:
        assert texts(generate(model, target=random_batch([length] * 7, length), refinements=1)) == expected
    left_padded = torch.stack([row.roll(int((row == PAD).sum())) for row in SOURCES])
    assert texts(generate(model, left_padded, refinements=1)) == expected


@pytest.mark.parametrize("arch", SYSTEMS)
def test_with_no_flag_only_the_length_head_refines(arch):
    steps = {hypotheses[0]["steps"] for hypotheses in generate(small_model(arch), stop_early=False)}
    assert steps == {3 if "lanmt" in arch else 0}


def test_a_sentence_stops_when_it_no_longer_changes():
    found = [hypotheses[0] for hypotheses in generate(small_model("ladder_lanmt", share_ratio=1.0), refinements=6)]
    assert len({hypothesis["steps"] for hypothesis in found}) > 1
    for hypothesis in found:
        drafts = [step["tokens"].tolist() for step in hypothesis["history"]]
        changed = [a != b for a, b in zip(drafts, drafts[1:], strict=False)]
        assert len(changed) == hypothesis["steps"] and drafts[-1] == hypothesis["tokens"].tolist()
        assert all(changed[:-1]) and (not changed[-1] or hypothesis["steps"] == 6)


@pytest.mark.parametrize("arch", SYSTEMS)
def test_latent_search_is_seeded_and_sorted(arch):
    model = small_model(arch)
    found = generate(model, candidates=4, noise=1.0, refinements=0)
    assert texts(found) == texts(generate(model, candidates=4, noise=1.0, refinements=0))
    assert texts(found) != texts(generate(model, candidates=4, noise=1.0, refinements=0, seed=2))
    for hypotheses in found:
        scores = [float(hypothesis["score"]) for hypothesis in hypotheses]
        assert len(scores) == 4 and scores == sorted(scores, reverse=True) and scores[0] > scores[-1]


@pytest.mark.parametrize("options", [{"candidates": 3}, {"sample": True}], ids=str)
def test_drawing_from_no_latent_changes_nothing_and_is_warned_of_once(options, caplog):
    warn_of_nothing_to_draw.cache_clear()
    model = small_model("ladder_fullynat_tiny", latent_dim=0)
    generate(small_model("ladder_fullynat_tiny"), **options)
    plain = texts(generate(model))
    assert "no latent" not in caplog.text
    for _ in range(2):
        assert [found[:1] for found in texts(generate(model, **options))] == plain
    assert caplog.text.count("no latent") == 1


@torch.no_grad()
@pytest.mark.parametrize("arch", SYSTEMS)
def test_each_pass_decodes_from_the_posterior_of_the_draft_before_it(arch):
    model = small_model(arch, share_ratio=1.0)
    head = model.head_from("en")
    for tokens, (found,) in zip(SOURCES[:3], generate(model, SOURCES[:3], refinements=2), strict=True):
        source = model.read("en", tokens[None])
        for before, after in pairwise(step["tokens"] for step in found["history"]):
            latent = model.posterior.infer(source, model.read("de", before[None]), no_noise).latent
            assert after[:-1].equal(head.predict(source, latent, float(head.setting)).tokens[0])


@pytest.mark.parametrize(("arch", "search_noise"), [("ladder_fullynat", 0.1), ("ladder_lanmt", 0.5)])
def test_sampling_draws_at_each_pass_and_a_search_only_at_the_first(monkeypatch, arch, search_noise):
    model, drawn = small_model(arch, share_ratio=0.0), []
    monkeypatch.setattr(Gaussian, "sample", lambda self, noise: drawn.append(noise) or self.mean)

    def spreads(**options):
        """Of the noise in the source's latent, at the first pass and at the second."""
        drawn.clear()
        generate(model, random_batch([9]), refinements=1, **options)
        return [float(noise.std()) for noise in drawn if noise.numel()][:2]

    assert spreads(candidates=2) == pytest.approx([search_noise, 0], rel=0.2)
    assert spreads(sample=True, noise=3.0) == pytest.approx([3, 3], rel=0.2)
    assert spreads(sample=True) == pytest.approx([1, 1], rel=0.2)


def test_each_pass_has_noise_of_its_own(monkeypatch):
    drawn = []
    monkeypatch.setattr(Gaussian, "sample", lambda self, noise: drawn.append(noise) or self.mean)
    generate(small_model("vnmt_nat_lanmt"), random_batch([9]), sample=True, refinements=2, stop_early=False)
    assert len({float(noise.sum()) for noise in drawn}) == 3


@torch.no_grad()
def test_the_best_paths_score_is_the_mean_log_probability_of_its_slots():
    model, tokens = small_model("ladder_fullynat"), random_batch([9])
    head, source = model.head_from("en"), model.read("en", tokens)
    log_probs = head.output.log_probs(head.states(source, model.posterior.draw_prior(source, no_noise))[0])[0]
    best_word = log_probs[:, FIRST_WORD:].amax(-1)
    for penalty, chosen in (-100, log_probs[:, BLANK]), (100, best_word):
        torch.testing.assert_close(generate(model, tokens, blank_penalty=penalty)[0][0]["score"], chosen.mean())


@torch.no_grad()
@pytest.mark.parametrize("arch", SYSTEMS[:2])
def test_validation_decodes_with_each_setting_that_it_tries(arch):
    model = small_model(arch)
    head = model.head_from("en")
    head.setting_values = (-3.0, 3.0) if arch == "ladder_fullynat" else (0.5, 2.0)
    tried = candidate_outputs(model, "en", SOURCES, tune=True, beam=1)
    found = [[[*tokens[tokens >= FIRST_WORD].tolist(), EOS] for tokens in outputs] for outputs in tried]
    expected = [texts(generate(model, **{head.setting_name: value})) for value in head.setting_values]
    assert found == [[best for (best,) in each] for each in expected] and found[0] != found[1]


@torch.no_grad()
def test_an_ensemble_of_length_heads_averages_the_lengths_the_words_and_the_stored_scales():
    models, tokens = [small_model("ladder_lanmt"), small_model("vnmt_nat_lanmt")], random_batch([5])
    views = []
    # Each model's likeliest offset is its own, but together they prefer 4: the length is 10 before it is scaled.
    for model, own_offset, scale in zip(models, (1, 8), (1.0, 1.4), strict=True):
        head, source = model.head_from("en"), model.read("en", tokens)
        head.offset.weight.zero_()
        head.offset.bias.zero_()[[50 + own_offset, 50 + 4]] = torch.tensor([20.2, 20.0])
        head.setting.fill_(scale)
        views.append((head, source, model.posterior.draw_prior(source, no_noise)))
    mean = sum(head.output.log_probs(head.states(*view, torch.tensor([12]))).exp()[0] for head, *view in views) / 2
    generator = RefinementGenerator("en", DecodingOptions(refinements=0))
    ((found,),) = generator.generate(models, {"net_input": {"src_tokens": tokens}})
    words = [word for word, _ in groupby(mean.argmax(-1).tolist()) if word >= FIRST_WORD]
    assert found["tokens"].tolist() == [*words, EOS]
    torch.testing.assert_close(found["score"], mean.amax(-1).log().mean())


@pytest.mark.parametrize("decoder", [RefinementGenerator("en", DecodingOptions()), ReferenceScorer("en")])
def test_a_model_that_was_left_in_training_decodes_without_dropout(decoder):
    model, sample = small_model("ladder_lanmt", dropout=0.5), {"net_input": {"src_tokens": SOURCES}, "target": SOURCES}
    first, second = (decoder.generate([model.train(training)], sample)[0][0]["score"] for training in (False, True))
    assert first == second


@pytest.mark.parametrize("beam", [None, 3])
def test_blank_penalty_is_the_stored_one_unless_given(beam):
    model = small_model("ladder_fullynat")
    model.head_from("en").blank_penalty.fill_(-100)
    assert texts(generate(model, ctc_beam=beam)) == [[[EOS]]] * len(SOURCES)
    assert all(len(hypotheses[0]) > 1 for hypotheses in texts(generate(model, blank_penalty=100, ctc_beam=beam)))


def test_length_scale_is_the_stored_one_unless_given():
    model, lengths = small_model("ladder_lanmt"), []
    head = model.head_from("en")
    head.stack.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[1].sum(1)))
    head.length_scale.fill_(2.0)
    generate(model, refinements=0)
    generate(model, refinements=0, length_scale=1.0)
    assert lengths[0].equal(2 * lengths[1])


@pytest.mark.parametrize("arch", SYSTEMS[:2])
def test_no_control_symbol_or_filler_is_written(arch):
    words = dictionary(30)
    words.pad_to_multiple_(512)
    model = build(arch, {"en": words, "de": words}, **SMALL)
    written = {token for hypotheses in texts(generate(model)) for token in hypotheses[0][:-1]}
    assert written and written <= set(range(FIRST_WORD, 30))


def weigh_every_output(log_probs, blank_penalty):
    weights, slots = Counter(), log_probs.tolist()
    for path in product([BLANK, *range(FIRST_WORD, log_probs.size(1))], repeat=len(slots)):
        score = sum(slot[symbol] for slot, symbol in zip(slots, path, strict=True)) - blank_penalty * path.count(BLANK)
        weights[tuple(symbol for symbol, _ in groupby(path) if symbol != BLANK)] += exp(score)
    return weights


@pytest.mark.parametrize("blank_penalty", [-1.0, 0.0, 1.5])
def test_a_wide_prefix_search_comes_close_to_enumeration(blank_penalty):
    log_probs = torch.randn(12, 6, FIRST_WORD + 3).log_softmax(-1)
    lengths = torch.tensor([1, 2, 3, 4, 5, 6, 6, 6, 5, 5, 5, 5])
    found = prefix_search(log_probs, lengths, blank_penalty, width=2000)
    narrow = prefix_search(log_probs, lengths, blank_penalty, width=1)
    for row, length in enumerate(lengths.tolist()):
        weights = weigh_every_output(log_probs[row, :length], blank_penalty)
        output = tuple(token for token in found.tokens[row].tolist() if token != PAD)
        # It prunes unlikely prefixes. Without that it is exact, as test_lm_search.py shows.
        assert 0.9 * max(weights.values()) < exp(found.scores[row] * length) <= weights[output] * (1 + 1e-4)
        # A narrow beam sees only some of its output's paths.
        guess = tuple(token for token in narrow.tokens[row].tolist() if token != PAD)
        assert exp(narrow.scores[row] * length) <= weights[guess] * (1 + 1e-4)
    assert found.scores.sum() > narrow.scores.sum()


def test_prefix_search_adds_up_paths_even_on_long_rows():
    # The best path is all blank, but 64% of the weight of each pair of slots is on its word.
    probs = torch.zeros(1, 2, FIRST_WORD + 1)
    probs[..., BLANK], probs[..., FIRST_WORD] = 0.6, 0.4
    assert prefix_search(probs.log(), torch.tensor([2]), 0.0, width=2).tokens.tolist() == [[FIRST_WORD]]
    found = prefix_search(probs.log().repeat(1, 300, 1) - 50, torch.tensor([600]), 0.0, width=4)
    assert found.tokens.size(1) > 100 and -51 < float(found.scores) < -50


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_the_ctc_beam_works_with_the_other_options_and_in_any_batch(options):
    model = small_model("ladder_fullynat")
    batched = texts(generate(model, ctc_beam=4, **options))
    assert batched == [texts(generate(model, row[row != PAD][None], ctc_beam=4, **options))[0] for row in SOURCES]
    assert batched != texts(generate(model, **options))


def test_the_ctc_beam_needs_a_ctc_head_and_a_width():
    with pytest.raises(UserError, match="--ctc-beam does not apply"):
        generate(small_model("ladder_lanmt"), ctc_beam=4)
    with pytest.raises(UserError, match="--ctc-beam must be at least 1"):
        DecodingOptions(ctc_beam=0)


def test_without_the_compiled_module_a_run_refuses_only_to_search(monkeypatch):
    monkeypatch.setitem(sys.modules, "laddernmt_fairseq.native._engine", None)
    translator = Translator.load(STORED / "run")
    assert translator.translate(["one two three"], "en") == ["zwei eins drei ja"]
    with pytest.raises(UserError, match="`ctc_beam` searches in C.., but .* not built .* install a compiler"):
        translator.translate([], "en", ctc_beam=2)


def test_translate_takes_the_ctc_beam_only_for_a_ctc_run(tmp_path, refused):
    flags = ["-s=en", f"--output={tmp_path / 'out'}", "--ctc-beam=4"]
    main(["translate", str(STORED / "run"), *flags, f"--input={STORED / 'text.en'}"])
    assert lines_of(tmp_path / "out") == lines_of(STORED / "text.de")
    # It has never seen so long a sentence. Where it is unsure, the search and the best path differ.
    rng = random.Random(0)
    unsure = write_lines(tmp_path / "in", [" ".join(rng.choices(list(NUMBERS), k=20)) for _ in range(10)])
    main(["translate", str(STORED / "run"), *flags, f"--input={unsure}"])
    assert lines_of(tmp_path / "out") != Translator.load(STORED / "run").translate(lines_of(unsure), "en")
    assert "is an export" in refused("translate", STORED / "model", *flags)
    assert "is autoregressive" in refused("translate", STORED / "capsule_average.pt", *flags)


def test_the_stock_tools_search_only_for_the_ctc_beam_flag():
    def found(*flags):
        parser = fairseq_options.get_generation_parser()
        words = [str(STORED / "data"), "--task=dual_translation", "-s=en", "-t=de", *flags]
        args = fairseq_options.parse_args_and_arch(parser, words)
        generator = tasks.setup_task(args).build_generator([model], args)
        return texts(generator.generate([model], {"net_input": {"src_tokens": SOURCES}}))

    model = small_model("ladder_fullynat")
    assert found("--beam=4") == texts(generate(model)) != found("--ctc-beam=4") == texts(generate(model, ctc_beam=4))
