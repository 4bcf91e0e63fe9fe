"""The architectures, as plain data: each is a model and the options that differ from its config."""

import difflib
from dataclasses import dataclass
from typing import Any

from ..base.errors import UserError, require
from .model_options import CONFIG_OF_MODEL, ModelConfig, has_right_type, options_of

# `register_head` adds to this. Our own heads are listed here, so that the launcher need not import torch.
CRITERION_OF_HEAD = {"ctc": "ctc_kl", "length": "dual_elbo", "dag": "ctc_kl"}
STUDENT = "fullynat_student"
CROSS_ENTROPY = "label_smoothed_cross_entropy"
_CRITERION_OF_MODEL = {"dual_transformer": CROSS_ENTROPY, "dual_capsule_transformer": "dual_past_future"}


@dataclass(frozen=True)
class Preset:
    """A model, and those of its options that differ from the defaults. A wrong name or type is refused."""

    model: str
    options: dict[str, Any]
    # The launcher's training settings: a key of `training.recipes.RECIPES`.
    recipe: str = "base"

    def __post_init__(self) -> None:
        known = options_of(self.config)
        for name, value in self.options.items():
            if name not in known:
                advice = "".join(f"; try {close}" for close in difflib.get_close_matches(name, known, n=1))
                raise UserError(f"{name} is no option of {self.model}{advice}")
            kind = type(known[name].default).__name__
            require(has_right_type(value, known[name]), f"the option {name} must be of type {kind}, not {value!r}")

    @property
    def config(self) -> type[ModelConfig]:
        return CONFIG_OF_MODEL[self.model]

    def but(self, recipe: str | None = None, **options: Any) -> "Preset":
        """Return a preset that differs from this one in these options, or in its recipe."""
        return Preset(self.model, self.options | options, recipe or self.recipe)

    def deeper(self, layers: int) -> "Preset":
        """Return the paper's "+Layers" variant, with this many more layers in the encoder and in the decoder."""
        return self.but(encoder_layers=6 + layers, decoder_layers=6 + layers)

    @property
    def criterion(self) -> str:
        return self.criterion_with(self.options.get("head", "ctc"))

    def criterion_with(self, head: str) -> str:
        """Return the criterion that trains this model with a `head`. Building the model refuses an unknown head."""
        return _CRITERION_OF_MODEL.get(self.model) or CRITERION_OF_HEAD.get(head, "dual_elbo")


# FullyNAT drops its KL budget between updates 9k and 18k of 300k; LaNMT over the second half.
_CTC: dict[str, Any] = dict(head="ctc", tie_embeddings="direction", kl_budget_hold=0.03, kl_budget_end=0.06)
_LENGTH: dict[str, Any] = dict(head="length", tie_embeddings="none", kl_budget_hold=0.5, kl_budget_end=1.0)
_EN_TR: dict[str, Any] = dict(ffn_dim=1024, attention_heads=4, dropout=0.3)
_TINY: dict[str, Any] = dict(
    recipe="tiny",
    embed_dim=128,
    ffn_dim=256,
    attention_heads=2,
    encoder_layers=3,
    decoder_layers=2,
    tie_embeddings="all",
    dropout=0.05,
)
_TINY_CTC: dict[str, Any] = _TINY | dict(
    recipe="tiny_ctc", upsample=2, mix_neighbours=1, dropout=0.0, kl_weight=0.1, kl_budget=0.0, prior_share=0.5
)
_TINY_LENGTH: dict[str, Any] = _TINY | dict(dropout=0.0, kl_budget_hold=0.1, kl_budget_end=0.5)
_SMALL: dict[str, Any] = dict(recipe="small", embed_dim=256, ffn_dim=768, attention_heads=4, encoder_layers=4)
_FAST: dict[str, Any] = dict(upsample=2, decoder_layers=2, cross_attention=0, mix_neighbours=1)
_STUDENT: dict[str, Any] = _TINY_CTC | _FAST | dict(layer_copies=1, compose_words=1, freeze=1, latent_dim=0)
_STUDENT |= dict(recipe="student", tie_embeddings="none", decoder_attention_heads=4, mix_neighbours=2)

_ladder_ctc = Preset("ladder_fullynat", _CTC)
_ladder_dag = _ladder_ctc.but(head="dag", upsample=8, glancing=0.5)
_ladder_length = Preset("ladder_lanmt", _LENGTH).but(latent_slots=32)
_vnmt_ctc = Preset("vnmt_nat", _CTC).but(latent_dim=8, kl_weight=0.5)
_vnmt_length = Preset("vnmt_nat", _LENGTH).but(latent_dim=8, kl_weight=1.0)
_ladder_en_fi = _ladder_length.but("wmt_en_fi", latent_dim=32)
_ladder_en_tr = _ladder_length.but("wmt_en_tr", latent_dim=32, kl_weight=1.0, share_ratio=1.0, **_EN_TR)
_tiny_ladder_length = _ladder_length.but(**_TINY_LENGTH, latent_slots=20, share_ratio=0.5, kl_weight=1.0)
_transformer = Preset("dual_transformer", dict(tie_embeddings="none"))
_capsules = Preset("dual_capsule_transformer", _transformer.options)

