"""An extension of the plugin: name this folder with --user-dir. See docs/extending.md."""

from laddernmt_fairseq.extend import PRESETS, register_preset

from . import one_pass_head, shifted_posterior, small_latent  # noqa: F401  (each registers its part)

register_preset(
    "one_pass_tiny",
    PRESETS["ladder_lanmt_tiny"].but(head="one_pass", loss_terms="small_latent=0.01", prior_share=0.5),
)
