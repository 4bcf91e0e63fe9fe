"""The parallel decoders for p(Y|Z,X): the interface in `base`, and one file for each head."""

from .base import HEADS, EnsembleMember, Head, Prediction, Reconstruction, masked_mean, register_head
from .ctc_head import CtcHead
from .dag_head import DagHead
from .length_head import MAX_LENGTH_OFFSET, LengthHead

__all__ = [
    "HEADS",
    "MAX_LENGTH_OFFSET",
    "CtcHead",
    "DagHead",
    "Head",
    "LengthHead",
    "Prediction",
    "Reconstruction",
    "EnsembleMember",
    "masked_mean",
    "register_head",
]
