"""The graphs that give the latent's mean: the encoder with its prior, and the posterior."""

import onnx

from ...inference.onnx_engine import DRAFT, DRAFT_PRIOR, LATENT, PRIOR, STATES, TOKENS
from ...models.nat import NatModel
from ...nn.encoder import Encoder
from ...nn.gaussian import MIN_STD
from ...nn.posteriors import RESAMPLING_SPREAD, AuxiliaryPosterior, LadderPosterior, PosteriorNetwork
from ..calibration import Ranges
from .builder import Graph, Value
from .layers import embed, float_linear, stack, transform_length


def encoder_graph(model: NatModel, lang: str, ranges: Ranges) -> onnx.ModelProto:
    g, encoder = Graph(ranges), model.encoder_from(lang)
    states = stack(g, encoder.stack, embed(g, encoder.table, g.tokens(TOKENS)))
    if not (dim := model.cfg.latent_dim):
        return g.to_model({STATES: states})
    projection = float_linear(g, encoder.prior, states)
    mean = dims(g, projection, 0, dim)
    if isinstance(model.posterior, LadderPosterior):
        mean = to_slots(g, encoder, mean, slots(g, model.posterior, mean))
    return g.to_model({STATES: states, PRIOR: projection, LATENT: mean})


def posterior_graph(model: NatModel, lang: str, ranges: Ranges) -> onnx.ModelProto:
    g = Graph(ranges)
    if isinstance(model.posterior, AuxiliaryPosterior):
        return g.to_model({LATENT: auxiliary_mean(g, model, lang, model.posterior)})
    assert isinstance(model.posterior, LadderPosterior)
    return g.to_model({LATENT: ladder_mean(g, model, lang, model.posterior)})


def auxiliary_mean(g: Graph, model: NatModel, lang: str, posterior: AuxiliaryPosterior) -> Value:
    network = posterior.networks[f"from_{lang}"]
    assert isinstance(network, PosteriorNetwork)
    memory = stack(g, network.target_stack, embed(g, network.table, g.tokens(DRAFT)))
    states = stack(g, network.source_stack, embed(g, model.encoder_from(lang).table, g.tokens(TOKENS)), memory)
    return dims(g, float_linear(g, network.project, states), 0, model.cfg.latent_dim)


def ladder_mean(g: Graph, model: NatModel, lang: str, posterior: LadderPosterior) -> Value:
    dim, source, draft = model.cfg.latent_dim, g.vectors(PRIOR), g.vectors(DRAFT_PRIOR)
    own_slots = slots(g, posterior, source)
    joint_slots = g.op("Div", g.op("Add", own_slots, slots(g, posterior, draft)), 2)
    mean_x, std_x = prior(g, model.encoder_from(lang), source, dim, joint_slots)
    mean_y, std_y = prior(g, model.encoder_from(model.other(lang)), draft, dim, joint_slots)
    if model.cfg.fusion == "product":
        std_x, std_y = g.op("Mul", std_x, std_x), g.op("Mul", std_y, std_y)
    share_of_x = g.op("Div", std_y, g.op("Add", std_x, std_y))
    fused = g.op("Add", mean_y, g.op("Mul", share_of_x, g.op("Sub", mean_x, mean_y)))
    if not posterior.fixed_slots:
        fused = transform_length(g, fused, own_slots, RESAMPLING_SPREAD)
    own_mean = to_slots(g, model.encoder_from(lang), dims(g, source, 0, dim), own_slots)
    return g.op("Where", [number < posterior.shared.stop for number in range(dim)], fused, own_mean)


def prior(g: Graph, encoder: Encoder, projection: Value, dim: int, count: Value) -> tuple[Value, Value]:
    std = g.op("Add", g.op("Softplus", dims(g, projection, dim, 2 * dim)), MIN_STD)
    return to_slots(g, encoder, dims(g, projection, 0, dim), count), to_slots(g, encoder, std, count)


def to_slots(g: Graph, encoder: Encoder, x: Value, count: Value) -> Value:
    assert encoder.to_slots is not None
    return transform_length(g, x, count, encoder.to_slots.spread)


def slots(g: Graph, posterior: LadderPosterior, sentence: Value) -> Value:
    if posterior.fixed_slots:
        return g.constant(posterior.fixed_slots)
    return g.op("Mul", g.size(sentence, 1), posterior.upsample)


def dims(g: Graph, x: Value, start: int, stop: int) -> Value:
    return g.op("Slice", x, [start], [stop], [-1])
