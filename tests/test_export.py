"""The ONNX graph against the torch model that it mirrors."""

import onnxruntime
import pytest
import torch
from helpers import random_batch, small_model

from laddernmt_fairseq.nn import ctc
from laddernmt_fairseq.nn.posteriors import no_noise
from laddernmt_fairseq.runtime.export import build_graph
from laddernmt_fairseq.runtime.graph import Graph
from laddernmt_fairseq.runtime.onnx_engine import INPUT, session_settings
from laddernmt_fairseq.text.symbols import BLANK, FIRST_WORD

TOKENS = random_batch([9] * 40)


def exported_paths(model, *batches):
    session = onnxruntime.InferenceSession(build_graph(model, "de").SerializeToString(), session_settings(1))
    return torch.cat([torch.tensor(session.run(None, {INPUT: batch.numpy()})[0]) for batch in batches])


def torch_paths(model):
    source, head = model.read("de", TOKENS), model.head_from("de")
    log_probs = head.output.log_probs(head.states(source, model.posterior.draw_prior(source, no_noise))[0])
    best, words = log_probs[..., FIRST_WORD:].max(-1)
    return ctc.best_path(log_probs[..., BLANK], best, words + FIRST_WORD, head.blank_penalty)[0]


def touchy_model(**options):
    model = small_model("ladder_fullynat", encoder_layers=2, **options)
    model.head_from("de").blank_penalty.fill_(-1.0)
    model.head_from("de").from_slots.raw_spread.data.fill_(0.6)
    return model


@pytest.mark.parametrize(
    "options", [{}, {"latent_dim": 0}, {"latent_slots": 7, "upsample": 2, "attention_heads": 3}], ids=str
)
def test_without_rounding_the_graph_is_the_model(monkeypatch, options):
    def exact_linear(g, x, weight, bias=None):
        return g.op("Add", g.op("MatMul", x, weight.T), 0.0 if bias is None else bias)

    monkeypatch.setattr(Graph, "linear", exact_linear)
    model = touchy_model(**options)
    table = model.encoder_from("de").table.weight.data
    step = table.abs().amax(1, keepdim=True) / 127
    table.copy_((table / step).round() * step)
    expected = torch_paths(model)
    assert exported_paths(model, TOKENS).equal(expected) and BLANK in expected and len(expected.unique()) > 5


def test_int8_stays_close_to_the_model():
    model = touchy_model()
    assert (exported_paths(model, TOKENS) == torch_paths(model)).float().mean() > 0.9


def test_a_sentence_does_not_depend_on_its_batch():
    model = touchy_model()
    assert exported_paths(model, TOKENS).equal(exported_paths(model, *TOKENS.split(1)))
