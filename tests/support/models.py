"""Small models with random weights, and their input."""

import random
from argparse import Namespace

import torch
from fairseq.data import Dictionary
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY
from torch.nn.utils.rnn import pad_sequence

from laddernmt_fairseq.subwords.symbols import EOS, FIRST_WORD, PAD
from tests.support.toy import SMALL

SYSTEMS = ["ladder_fullynat", "ladder_lanmt", "vnmt_nat_fullynat", "vnmt_nat_lanmt"]
# Those that do not export, too.
PARALLEL = [*SYSTEMS, "ladder_dag"]


def dictionary(size, prefix="w"):
    words = Dictionary()
    for number in range(size - FIRST_WORD):
        words.add_symbol(f"{prefix}{number}")
    return words


def build(arch, dictionaries, **options):
    args = Namespace(**options)
    ARCH_CONFIG_REGISTRY[arch](args)
    return ARCH_MODEL_REGISTRY[arch].build_model(args, Namespace(dictionaries=dictionaries))


def small_model(arch, words=30, **options):
    """Random weights, made large enough that every part of the model sways its output."""
    torch.manual_seed(0)
    model = build(arch, dict.fromkeys(["en", "de"], dictionary(words)), **(SMALL | options)).eval()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.endswith("offset.bias"):
                parameter[50:56] = 20  # Keep the predicted lengths sensible.
            elif name.endswith(("bias", "taps")):
                parameter.normal_(std=0.1)
            elif parameter.numel() and name.endswith(("query.weight", "project.weight")):
                torch.nn.init.xavier_uniform_(parameter, gain=6)
            elif name.endswith(("attention.output.weight", "out_proj.weight", "feed_forward.3.weight")):
                torch.nn.init.xavier_uniform_(parameter, gain=1.5)
    return model


def random_batch(lengths, seed=0):
    rng = random.Random(seed)
    rows = [torch.tensor([*(rng.randrange(FIRST_WORD, 30) for _ in range(length)), EOS]) for length in lengths]
    return pad_sequence(rows, batch_first=True, padding_value=PAD)
