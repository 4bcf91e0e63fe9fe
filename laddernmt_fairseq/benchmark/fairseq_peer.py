"""Translating with fairseq's own beam search."""

import math
from collections.abc import Iterator

import torch
from fairseq.data.data_utils import collate_tokens
from fairseq.dataclass.configs import FairseqConfig
from fairseq.sequence_generator import SequenceGenerator

from ..checkpoints.autoregressive import load_autoregressive
from ..decoding.options import LENGTH_SLACK, MAX_LENGTH_RATIO
from ..subwords.symbols import PAD
from .peer import Batch, Peer, Tokens
from .system import EngineSettings, System


class FairseqPeer(Peer):
    def __init__(self, system: System, settings: EngineSettings) -> None:
        super().__init__(system, settings)
        model = load_autoregressive(system.path, system.text_folder, *system.direction, alone=False)
        model.to(settings.device, torch.float16 if settings.half else torch.float32)
        model.prepare_for_inference_(FairseqConfig())
        self._generator = SequenceGenerator(
            [model], model.decoder.dictionary, system.beam, len_penalty=system.lenpen, unk_penalty=math.inf
        )
        torch.set_num_threads(settings.threads)

    def search(self, batches: list[Batch]) -> Iterator[list[Tokens]]:
        generator = self._generator
        for sources, length in batches:
            limits = (1, MAX_LENGTH_RATIO, LENGTH_SLACK) if length is None else (length, 0, length)
            generator.min_len, generator.max_len_a, generator.max_len_b = limits
            tokens = collate_tokens(list(map(torch.tensor, sources)), PAD, left_pad=True).to(self.settings.device)
            found = generator.generate([], {"net_input": {"src_tokens": tokens, "src_lengths": (tokens != PAD).sum(1)}})
            yield [best["tokens"].tolist()[:-1] for best, *_ in found]
