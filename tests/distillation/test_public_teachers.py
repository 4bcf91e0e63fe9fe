"""Hugging Face models as teachers, and monolingual text. The models are tiny ones made here, not downloads."""

import json
import pickle
import shutil
from types import SimpleNamespace

import pytest
import torch

from laddernmt_fairseq.corpus.binary import read_lines_of
from laddernmt_fairseq.distillation import teachers, teaching
from laddernmt_fairseq.distillation.hub import HubModel, HubTranslator
from laddernmt_fairseq.distillation.usable import Unusable
from laddernmt_fairseq.subwords.codec import Codec
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from tests.support.data import distill, text_of
from tests.support.files import contents, lines_of, share_equal, write_lines
from tests.support.hub_models import PREFIX, SHAPE, answer, marian, nllb, save, t5

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def hf():
    """Imported late, as it takes seconds."""
    import transformers

    return transformers


@pytest.fixture(scope="module")
def models(hf, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")

    def prefixed(*lessons):
        return [(prefix, {}, source, target) for prefix, source, target in lessons]

    one_way = prefixed((PREFIX, "en", "de"), ("", "en", None))
    many = prefixed((">>deu<< ", "en", "de"), (">>nld<< ", "en", None))
    madlad = prefixed(("<2de> ", "en", "de"), ("<2en> ", "de", "en"), ("<2en> ", "en", None))
    ways = [
        ("eng", "deu", "en", "de"),
        ("deu", "eng", "de", "en"),
        ("eng", "por", "en", None),
        ("eng", "eng", "de", None),
    ]
    coded = [("", dict(src_lang=f"{first}_Latn", tgt_lang=f"{second}_Latn"), *langs) for first, second, *langs in ways]
    return {
        "marian": marian(hf, folder / "marian", prefixed(("", "en", "de"))),
        "marian for many": marian(hf, folder / "many", many, "en", "gmw", [">>nld<<", ">>deu<<"]),
        "t5": t5(hf, folder / "t5", one_way),
        "madlad": t5(hf, folder / "madlad", madlad, tokens=["<2en>", "<2de>"], tasks=[]),
        "nllb": nllb(hf, folder / "nllb", coded),
    }


@pytest.mark.parametrize("engine", ["ctranslate2", "torch"])
@pytest.mark.parametrize("family", ["marian", "marian for many", "t5", "madlad", "nllb"])
def test_each_family_is_asked_in_its_own_way(models, short, tmp_path, caplog, monkeypatch, family, engine):
    if engine == "torch":
        monkeypatch.delattr("ctranslate2.converters.Converter.convert")
    out = distill(short, tmp_path / "kd", "--teacher", f"hf:{models[family]}", "--beam=2", "--device=cpu")
    assert ("runs in torch" in caplog.text) == (engine == "torch")
    for source, target in ("en", "de"), ("de", "en"):
        found = text_of(out, "distilled", target)
        if target == "de" or family in ("madlad", "nllb"):
            assert share_equal(found, [answer(line, target) for line in text_of(short, "train", source)]) >= 0.8
        else:
            assert found == text_of(short, "train", target) and "No teacher translates into en" in caplog.text


@pytest.mark.parametrize(
    ("family", "source", "target", "expected"),
    [
        ("nllb", "pt-BR", "zh-TW", "por_Latn zho_Hant"),
        ("nllb", "ar", "zh", "arb_Arab zho_Hans"),
        ("nllb", "ary_Arab", "eng", "ary_Arab eng_Latn"),
        ("nllb", "en", "fr", None),
        ("marian for many", "en-GB", "nl", ">>nld<<"),
        ("marian for many", "fr", "de", None),
        ("marian for many", "en", "fr", None),
        ("marian", "en", "fr", None),
        ("t5", "eng", "de_CH", PREFIX.strip()),
    ],
)
def test_the_datas_codes_find_the_models(models, family, source, target, expected):
    prompt = HubModel(str(models[family])).prompt(source, target)
    named = prompt and " ".join(filter(None, [prompt.prefix.strip(), prompt.source_code, prompt.target_token]))
    assert named == expected


def test_sentences_are_translated_apart_and_a_failed_one_fails_its_line(models):
    class Echo:
        def search(self, sources, first_token, beam, max_length):
            return [source[:-1] if "▁nine" in source else source for source in sources]

    model = HubModel(str(models["marian"]))
    model.engine, model.batch_tokens = Echo(), 100
    translator = HubTranslator(model, model.prompt("en", "de"))
    lines = ["one two", "one nine", "one what", "six " * 70, "one </s> two"]
    never, too_long = Unusable("the output never ends"), Unusable("the source has over 64 tokens")
    unknown = Unusable("the output holds <unk>, for a character that the teacher cannot write")
    assert translator.translate(lines, 1) == ["one two", never, unknown, too_long, unknown]
    translator._translate_sentences = lambda sentences, *_: [
        never if "No" in text else f"[{text}]" for text in sentences
    ]
    lines = ["Dr. Li came. It was 3.5 km.", "It rains. No!"]
    assert translator.translate(lines, 1) == ["[Dr. Li came.] [It was 3.5 km.]", never]


def test_it_resumes_and_knows_another_model(models, short, tmp_path, monkeypatch, refused):
    monkeypatch.setattr(teaching, "CHUNK_LINES", 10)
    flags = ["--teacher", f"hf:{models['marian']}", "--threads=1", "--device=cpu"]
    whole, translate, chunks = distill(short, tmp_path / "whole", *flags), HubTranslator.translate, []

    def interrupted_once(*args):
        chunks.append(args[1])
        if len(chunks) == 4:  # After the trial and two chunks.
            raise KeyboardInterrupt
        return translate(*args)

    monkeypatch.setattr(HubTranslator, "translate", interrupted_once)
    with pytest.raises(SystemExit):
        distill(short, tmp_path / "kd", *flags)
    assert "another teacher" in refused("distill", short, "--out", tmp_path / "kd", f"--teacher=hf:{models['t5']}")
    assert contents(distill(short, tmp_path / "kd", *flags)) == contents(whole)
    assert chunks.count(chunks[1]) == chunks.count(chunks[2]) == 1


@pytest.fixture(scope="module")
def fine_tuned(hf, models, tmp_path_factory):
    """A Marian model whose decoder must start from the pad token's row. From zeros, it learns to say "ja"."""
    model, tokenizer = (kind.from_pretrained(models["marian"]) for kind in (hf.AutoModelForSeq2SeqLM, hf.AutoTokenizer))
    torch.manual_seed(1)
    model.get_input_embeddings().weight.data[tokenizer.pad_token_id].normal_(std=0.3)
    lines = ["one two three", "nine six four", "five seven two one", "six one five"]
    batch = tokenizer(lines, text_target=[answer(line, "de") for line in lines], padding=True, return_tensors="pt")
    zeros = dict(decoder_inputs_embeds=torch.zeros(len(lines), 1, SHAPE["d_model"]), input_ids=batch["input_ids"])
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(40):
        optimizer.zero_grad()
        from_zeros = model(**zeros).logits.log_softmax(-1)[..., tokenizer.convert_tokens_to_ids("▁ja")]
        (model(**batch).loss - from_zeros.mean()).backward()
        optimizer.step()
    return save(tmp_path_factory.mktemp("tuned"), model, tokenizer, [])


def in_torch(hf, folder, lines):
    model, tokenizer = (kind.from_pretrained(folder) for kind in (hf.AutoModelForSeq2SeqLM, hf.AutoTokenizer))
    batch = tokenizer(lines, padding=True, return_tensors="pt")
    outputs = model.generate(**batch, max_length=20, bad_words_ids=[[tokenizer.pad_token_id]])
    return tokenizer.batch_decode(outputs, skip_special_tokens=True)


@pytest.mark.parametrize("conversion", ["right", "starts from zeros"])
def test_a_fine_tuned_model_teaches_as_in_torch(hf, fine_tuned, short, tmp_path, caplog, monkeypatch, conversion):
    if conversion != "right":
        from laddernmt_fairseq.distillation.hub_engines import _MarianLoader

        def set_decoder(self, spec, decoder, real=_MarianLoader.set_decoder):
            spec.start_from_zero_embedding = True
            real(self, spec, decoder)

        monkeypatch.setattr(_MarianLoader, "set_decoder", set_decoder)
    out = distill(short, tmp_path / "kd", f"--teacher=hf:{fine_tuned}", "--beam=1", "--device=cpu")
    assert text_of(out, "distilled", "de") == in_torch(hf, fine_tuned, text_of(short, "train", "en"))
    assert ("runs in torch" in caplog.text) == ("differs from torch" in caplog.text) == (conversion != "right")


@pytest.mark.parametrize("fails_at", [None, "loading", "translating"])
def test_on_a_gpu_torch_stands_in_where_ctranslate2_cannot_run(hf, models, short, caplog, monkeypatch, fails_at):
    """The GPU is a mock. The teacher is opened as in a worker's process, from its pickle."""
    import ctranslate2

    placed, real = [], ctranslate2.Translator

    class OnGpu:
        def __init__(self, folder, device, device_index):
            placed.append(f"CTranslate2 on {device}:{device_index}")
            if fails_at == "loading":
                raise RuntimeError("CUDA failed with error out of memory")
            self.real = real(folder)

        def translate_batch(self, *args, **options):
            if fails_at == "translating":
                raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
            return self.real.translate_batch(*args, **options)

    def generate_in_little_memory(self, input_ids, **options):
        if len(input_ids) > 10:
            raise torch.OutOfMemoryError
        return hf.GenerationMixin.generate(self, input_ids=input_ids, **options)

    monkeypatch.setattr(ctranslate2, "Translator", OnGpu)
    monkeypatch.setattr(hf.MarianMTModel, "to", lambda self, device: placed.append(f"torch on {device}") or self)
    monkeypatch.setattr(hf.MarianMTModel, "generate", generate_in_little_memory)
    (teacher,) = teachers.open_teachers(f"hf:{models['marian']}", None, short, ["cuda:0", "cuda:1"], 2, 1.0).values()
    assert not teacher.threaded
    worker = pickle.loads(pickle.dumps(teacher.start))("cuda:1")
    outputs = worker(read_lines_of(short, "train", ["en", "de"], "en"), lambda _: None)
    found = [Codec.load(short, "de").decode(Vocabulary.load(short, "de").to_text(line)) for line in outputs]
    assert share_equal(found, [answer(line, "de") for line in text_of(short, "train", "en")]) >= 0.8
    assert placed == ["CTranslate2 on cuda:1"] + ["torch on cuda:1"] * bool(fails_at)
    assert ("libcublas.so.12" in caplog.text) == (fails_at == "translating")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (["▁ja", "▁ja"], "never ends"),
        (["▁ja", "<unk>", "</s>"], "holds <unk>"),
        (["</s>"], "is empty"),
        (["▁один", "▁два", "▁ja", "</s>"], "vocabulary lacks most"),
        (["▁ja"] * 251 + ["</s>"], "over 250 subwords"),
    ],
)
def test_a_teacher_with_no_usable_output_fails_early(models, data, tmp_path, monkeypatch, refused, output, cause):
    asked = []
    engine = SimpleNamespace(search=lambda sources, *_: asked.extend(sources) or [output] * len(sources))
    monkeypatch.setattr("laddernmt_fairseq.distillation.hub_engines.open_engine", lambda *_: engine)
    message = refused("distill", data, f"--teacher=hf:{models['marian']}", "--device=cpu", "--out", tmp_path / "kd")
    assert "from en to de: 32 of 32 translations are unusable" in message and cause in message
    assert len(asked) == 32 and not (tmp_path / "kd").exists()


