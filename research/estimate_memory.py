#!/usr/bin/env python3
"""Estimate the memory that each base preset needs on one GPU in training. Print one JSON object.

No GPU is used. It counts the parameters, and the tensors that a forward pass in fp32 keeps for the backward pass.
"""

import argparse
import json
import logging
from argparse import Namespace

import torch
from fairseq.data import Dictionary

from laddernmt_fairseq.checkpoints import runs  # noqa: F401  (it registers every architecture)
from laddernmt_fairseq.config.presets import PRESETS
from laddernmt_fairseq.subwords.symbols import FIRST_WORD
from laddernmt_fairseq.tasks.dual_translation import DualTranslationConfig, DualTranslationTask
from laddernmt_fairseq.training.flags import MAX_RANK_TOKENS

ARCHS = ["dual_transformer", "dual_capsule_transformer", "vnmt_nat_lanmt", "ladder_lanmt", "ladder_fullynat"]
ARCHS += ["ladder_dag"]
SENTENCE_TOKENS = 32
# With --fp16, a weight and its gradient in both precisions, and Adam's two moments.
BYTES_PER_PARAMETER = 2 * (2 + 4) + 2 * 4


def estimate(arch: str, words: Dictionary) -> dict[str, float]:
    task = DualTranslationTask(DualTranslationConfig(data=".", source_lang="en", target_lang="de"), words, words)
    model = task.build_model(Namespace(arch=arch, **PRESETS[arch].options)).train()
    settings = Namespace(criterion=PRESETS[arch].criterion, sentence_avg=False, label_smoothing=0.1)
    criterion = task.build_criterion(settings)

    def kept_bytes(sentences: int) -> int:
        kept = {}

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor

        x, y = torch.randint(FIRST_WORD, len(words), (2, sentences, SENTENCE_TOKENS))
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            task.loss(criterion, model, {"net_input": {"src_tokens": x}, "target": y})
        return sum(storage.nbytes() for storage in kept.values())

    # The difference leaves out the weights, which are kept too.
    per_token = (kept_bytes(2) - kept_bytes(1)) / SENTENCE_TOKENS
    parameters = sum(parameter.numel() for parameter in model.parameters())
    sizes = dict(weights_gb=BYTES_PER_PARAMETER * parameters / 1e9, batch_gb=per_token * MAX_RANK_TOKENS / 1e9)
    return {"parameters": parameters, **sizes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archs", nargs="*", default=ARCHS, metavar="ARCH")
    parser.add_argument("--vocabulary", type=int, default=32_000, help="default: %(default)s")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    words = Dictionary()
    for number in range(FIRST_WORD, args.vocabulary):
        words.add_symbol(f"w{number}")
    print(json.dumps({"tokens": MAX_RANK_TOKENS, "archs": {arch: estimate(arch, words) for arch in args.archs}}))


if __name__ == "__main__":
    main()
