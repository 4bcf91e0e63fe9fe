"""The one-pass CTC model as an int8 ONNX graph for each direction.

Each function mirrors its namesake in `nn`. A batch holds sentences of one length, so there are no masks.
"""

import math
from pathlib import Path

import onnx
import torch
from onnx import TensorProto
from torch import nn

from .. import atomic, folders
from ..errors import require
from ..models.nat import NatModel
from ..nn.fast import Linear
from ..nn.heads import CtcHead
from ..nn.layers import Attention, FeedForward, Layer, Stack, position_frequencies
from ..nn.length import LengthTransform
from ..nn.posteriors import LadderPosterior
from ..text.symbols import BLANK, FIRST_WORD
from .checkpoint import open_run
from .graph import RUNTIME_DOMAIN, Graph, Value, quantize_rows
from .onnx_engine import GRAPH_DIGESTS, INPUT, OUTPUT, graph_file


def export(path: Path, out: Path) -> None:
    """`path` is a run folder, a checkpoint in one, or an average."""
    atomic.require_vacant(out)
    with open_run(path) as run:
        model, details = run.model, run.manifest.details
        require(details["tokenizer"], f"{path} cannot be exported, as its data was not from `laddernmt prepare`")
        require(
            isinstance(model, NatModel) and model.cfg.head == "ctc" and isinstance(model.posterior, LadderPosterior),
            f"{path} holds a {details['arch']}, and only ladder_fullynat exports: translate with the run itself",
        )
        write_model(model, run.text_folder, out, run.manifest)


def write_model(model: NatModel, text_folder: Path, out: Path, manifest: folders.Manifest) -> None:
    with folders.new_folder(out) as folder:
        graphs = {}
        for lang in model.langs:
            path = folder / graph_file(lang, model.other(lang))
            onnx.save(build_graph(model, lang), path)
            graphs[path.name] = folders.digest(path)
        penalties = {lang: float(model.head_from(lang).setting) for lang in model.langs}
        details = manifest.details | {"blank_penalty_from": penalties, GRAPH_DIGESTS: graphs}
        folders.write_manifest(folders.describe(text_folder, "model", manifest.langs, **details), folder, text_folder)


@torch.no_grad()
def build_graph(model: NatModel, lang: str) -> onnx.ModelProto:
    """From (B, S) source tokens to the (B, U·S) best path."""
    g = Graph()
    encoder, head = model.encoder_from(lang), model.head_from(lang)
    assert isinstance(head, CtcHead) and encoder.to_slots is not None
    source_length = g.op("Gather", g.op("Shape", INPUT), 1)
    length = g.op("Mul", source_length, head.upsample)

    memory = stack(g, encoder.stack, embed(g, encoder.table, INPUT), source_length)
    x = g.op("Gather", memory, g.op("Div", g.op("Range", 0, length, 1), head.upsample), axis=1)
    x = g.op("Add", x, head.project.bias)
    if dim := model.cfg.latent_dim:
        # The latent's matrices are narrow, so they stay in fp32.
        mean = g.op("Add", g.op("MatMul", memory, encoder.prior.weight[:dim].T), encoder.prior.bias[:dim])
        slots = g.constant(model.cfg.latent_slots) if model.cfg.latent_slots else length
        z = transform_length(g, encoder.to_slots, mean, source_length, slots)
        z = transform_length(g, head.from_slots, z, slots, length)
        x = g.op("Add", x, g.op("MatMul", z, head.project.weight.T))
    states = stack(g, head.stack, x, length, memory)
    return g.to_model(INPUT, {OUTPUT: best_path(g, head, states)})


def embed(g: Graph, table: nn.Embedding, tokens: Value) -> Value:
    rows, scales = quantize_rows(table.weight * math.sqrt(table.embedding_dim))
    return g.op("Mul", to_float(g, g.op("Gather", rows, tokens)), g.op("Gather", scales[:, None], tokens))


def to_float(g: Graph, x: Value) -> Value:
    return g.op("Cast", x, to=TensorProto.FLOAT)


def position_column(g: Graph, length: Value) -> Value:
    """0, 1, 2, ... as (length, 1)."""
    return g.op("Unsqueeze", to_float(g, g.op("Range", 0, length, 1)), [1])


def transform_length(g: Graph, module: LengthTransform, x: Value, length: Value, new_length: Value) -> Value:
    ratio = g.op("Div", to_float(g, length), to_float(g, new_length))
    centres = g.op("Sub", g.op("Mul", g.op("Add", position_column(g, new_length), 0.5), ratio), 0.5)
    distances = g.op("Sub", g.op("Transpose", position_column(g, length)), centres)
    logits = g.op("Mul", g.op("Mul", distances, distances), -1 / (2 * module.spread**2))
    return g.op("MatMul", g.op("Softmax", logits), x)


def stack(g: Graph, module: Stack, x: Value, length: Value, memory: Value | None = None) -> Value:
    angles = g.op("Mul", position_column(g, length), position_frequencies(len(module.norm.weight)))
    x = g.op("Add", x, g.op("Concat", g.op("Sin", angles), g.op("Cos", angles), axis=-1))
    for layer in module.layers:
        assert isinstance(layer, Layer)
        x = g.op("Add", x, attention(g, layer.self_attention, x))
        if layer.cross_attention is not None:
            x = g.op("Add", x, attention(g, layer.cross_attention, x, memory))
        x = g.op("Add", x, feed_forward(g, layer.feed_forward, x))
    return norm(g, module.norm, x)


def attention(g: Graph, module: Attention, x: Value, memory: Value | None = None) -> Value:
    x = norm(g, module.norm, x)
    parts = zip(module.key_value.weight.chunk(2), module.key_value.bias.chunk(2), strict=True)
    keys, values = (g.linear(memory or x, weight, bias) for weight, bias in parts)
    queries = linear(g, module.query, x)
    mixed = g.op("MultiHeadAttention", queries, keys, values, num_heads=module.heads, domain=RUNTIME_DOMAIN)
    return linear(g, module.output, mixed)


def feed_forward(g: Graph, module: FeedForward, x: Value) -> Value:
    return linear(g, module.output, g.op("Relu", linear(g, module.expand, norm(g, module.norm, x))))


def norm(g: Graph, module: nn.LayerNorm, x: Value) -> Value:
    return g.op("LayerNormalization", x, module.weight, module.bias, epsilon=module.eps)


def linear(g: Graph, module: Linear, x: Value) -> Value:
    return g.linear(x, module.weight, module.bias)


def best_path(g: Graph, head: CtcHead, states: Value) -> Value:
    """No softmax is needed to compare logits."""
    table = head.output.table.weight
    words = g.linear(states, table[FIRST_WORD : head.output.words])
    blank = g.op("Sub", g.op("MatMul", states, table[BLANK]), head.setting)
    is_blank = g.op("GreaterOrEqual", blank, g.op("ReduceMax", words, [-1], keepdims=0))
    return g.op("Where", is_blank, BLANK, g.op("Add", g.op("ArgMax", words, axis=-1, keepdims=0), FIRST_WORD))
