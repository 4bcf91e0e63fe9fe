"""Each family's loader against the original, with random weights."""

from argparse import Namespace
from types import SimpleNamespace

import pytest
import torch
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY

from laddernmt_fairseq import UserError
from laddernmt_fairseq.subwords.symbols import PAD
from laddernmt_fairseq.warm_start import from_fairseq, from_hub
from laddernmt_fairseq.warm_start.student import take_decoder, take_encoder
from tests.support.models import build, dictionary, random_batch, small_model

WORDS = dictionary(30)
# The teacher has other ids than the student.
HUB_IDS = {symbol: (number * 7 + 5) % 30 for number, symbol in enumerate(WORDS.symbols)}
PREFIX = ["w3", "w4"]
T5 = dict(d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=2, decoder_start_token_id=0)
SINUSOIDS = dict(d_model=32, encoder_layers=2, decoder_layers=2, encoder_ffn_dim=48, decoder_ffn_dim=48)
SINUSOIDS |= dict(encoder_attention_heads=2, decoder_attention_heads=2, decoder_start_token_id=0)
HUB_MODELS = {
    "t5": ("T5Config", T5),
    "gated t5": ("T5Config", T5 | dict(feed_forward_proj="gated-gelu", tie_word_embeddings=False)),
    "marian": ("MarianConfig", SINUSOIDS | dict(activation_function="swish", scale_embedding=True, pad_token_id=12)),
    "unscaled marian": ("MarianConfig", SINUSOIDS | dict(activation_function="gelu", pad_token_id=12)),
    "m2m": ("M2M100Config", SINUSOIDS),
}


def shaken(model):
    """No weight keeps its initial value, such as a norm's gain of 1. Marian's sinusoids are no weights."""
    for name, parameter in model.named_parameters():
        if "embed_positions" not in name:
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model.eval()


def hub_config(name, **changes):
    import transformers

    kind, options = HUB_MODELS[name]
    return getattr(transformers, kind)(vocab_size=30, **options | changes)


def hub_model(name):
    import transformers

    model = shaken(transformers.AutoModelForSeq2SeqLM.from_config(hub_config(name), attn_implementation="eager"))
    # M2M-100 gives its own padding's id no position, so that symbol is the student's padding too.
    ids = HUB_IDS | {"<pad>": 1, next(symbol for symbol, number in HUB_IDS.items() if number == 1): HUB_IDS["<pad>"]}
    return model, ids, from_hub.load(model, SimpleNamespace(get_vocab=lambda: ids), PREFIX)


def stock_model(arch="transformer", **options):
    sizes = dict(embed_dim=32, ffn_embed_dim=48, attention_heads=2, layers=2)
    args = Namespace(
        **{f"{stack}_{name}": n for stack in ("encoder", "decoder") for name, n in sizes.items()} | options
    )
    ARCH_CONFIG_REGISTRY[arch](args)
    task = Namespace(source_dictionary=WORDS, target_dictionary=WORDS)
    return shaken(ARCH_MODEL_REGISTRY[arch].build_model(args, task))


@torch.no_grad()
def student_of(teacher, **options):
    options |= teacher.options | dict(one_way=True, one_way_source="en")
    model = build("fullynat_student", dict.fromkeys(["en", "de"], WORDS), **options).eval()
    take_encoder(model.encoder_from("en"), teacher, WORDS)
    take_decoder(model.head_from("en").stack, teacher)
    return model


