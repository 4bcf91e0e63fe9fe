"""A toy language pair, and the flags that train a small model on it."""

import random

from tests.support.files import write_lines

SMALL = dict(embed_dim=32, ffn_dim=64, attention_heads=2, attention_head_dim=16, encoder_layers=1, decoder_layers=1)
SMALL_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in (SMALL | {"dropout": 0}).items()]
TOY_FLAGS = ["--max-tokens=192", "--warmup-updates=20", "--lr=1e-2", *SMALL_FLAGS]
TOY_FLAGS += ["--cpu", "--distributed-world-size=2"]
TOY_TRAINING = ["--arch=ladder_fullynat_tiny", *TOY_FLAGS]
# It validates only once. At this size bf16 is slower than fp32; `trained_run` takes it where the processor has it.
UNTIL_LEARNED = ["--distributed-world-size=1", "--max-update=400", "--save-interval-updates=400", "--precision=fp32"]

NUMBERS = dict(one="eins", two="zwei", three="drei", four="vier", five="fünf", six="sechs", seven="sieben", nine="neun")


def write_toy_corpus(folder):
    """Number words. The German side swaps the first two, and ends in a word of its own."""
    rng = random.Random(0)
    sentences = list(dict.fromkeys(tuple(rng.sample(list(NUMBERS), rng.randint(3, 6))) for _ in range(4000)))
    rng.shuffle(sentences)
    for split, part in ("valid", sentences[:40]), ("test", sentences[40:100]), ("train", sentences[100:]):
        write_lines(folder / f"{split}.en", [" ".join(words) for words in part])
        write_lines(
            folder / f"{split}.de", [" ".join([*map(NUMBERS.get, [b, a, *rest]), "ja"]) for a, b, *rest in part]
        )
