"""Write a Transformer for CTranslate2, whose own converter reads only stock checkpoints."""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ..inference.ctranslate_engine import SHORTLIST, CTranslateModel, direction_folder
from ..models.transformer import DualTransformer
from ..nn.length import shift_right
from ..store import folders
from ..subwords.symbols import CONTROL_SYMBOLS, EOS, FIRST_WORD
from .check import TOLERANCE, check_tokens, require_close
from .quantize import quantize_rows
from .shortlist import Shortlist

Precision = Literal["int8", "float32"]

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU"}
_KNOWN_WEIGHT = re.compile(
    r"(en|de)coder\.(embed_tokens|embed_positions|layernorm_embedding|layer_norm|output_projection(\.table)?"
    r"|layers\.\d+\.((self|encoder)_attn(\.(q|k|v|out)_proj|_layer_norm)|fc[12]|final_layer_norm))\.(weight|bias)"
)


@torch.no_grad()
def write_ctranslate2(
    model: DualTransformer,
    text_folder: Path,
    out: Path,
    manifest: folders.Manifest,
    shortlists: dict[str, Shortlist] | None = None,
    tolerance: float = TOLERANCE,
) -> None:
    """Write an int8 model for each direction, and check it against torch."""
    directions = manifest.directions
    with folders.new_folder(out) as folder:
        for direction in directions:
            convert(
                model.direction(direction.source),
                folder / direction_folder(direction),
                (shortlists or {}).get(direction.source),
            )
        described = folders.describe_export(folder, text_folder, manifest, "ctranslate2", {SHORTLIST: bool(shortlists)})
        folders.write_manifest(described, folder, text_folder)
        for direction in directions:
            converted = CTranslateModel(folder, described, direction, threads=1)
            errors = [
                _errors(model.direction(direction.source), converted, *pair)
                for pair in check_tokens(text_folder, direction)
            ]
            require_close(direction.source, {"word scores": float(torch.cat(errors).median())}, tolerance)


def _errors(model: Any, converted: CTranslateModel, source: Tensor, target: Tensor) -> Tensor:
    """Return the error in each target token's log-probability, in standard deviations of the log-probabilities."""
    log_probs = model(source, None, shift_right(target))[0][0].log_softmax(-1)
    (found,) = converted.log_probs(source.tolist(), target.tolist())
    return (torch.tensor(found) - log_probs.gather(1, target.T)[:, 0]).abs() / (log_probs.std() + 1e-6)


def is_convertible(model: Any) -> bool:
    """Return whether the model is a plain Transformer, with no weight that `convert` would leave out."""
    return all(_KNOWN_WEIGHT.fullmatch(name) for name, _ in model.named_parameters()) and all(
        stack.embed_positions is not None and stack.layers[0].activation_fn.__name__ in _ACTIVATIONS
        for stack in (model.encoder, model.decoder)
    )


@torch.no_grad()
def convert(model: Any, out: Path, shortlist: Shortlist | None = None, precision: Precision = "int8") -> None:
    """Write one direction as a CTranslate2 model in the new folder `out`."""
    from ctranslate2 import specs

    def shape(stack: Any) -> dict[str, Any]:
        layer = stack.layers[0]
        return dict(
            num_layers=len(stack.layers),
            num_heads=layer.self_attn.num_heads,
            head_dim=layer.self_attn.head_dim,
            pre_norm=layer.normalize_before,
            no_final_norm=stack.layer_norm is None,
            activation=specs.Activation[_ACTIVATIONS[layer.activation_fn.__name__]],
            layernorm_embedding=stack.layernorm_embedding is not None,
        )

    encoder, decoder = model.encoder, model.decoder
    spec = specs.TransformerSpec(
        specs.TransformerEncoderSpec(**shape(encoder)), specs.TransformerDecoderSpec(**shape(decoder))
    )
    _set_stack(spec.encoder, spec.encoder.embeddings[0], encoder)
    _set_stack(spec.decoder, spec.decoder.embeddings, decoder)
    spec.decoder.projection.weight = _array(next(decoder.output_projection.parameters()))
    spec.config.decoder_start_token = CONTROL_SYMBOLS[EOS]
    spec.register_source_vocabulary(encoder.dictionary.symbols)
    spec.register_target_vocabulary(decoder.dictionary.symbols)
    if precision == "int8":
        _quantize(spec)
    spec.validate()
    spec.optimize()
    out.mkdir()
    spec.save(str(out))
    if shortlist is not None:
        _write_vocabulary_map(shortlist, encoder.dictionary.symbols, decoder.dictionary.symbols, out / "vmap.txt")


def _quantize(spec: Any) -> None:
    """Quantise a CTranslate2 model's matrices to seven bits. Its own eight overflow on a processor without VNNI."""
    from ctranslate2.specs.model_spec import visit_spec

    def quantize(layer: Any, name: str, value: Any) -> None:
        if name.endswith("/weight") and hasattr(layer, "weight_scale"):
            integers, scales = quantize_rows(torch.as_tensor(value).detach().float())
            layer.weight, layer.weight_scale = integers.numpy(), (1 / scales).numpy()

    visit_spec(spec, quantize)


def _write_vocabulary_map(shortlist: Shortlist, sources: list[str], targets: list[str], path: Path) -> None:
    """Write the shortlist for CTranslate2: a line for each source word, and one for the words always allowed."""
    rows = [("", shortlist.common), *zip(sources, shortlist.candidates, strict=True)]
    lines = (f"{source}\t{' '.join(targets[word] for word in words.tolist())}\n" for source, words in rows)
    path.write_text("".join(lines), encoding="utf-8")


def _set_stack(spec: Any, embeddings: Any, stack: Any) -> None:
    embeddings.weight = _array(stack.embed_tokens.weight)
    spec.scale_embeddings = float(stack.embed_scale)
    spec.position_encodings.encodings = _array(
        stack.embed_positions(torch.full((1, stack.max_positions()), FIRST_WORD))[0]
    )
    for name in "layer_norm", "layernorm_embedding":
        if (norm := getattr(stack, name)) is not None:
            _set_norm(getattr(spec, name), norm)
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        _set_layer(layer_spec, layer)


def _set_layer(spec: Any, layer: Any) -> None:
    own = layer.self_attn
    _set_norm(spec.self_attention.layer_norm, layer.self_attn_layer_norm)
    _set_linear(spec.self_attention.linear[0], own.q_proj, own.k_proj, own.v_proj)
    _set_linear(spec.self_attention.linear[1], own.out_proj)
    if cross := getattr(layer, "encoder_attn", None):
        _set_norm(spec.attention.layer_norm, layer.encoder_attn_layer_norm)
        _set_linear(spec.attention.linear[0], cross.q_proj)
        _set_linear(spec.attention.linear[1], cross.k_proj, cross.v_proj)
        _set_linear(spec.attention.linear[2], cross.out_proj)
    _set_norm(spec.ffn.layer_norm, layer.final_layer_norm)
    _set_linear(spec.ffn.linear_0, layer.fc1)
    _set_linear(spec.ffn.linear_1, layer.fc2)


def _set_linear(spec: Any, *parts: Any) -> None:
    """Store layers that read the same input as one layer."""
    spec.weight = _array(torch.cat([part.weight for part in parts]))
    spec.bias = _array(torch.cat([part.bias for part in parts]))


def _set_norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = _array(norm.weight), _array(norm.bias)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().numpy()