def assert_same_states(student, original):
    """In one padded batch, whose longest sentence goes past the largest distance that has a bias of its own."""
    tokens = random_batch([1, 7, 150])
    for row, states in zip(tokens, student.read("en", tokens).states, strict=True):
        expected = original(row[row != PAD])
        torch.testing.assert_close(states[: len(expected)], expected, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("name", HUB_MODELS)
def test_a_hub_models_encoder_is_loaded_exactly(name):
    model, ids, teacher = hub_model(name)

    def original(tokens):
        symbols = PREFIX + [WORDS[token] for token in tokens]
        return model.get_encoder()(torch.tensor([[ids[each] for each in symbols]])).last_hidden_state[0, len(PREFIX) :]

    assert_same_states(student_of(teacher), original)


FAIRSEQ_MODELS = {
    "post-norm": stock_model,
    "pre-norm": lambda: stock_model(encoder_normalize_before=True, decoder_normalize_before=True, activation_fn="gelu"),
    "unscaled": lambda: stock_model(no_scale_embedding=True, share_all_embeddings=True),
    "ours": lambda: shaken(small_model("dual_transformer", attention_head_dim=8, decoder_layers=2)).direction("en"),
}


@pytest.mark.parametrize("name", FAIRSEQ_MODELS)
def test_a_fairseq_models_encoder_is_loaded_exactly(name):
    model = FAIRSEQ_MODELS[name]()
    student = student_of(from_fairseq.load(model))
    assert_same_states(student, lambda row: model.encoder(row[None], torch.tensor([len(row)]))["encoder_out"][0][:, 0])


@pytest.mark.parametrize("name", ["t5", "gated t5"])
@torch.no_grad()
def test_the_decoder_starts_as_the_teachers_would_with_one_source_token_and_no_words_before(name):
    model, ids, teacher = hub_model(name)
    stack = student_of(teacher, decoder_layers=2).head_from("en").stack
    for layer in stack.layers:
        layer.self_attention.output.weight.zero_()
    for block in model.decoder.block:
        block.layer[0].SelfAttention.o.weight.zero_()
    state, mask = torch.randn(1, 1, 32), torch.ones(1, 2, dtype=torch.bool)
    expected = model(encoder_outputs=(state,), decoder_inputs_embeds=torch.zeros(1, 1, 32)).logits[0]
    logits = stack(torch.zeros(1, 2, 32), mask, state, mask[:, :1])[0] @ teacher.target.vectors.T
    torch.testing.assert_close(logits, expected.expand(2, -1), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("marian", dict(activation_function="tanh"), "activation is tanh"),
        ("t5", dict(feed_forward_proj="gated-silu"), "feed_forward_proj is gated-silu"),
        ("t5", dict(relative_attention_max_distance=256), "relative_attention_max_distance is 256"),
        ("t5", dict(model_type="longt5"), "a longt5 model"),
    ],
)
def test_a_config_that_cannot_be_loaded_is_refused_by_name(name, change, cause):
    config = hub_config(name)
    vars(config).update(change)
    with pytest.raises(UserError, match=cause):
        from_hub.shape_of(config)


@pytest.mark.parametrize(
    "options, cause",
    [
        (dict(encoder_learned_pos=True), "--encoder-learned-pos"),
        (dict(layernorm_embedding=True), "--layernorm-embedding"),
        (dict(activation_fn="tanh"), "activation is tanh"),
        (dict(decoder_embed_dim=16), "differ in width"),
        (dict(encoder_normalize_before=True), "only one of its stacks"),
        (dict(arch="lstm", criterion=""), "LSTMModel"),
    ],
)
def test_a_stock_model_that_cannot_be_loaded_is_refused_by_name(options, cause):
    with pytest.raises(UserError, match=cause):
        from_fairseq.load(stock_model(**options))


def test_an_encoder_that_computes_something_else_is_refused():
    model = stock_model()
    model.encoder.layers[0].activation_fn = torch.tanh
    with pytest.raises(UserError, match="computes something else"):
        student_of(from_fairseq.load(model))


@pytest.mark.parametrize("options", [dict(decoder_layers=3), dict(decoder_ffn_dim=16)])
def test_a_block_that_the_teacher_cannot_fill_is_never_frozen(options):
    teacher = from_fairseq.load(stock_model())
    with pytest.raises(UserError, match="--freeze 0"):
        student_of(teacher, **options)
    student_of(teacher, freeze=0, **options)
