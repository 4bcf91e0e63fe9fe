"""A data folder's tokeniser as one of fairseq's `bpe`, so that the stock tools and the hub read and write raw text."""

from dataclasses import dataclass
from pathlib import Path

from fairseq.data.encoders import register_bpe
from fairseq.dataclass import FairseqDataclass

from ..config.model_options import option
from ..subwords.codec import Codec

BPE_NAME = "laddernmt"


@dataclass
class RawTextConfig(FairseqDataclass):
    tokenizer_folder: str = option("", "a folder from `laddernmt prepare` or `train`")
    tokenizer_lang: str = option("", "the source language")


@register_bpe(BPE_NAME, dataclass=RawTextConfig)
class RawText:
    def __init__(self, cfg: RawTextConfig) -> None:
        codec = Codec.load(Path(cfg.tokenizer_folder), cfg.tokenizer_lang)
        self.encode, self.decode = codec.encode, codec.decode
