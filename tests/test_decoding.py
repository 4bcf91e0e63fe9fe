"""The generator, on random weights: their output is touchy, so any leak shows."""

import pytest
import torch
from helpers import SMALL, SYSTEMS, build, dictionary, random_batch, small_model

from laddernmt_fairseq.decoding.generator import RefinementGenerator
from laddernmt_fairseq.decoding.options import DecodingOptions
from laddernmt_fairseq.text.symbols import EOS, FIRST_WORD, PAD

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


def test_blank_penalty_is_the_stored_one_unless_given():
    model = small_model("ladder_fullynat")
    model.head_from("en").blank_penalty.fill_(-100)
    assert texts(generate(model)) == [[[EOS]]] * len(SOURCES)
    assert all(len(hypotheses[0]) > 1 for hypotheses in texts(generate(model, blank_penalty=100)))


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
