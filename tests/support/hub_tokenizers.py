"""Folders with a Hugging Face config and a real, tiny tokeniser of each family, but no weights."""

import io
import json

import sentencepiece

from tests.support.toy import NUMBERS

FAMILIES = ["t5", "t5 with its model", "marian", "marian with two vocabularies", "m2m", "nllb"]
_MARKS = "23 24 25 . , - ( ) ? A B C d g k l m q y"
_TEXTS = {"en": [*NUMBERS, _MARKS], "de": [*NUMBERS.values(), "ja", _MARKS]}


def _learn(path, langs, kind, rule):
    """Return a processor that has a few numbers whole, and cuts most of the number words."""
    model = io.BytesIO()
    lines = [line for lang in langs for line in _TEXTS[lang] * 3] + ["23 24 25"] * 30
    options = dict(model_type=kind, normalization_rule_name=rule, character_coverage=1.0, hard_vocab_limit=False)
    size = len(set("".join(lines))) + 12
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=size, minloglevel=2, **options
    )
    path.write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def _pieces(processor):
    return [processor.id_to_piece(number) for number in range(3, len(processor))]


def _numbered(*pieces):
    return {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}


def _json(path, value):
    path.write_text(json.dumps(value))
    return str(path)


def save_tokenizer(family, folder, rule="nmt_nfkc"):
    import transformers as hf
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    folder.mkdir()
    spm = folder / "spm"
    if family.startswith("marian"):
        sides = [_pieces(_learn(folder / lang, [lang], "bpe", rule)) for lang in _TEXTS]
        separate = family != "marian"
        vocabularies = [
            _numbered("</s>", "<unk>", *side, "<pad>") for side in (sides if separate else [sum(sides, [])])
        ]
        files = [_json(folder / f"words{side}", words) for side, words in enumerate(vocabularies)]
        options = dict(source_lang="en", target_lang="de", separate_vocabs=separate)
        config, tokenizer = hf.MarianConfig(), hf.MarianTokenizer(f"{folder}/en", f"{folder}/de", *files, **options)
    else:
        processor = _learn(spm, _TEXTS, "unigram" if family.startswith("t5") else "bpe", rule)
        pieces, table = _pieces(processor), ModelProto.FromString(spm.read_bytes()).normalizer_spec.precompiled_charsmap
        numbers = _numbered("<s>", "<pad>", "</s>", "<unk>", *pieces)
        if family == "m2m":
            config, tokenizer = hf.M2M100Config(), hf.M2M100Tokenizer(_json(folder / "words", numbers), str(spm))
        elif family == "nllb":
            cuts = [(piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece))]
            merges = [cut for cut in cuts if set(cut) <= set(pieces)]
            tokenizer = hf.NllbTokenizer(vocab=numbers, merges=merges, _spm_precompiled_charsmap=table)
            config = hf.M2M100Config()
        else:
            scores = [(piece, processor.get_score(processor.piece_to_id(piece))) for piece in pieces]
            vocabulary = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *scores]
            config, tokenizer = hf.T5Config(), hf.T5Tokenizer(vocabulary, _spm_precompiled_charsmap=table, extra_ids=2)
    config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if family == "t5 with its model":
        spm.rename(folder / "spiece.model")
    return folder
