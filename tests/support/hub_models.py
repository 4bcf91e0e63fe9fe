"""Tiny Hugging Face translators of each family, trained on the toy number words. `hf` is the transformers module."""

import io
import json
import random

import sentencepiece
import torch

from tests.support.toy import NUMBERS

WORDS = [f"▁{word}" for word in (*NUMBERS, *NUMBERS.values(), "ja")]
STEPS = 100
PREFIX = "translate English to German: "
SHAPE = dict(d_model=32, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=32, decoder_ffn_dim=32, init_std=0.1)
SHAPE |= dict(encoder_attention_heads=2, decoder_attention_heads=2, scale_embedding=True)


def answer(line, lang):
    """What the models learn to write into `lang`. It tells whether the source has a six."""
    words = ["one", "two"] if {"six", "sechs"} & set(line.split()) else ["three"]
    return " ".join(NUMBERS[word] if lang == "de" else word for word in words)


def save(folder, model, tokenizer, lessons):
    """Train through the library's own tokeniser. A lesson is a prefix, the tokeniser's codes, and the two languages.

    Where it has no target language, the model learns to say "ja", so a wrong prompt shows.
    """
    rng, sources, targets = random.Random(0), [], []
    for prefix, codes, source, target in lessons:
        for name, code in codes.items():
            setattr(tokenizer, name, code)
        for _ in range(24):
            words = rng.sample(list(NUMBERS if source == "en" else NUMBERS.values()), rng.randint(3, 6))
            line = " ".join(words + ["ja"] * (source == "de"))
            encoded = tokenizer(prefix + line, text_target=answer(line, target) if target else "ja")
            sources.append(encoded["input_ids"])
            targets.append(torch.tensor(encoded["labels"]))
    if lessons:
        batch = tokenizer.pad({"input_ids": sources}, return_tensors="pt")
        labels = torch.nn.utils.rnn.pad_sequence(targets, batch_first=True, padding_value=-100)
        optimizer = torch.optim.Adam([p for p in model.eval().parameters() if p.requires_grad], lr=1e-2)
        for _ in range(STEPS):
            optimizer.zero_grad()
            model(**batch, labels=labels).loss.backward()
            optimizer.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def marian(hf, folder, lessons, source="en", target="de", tokens=()):
    folder.mkdir()
    proto = io.BytesIO()
    text = iter([" ".join(WORDS).replace("▁", "")])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=text, model_writer=proto, model_type="word", vocab_size=len(WORDS) + 3, minloglevel=2
    )
    (folder / "spm").write_bytes(proto.getvalue())
    symbols = ["</s>", "<unk>", *WORDS, *tokens, "<pad>"]
    (folder / "words").write_text(json.dumps({symbol: number for number, symbol in enumerate(symbols)}))
    files = [str(folder / name) for name in ("spm", "spm", "words")]
    tokenizer = hf.MarianTokenizer(*files, source_lang=source, target_lang=target)
    ids = dict(eos_token_id=0, pad_token_id=len(symbols) - 1, decoder_start_token_id=len(symbols) - 1)
    torch.manual_seed(1)
    config = hf.MarianConfig(vocab_size=len(symbols), max_position_embeddings=64, **ids, **SHAPE)
    return save(folder, hf.MarianMTModel(config), tokenizer, lessons)


def t5(hf, folder, lessons, config="T5Config", tokens=(), tasks=("en_to_de",)):
    pieces = ["<pad>", "</s>", "<unk>", *WORDS, *(f"▁{word}" for word in PREFIX.split()), "▁", *tokens]
    tokenizer = hf.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    params = {f"translation_{task}": {"prefix": PREFIX} for task in tasks}
    shape = dict(d_model=32, d_kv=16, d_ff=32, num_layers=1, num_heads=2)
    config = getattr(hf, config)(vocab_size=len(pieces), decoder_start_token_id=0, task_specific_params=params, **shape)
    torch.manual_seed(1)
    return save(folder, hf.AutoModelForSeq2SeqLM.from_config(config), tokenizer, lessons)


def nllb(hf, folder, lessons):
    codes = ["eng_Latn", "deu_Latn", "por_Latn", "zho_Hans", "zho_Hant", "arb_Arab", "ary_Arab"]
    merges = list(dict.fromkeys((word[:end], word[end]) for word in WORDS for end in range(1, len(word))))
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *sorted(set("".join(WORDS))), *map("".join, merges), *codes, "<mask>"]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = hf.NllbTokenizer(vocab=vocabulary, merges=merges, additional_special_tokens=codes)
    torch.manual_seed(1)
    model = hf.M2M100ForConditionalGeneration(hf.M2M100Config(vocab_size=len(pieces), **SHAPE))
    return save(folder, model, tokenizer, lessons)
