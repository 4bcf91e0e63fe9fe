"""Loading the model of a run."""

import pickle
from argparse import Namespace
from pathlib import Path

import torch

from ..errors import UserError
from ..models.nat import NatModel
from ..tasks.dual_translation import DualTranslationConfig, DualTranslationTask


def load_model(checkpoint: Path, langs: list[str]) -> NatModel:
    """The dictionaries are those beside the checkpoint, wherever the data was."""
    task = DualTranslationTask.setup_task(
        DualTranslationConfig(data=str(checkpoint.parent), source_lang=langs[0], target_lang=langs[1])
    )
    try:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        stored = state["cfg"]["model"]
        model = task.build_model(stored if isinstance(stored, Namespace) else Namespace(**stored))
        model.load_state_dict(state["model"])
    except (pickle.UnpicklingError, EOFError, OSError, RuntimeError, KeyError) as error:
        raise UserError(f"{checkpoint} is damaged, or is not a checkpoint of this run") from error
    return model.eval()
