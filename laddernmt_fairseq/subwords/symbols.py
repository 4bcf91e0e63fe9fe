"""The control symbols that open every fairseq dictionary."""

# No sentence holds <s>, so it serves as CTC's blank and stock dictionaries need no new entry.
BLANK, PAD, EOS, UNK = range(4)
CONTROL_SYMBOLS = ("<s>", "<pad>", "</s>", "<unk>")
FIRST_WORD = len(CONTROL_SYMBOLS)

# fairseq-preprocess pads a dictionary to a multiple of 8 with entries named like this.
FILLER_PREFIX = "madeupword"


def count_words(symbols: list[str]) -> int:
    """Return the size of a dictionary without its filler entries."""
    size = len(symbols)
    while symbols[size - 1].startswith(FILLER_PREFIX):
        size -= 1
    return size