PRESETS = {
    "ladder_fullynat": _ladder_ctc,
    "ladder_lanmt": _ladder_length,
    "ladder_dag": _ladder_dag,
    "vnmt_nat": _vnmt_length,
    "vnmt_nat_fullynat": _vnmt_ctc,
    "vnmt_nat_lanmt": _vnmt_length,
    "dual_transformer": _transformer,
    "dual_capsule_transformer": _capsules,
    # The base encoder, with a decoder shaped for speed.
    "ladder_fullynat_fast": _ladder_ctc.but(**_FAST, decoder_ffn_dim=512, decoder_attention_heads=4),
    # The Transformer that is shipped for speed, and so the rival of the fast presets.
    "dual_transformer_fast": _transformer.but(decoder_layers=1),
    # For a laptop's CPU.
    "ladder_fullynat_fast_tiny": _ladder_ctc.but(**_TINY_CTC | _FAST, decoder_ffn_dim=128, decoder_attention_heads=1),
    "dual_capsule_transformer_tiny": _capsules.but(**_TINY, capsule_dim=32),
    "dual_transformer_tiny": _transformer.but(**_TINY),
    "dual_transformer_fast_tiny": _transformer.but(**_TINY).but(decoder_layers=1),
    "ladder_fullynat_tiny": _ladder_ctc.but(**_TINY_CTC),
    "ladder_dag_tiny": _ladder_dag.but(**_TINY_CTC).but(upsample=3, glancing=0.0, copy_source=1),
    "ladder_lanmt_tiny": _tiny_ladder_length,
    "ladder_lanmt_plus_layers_tiny": _tiny_ladder_length.but(encoder_layers=4, decoder_layers=3),
    "vnmt_nat_fullynat_tiny": _vnmt_ctc.but(**_TINY_CTC, posterior_layers=1),
    "vnmt_nat_lanmt_tiny": _vnmt_length.but(**_TINY_LENGTH, posterior_layers=1, copy_source=1, kl_weight=0.7),
    # For 100,000 to a few million pairs, in an afternoon on a laptop.
    "ladder_fullynat_fast_small": _ladder_ctc.but(
        **_TINY_CTC | _FAST | _SMALL, decoder_ffn_dim=256, decoder_attention_heads=2
    ),
    "ladder_fullynat_small": _ladder_ctc.but(**_TINY_CTC | _SMALL),
    "dual_transformer_small": _transformer.but(**_TINY | _SMALL),
    # For `train --init-from`, which takes the encoder's sizes and the layers' form from the teacher.
    STUDENT: _ladder_ctc.but(**_STUDENT),
    # Table 1 of the LadderNMT paper.
    "dual_transformer_wmt_en_de": _transformer,  # Also in Table 2.
    "dual_transformer_wmt_en_fi": _transformer.but("wmt_en_fi"),
    "dual_transformer_wmt_en_tr": _transformer.but("wmt_en_tr", **_EN_TR),
    "vnmt_nat_lanmt_wmt_en_de": _vnmt_length,
    "vnmt_nat_lanmt_wmt_en_fi": _vnmt_length.but("wmt_en_fi"),
    "vnmt_nat_lanmt_wmt_en_tr": _vnmt_length.but("wmt_en_tr", **_EN_TR),
    "ladder_lanmt_wmt_en_de": _ladder_length,
    "ladder_lanmt_wmt_en_fi": _ladder_en_fi,
    "ladder_lanmt_wmt_en_tr": _ladder_en_tr,
    "ladder_lanmt_wmt_en_de_plus_layers": _ladder_length.deeper(5),
    "ladder_lanmt_wmt_en_fi_plus_layers": _ladder_en_fi.deeper(3),
    "ladder_lanmt_wmt_en_tr_plus_layers": _ladder_en_tr.deeper(4),
    # Table 2 of the LadderNMT paper.
    "vnmt_nat_fullynat_wmt_en_de": _vnmt_ctc,
    "ladder_fullynat_wmt_en_de": _ladder_ctc,
    # The paper "Dual Past and Future".
    "dual_transformer_nist_zh_en": _transformer.but(dropout=0.4),
    "dual_capsule_transformer_nist_zh_en": _capsules.but(dropout=0.4),
    "dual_capsule_transformer_wmt_en_de": _capsules,
}
