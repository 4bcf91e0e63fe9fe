"""Making data folders with the commands, and reading them back."""

from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.binary import read_split
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.vocabulary import Vocabulary


def prepare(out, *flags, langs=("en", "de")):
    main(["prepare", "-s", langs[0], "-t", langs[1], f"--out={out}", *map(str, flags)])
    return out


def distill(data, out, *flags):
    main(["distill", str(data), "--out", str(out), *map(str, flags)])
    return out


def text_of(folder, split, lang):
    codec, vocabulary = Codec.load(folder, lang), Vocabulary.load(folder, lang)
    lines = read_split(folder, split, ["en", "de"], lang)
    return [codec.decode(vocabulary.to_text(lines[number].tolist())) for number in range(len(lines))]