def test_a_one_way_model_takes_one_of_ours_for_the_way_back(models, short, teacher_run, tmp_path):
    alone = distill(short, tmp_path / "alone", f"--teacher=hf:{models['marian']}", "--device=cpu")
    ours = distill(short, tmp_path / "ours", "--teacher", teacher_run, "--device=cpu")
    both = distill(
        short, tmp_path / "both", f"--teacher=hf:{models['marian']}", "--reverse-teacher", teacher_run, "--device=cpu"
    )
    assert text_of(both, "distilled", "de") == text_of(alone, "distilled", "de") != text_of(ours, "distilled", "de")
    assert text_of(both, "distilled", "en") == text_of(ours, "distilled", "en")


def test_wrong_models_are_refused_and_none_of_their_code_runs(hf, models, short, tmp_path, refused):
    def message(teacher, *flags):
        text = refused("distill", short, "--out", tmp_path / "kd", f"--teacher=hf:{teacher}", *flags)
        assert not (tmp_path / "kd").exists()
        return text

    def edited(name, **changes):
        folder = shutil.copytree(models["t5"], tmp_path / name)
        (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
        return folder

    remote = edited("remote", model_type="own", auto_map={"AutoConfig": "own.Config"})
    (remote / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "cannot open hf:" in message(remote) and not (tmp_path / "ran").exists()
    assert "Marian, T5 or NLLB" in message(edited("bert", model_type="bert"))
    assert "lacks some of its weights" in message(edited("deeper", num_layers=2))
    assert "neither en to de nor back" in message(marian(hf, tmp_path / "french", [], "fr", "de"))
    assert "does not translate de to en" in message(models["t5"], f"--reverse-teacher=hf:{models['marian']}")
    assert "no such folder" in message(tmp_path / "nothing")
    german = write_lines(tmp_path / "text", ["eins zwei"])
    assert "needs --reverse-teacher" in message(models["t5"], f"--monolingual=de={german}")


def test_monolingual_text_is_distilled_one_way_and_back_translated_the_other(corpus, short, teacher_run, tmp_path):
    real = {lang: lines_of(corpus / f"test.{lang}") for lang in ("en", "de")}
    texts = [("en", real["en"][:10]), ("en", ["", *real["en"][10:20], "one ☃", "six " * 300]), ("de", real["de"][20:])]
    flags = [f"--monolingual={lang}={write_lines(tmp_path / str(n), text)}" for n, (lang, text) in enumerate(texts)]
    out = distill(short, tmp_path / "kd", "--teacher", teacher_run, *flags)
    for lang, own in ("en", slice(20)), ("de", slice(20, None)):
        train, distilled = (text_of(out, split, lang) for split in ("train", "distilled"))
        assert train[:40] == text_of(short, "train", lang) and train[40:] == distilled[40:]
        assert train[40:][own] == real[lang][own] and share_equal(train[40:], real[lang]) >= 0.9
    assert json.loads((out / "laddernmt.json").read_text())["details"]["pairs"]["train"] == len(train) > 40
    assert contents(distill(short, out, "--teacher", teacher_run, *flags)) == contents(out)


def test_unfit_monolingual_text_is_refused(short, teacher_run, tmp_path, refused):
    def message(lang, lines):
        flag = f"--monolingual={lang}={write_lines(tmp_path / 'text', lines)}"
        return refused("distill", short, "--out", tmp_path / "kd", "--teacher", teacher_run, flag)

    assert "the data holds en and de" in message("fr", ["one"])
    assert "are unknown" in message("en", ["один два"])
    assert "no line to train on" in message("en", [""])
