"""`laddernmt benchmark`, on very small models. No test looks at how long anything took."""

import json
import os
import sys
from argparse import Namespace
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
import sacrebleu
import torch
from fairseq.models.transformer import TransformerModel

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.base.errors import require
from laddernmt_fairseq.benchmark import capsules, random_models, report, suite, text, timing, training
from laddernmt_fairseq.benchmark.plan import OURS, SYSTEMS, BenchmarkPlan
from laddernmt_fairseq.benchmark.random_models import RandomModels
from laddernmt_fairseq.benchmark.system import EngineSettings, System, Workload
from laddernmt_fairseq.benchmark.timed_system import TimedSystem, Timing, open_peer
from laddernmt_fairseq.benchmark.trained_models import TrainedModels
from laddernmt_fairseq.benchmark.worker import in_worker, peak_bytes
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.config.presets import PRESETS
from laddernmt_fairseq.decoding.beam import beam_search
from laddernmt_fairseq.export.ctranslate_writer import convert, is_convertible
from laddernmt_fairseq.nn.length import shift_right
from laddernmt_fairseq.subwords.bpe import learn_codes, read_codes
from laddernmt_fairseq.subwords.symbols import FIRST_WORD
from laddernmt_fairseq.subwords.tokenizer import tokenize
from tests.support.files import lines_of, write_lines
from tests.support.models import dictionary, random_batch, small_model
from tests.support.paths import STORED
from tests.support.toy import SMALL

ctranslate2 = pytest.importorskip("ctranslate2")

STORED_TEXT = ["--input", STORED / "text.en", "--ref", STORED / "text.de"]
STOCK = dict(encoder_embed_dim=32, encoder_ffn_embed_dim=64, encoder_layers=1, decoder_layers=2)
STOCK |= dict(encoder_attention_heads=2, decoder_attention_heads=4)
PLAN = BenchmarkPlan(
    (), (), sentences=1, batched_sentences=2, repeats=2, threads=1, device="cpu", tune=False, update_tokens=256
)


@pytest.fixture
def small(monkeypatch):
    for arch in *OURS, *capsules.ARCHS:
        monkeypatch.setitem(PRESETS, arch, PRESETS[arch].but(**SMALL))
    monkeypatch.setattr(random_models, "STOCK_OPTIONS", random_models.STOCK_OPTIONS | STOCK)
    monkeypatch.setattr(text, "VOCABULARY_SIZE", 1024)


@pytest.fixture(scope="module")
def sentences(tmp_path_factory):
    pairs = text.read_text(None, None, "utf-8").pairs[:200]
    codes = learn_codes(Counter(word for pair in pairs for word in tokenize(" ".join(pair))), 200)
    return text.Corpus(text.Text("text", pairs), tmp_path_factory.mktemp("benchmark") / "data", codes, 1024)


@pytest.fixture
def benchmark(capsys):
    def result(*args):
        main(["benchmark", "--sentences=1", "--repeats=1", "--threads=1", "--json", *map(str, args)])
        return json.loads(capsys.readouterr().out)

    return result


def stock_model(**options):
    task = Namespace(source_dictionary=dictionary(30), target_dictionary=dictionary(37, "t"))
    return TransformerModel.build_model(Namespace(**STOCK | options), task).eval()


VARIED = dict(activation_fn="gelu", layernorm_embedding=True, no_scale_embedding=True)
VARIED |= {f"{stack}_{name}": True for stack in ("encoder", "decoder") for name in ("normalize_before", "learned_pos")}
TRANSFORMERS = {
    "stock": stock_model,
    "stock with other options": lambda: stock_model(**VARIED),
    "ours": lambda: small_model("dual_transformer").direction("de"),
    "ours with narrow heads": lambda: small_model("dual_transformer", attention_head_dim=8).direction("de"),
}


@pytest.mark.parametrize("kind", TRANSFORMERS)
@torch.no_grad()
def test_a_converted_model_gives_fairseqs_scores_and_output(kind, tmp_path):
    model = TRANSFORMERS[kind]()
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter += 0.2 * torch.randn_like(parameter)
    assert is_convertible(model)
    convert(model, tmp_path / "model", precision="float32")
    converted = ctranslate2.Translator(str(tmp_path / "model"), intra_threads=1)
    for length in 3, 9:
        source, target = random_batch([length]), random_batch([length + 1], seed=1)
        words = [[model.encoder.dictionary[token] for token in source[0]]]
        expected = model(source, None, shift_right(target))[0].log_softmax(-1).gather(-1, target[..., None])
        (scored,) = converted.score_batch(words, [[model.decoder.dictionary[token] for token in target[0, :-1]]])
        assert scored.log_probs == pytest.approx(expected.flatten().tolist(), abs=1e-3)

        greedy = [model.decoder.dictionary[token] for token in beam_search(model, source, 1)[0][:-1]]
        banned = [["<pad>"], ["<unk>"]]
        (found,) = converted.translate_batch(
            words, beam_size=1, max_decoding_length=2 * source.size(1) + 10, suppress_sequences=banned
        )
        assert found.hypotheses[0] == greedy


def test_a_model_with_other_parts_is_not_converted():
    assert not is_convertible(small_model("dual_capsule_transformer", capsule_dim=8).direction("en"))
    assert not is_convertible(stock_model(activation_fn="tanh"))
    assert not is_convertible(stock_model(no_token_positional_embeddings=True))


def peer_outputs(system, sources, lengths, batch_tokens=None):
    peer = open_peer(system, EngineSettings(1, batch_tokens=batch_tokens))
    peer.lengths = iter(lengths)
    outputs = dict(peer.translate(sources, text.LANGS, None, 1))
    return [outputs[row][0] for row in range(len(sources))]


@pytest.mark.parametrize("key", ["fairseq", "ct2_beam", "ct2_shallow_shortlist"])
def test_a_random_peer_is_held_to_the_references_length(key, small, sentences, tmp_path):
    system, sources = RandomModels(sentences, tmp_path).system(key, "cpu"), list(sentences.sources[:3])
    assert list(map(len, peer_outputs(system, sources, [9, 1, 5]))) == [9, 1, 5]
    assert list(map(len, peer_outputs(system, sources, [9, 1, 5], batch_tokens=1000))) == [5, 5, 5]


def test_ctranslate2_keeps_to_our_shortlist(small, sentences, tmp_path, monkeypatch):
    # With tied embeddings, a random model only repeats itself.
    monkeypatch.setitem(random_models.STOCK_OPTIONS, "share_all_embeddings", False)
    models, sources = RandomModels(sentences, tmp_path), list(sentences.sources[:8])
    models.shortlist = lists = replace(models.shortlist, common=models.shortlist.common[:20])
    system = models.system("ct2_greedy_shortlist", "cpu")

    def written(system):
        return [{word for word in line if word >= FIRST_WORD} for line in peer_outputs(system, sources, [20] * 8)]

    allowed = [set(lists.words(source)) for source in sources]
    assert all(map(set.issubset, written(system), allowed))
    assert not any(map(set.issubset, written(replace(system, shortlist=False)), allowed))
    assert set().union(*written(system)) & set(lists.common) and set().union(*written(system)) - set(lists.common)


@pytest.mark.slow
def test_a_random_length_head_refines_drafts_of_full_length(sentences, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "ladder_lanmt", PRESETS["ladder_lanmt"].but(encoder_layers=1, decoder_layers=1))
    system = RandomModels(sentences, tmp_path).system("ladder_lanmt", "cuda")  # A run, which the CPU can open too.
    lines, _, targets = zip(*sentences.rows[:10], strict=True)
    drafts = Translator.load(system.path).drafts(lines, "src", **system.options)
    assert {len(passes) for passes in drafts} == {4}
    for texts in zip(*drafts, strict=True):
        assert sum(len(line.split()) for line in texts) == pytest.approx(sum(map(len, targets)), rel=0.2)


def test_a_sample_spreads_over_the_lengths():
    pairs = [("x" * length, "") for length in range(100, 0, -1)]
    assert sorted(len(line) for line, _ in text.sample(pairs, 5)) == [11, 31, 51, 71, 91]
    assert sorted(text.sample(pairs, 500)) == sorted(pairs)


def test_systems_take_turns_with_their_best_settings_and_never_see_a_line_twice(monkeypatch):
    calls = []

    def open_timer(system, settings):
        seen = set()

        def time(job):
            (lines,) = job.calls
            assert not seen & set("abc") & set(lines)
            seen.update(lines)
            calls.append((system.name, len(lines)))
            return Timing(abs((settings.batch_tokens or 0) - 1024) + len(calls), ["a b"], 2.0, 1.0)

        return nullcontext(time)

    monkeypatch.setattr(timing, "open_timer", open_timer)
    systems = [System(engine, engine, Path(), Path(), text.LANGS) for engine in ("ctranslate2", "laddernmt")]
    runners = timing.race("", systems, Workload.of(["a", "b", "c"], batched=True), replace(PLAN, repeats=3))
    assert [name for name, lines in calls if lines == 3][-6:] == ["ctranslate2", "laddernmt"] * 3
    peer, ours = timing.compared([runner.row() for runner in runners])
    assert peer["settings"].endswith("1024 tokens") and len(peer["tried_ms"]) == 4
    assert [peer[key] for key in ("min_ms", "median_ms", "max_ms")] == [10, 14, 18]
    assert ours["speed_up"] == 14 / (1024 + 16)


def test_at_batch_1_they_take_turns_within_a_repeat(monkeypatch):
    calls = []

    def open_timer(system, settings):
        def time(job):
            calls.append(system.name)
            return Timing(sum(job.lengths) / len(job.calls), [line for (line,) in job.calls], 1.0, 1.0)

        return nullcontext(time)

    monkeypatch.setattr(timing, "open_timer", open_timer)
    lines = list(map(str, range(25)))
    both = [
        timing.Contestant(System(name, "laddernmt", Path(), Path(), text.LANGS), EngineSettings(1)) for name in "ab"
    ]
    first, _ = timing.take_turns("", both, Workload.of(lines, False, list(range(25))), repeats=1)
    assert "".join(calls) == "aabb" * 9
    assert first.timings == [Timing(12, lines, 1, 1)]


def test_a_trained_model_is_timed_with_the_default_options():
    model, lines = STORED / "native_model", ["One two. Three http://a.example four!"]
    timed = TimedSystem(System("it", "laddernmt", model, model, Direction("en", "de")), EngineSettings(1))
    translate = partial(Translator.load(model).translate, lines, "en")
    found = timed(Workload([lines]))
    assert found.outputs == translate() != translate(split=False, protect=False)
    assert found.subwords == timed(Workload([lines])).subwords


def test_a_workers_refusal_and_its_death_reach_the_user():
    with pytest.raises(UserError, match="no good"), in_worker("it", require, False, "no good"):
        pass
    with pytest.raises(OSError, match="it ended with code 3"), in_worker("it", os._exit, 3):
        pass


def test_a_worker_is_fresh_keeps_what_it_built_and_ends_with_its_context():
    with in_worker("it", partial, eval) as evaluate:
        assert evaluate("'torch' in __import__('sys').modules") is False
        pid = evaluate("__import__('os').getpid()")
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.slow
def test_one_run_covers_every_system(small, in_process, benchmark, tmp_path):
    parts = ["single", "batched", "fastest", "start"]
    result = benchmark(*STORED_TEXT, "--batched-sentences=2", "--plot", tmp_path / "a.svg", "--parts", *parts)
    assert result.keys() >= {"text", "sentences", "mean_subwords", "repeats", "threads", "processor", "weights"}
    names = [row["name"] for row in result["systems"]]
    assert names[:2] == ["fairseq Transformer, beam 5, fp32", "ladder_fullynat, native int8, search"]
    assert ["candidates" in row for row in result["systems"]] == ["search" in name for name in names]
    assert 1 <= result["systems"][1]["candidates"] <= 8 and result["kernels"] in report.table(result)
    assert len(set(names)) == len(SYSTEMS)
    for rows in result["batched"]["systems"], result["start"]:
        assert [row["name"] for row in rows] == names
    for race in result, result["batched"], result["fastest_single"], result["fastest_batched"]:
        for row in race["systems"]:
            assert row["speed_up"] == race["systems"][0]["median_ms"] / row["median_ms"]
    assert all(len(row["tried_ms"]) == 4 for row in result["batched"]["systems"] if "CTranslate2" in row["name"])
    assert [row["name"] for row in result["fastest_batched"]["systems"]] == [names[-1], names[3]]
    drawn = "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert report.table(result).count(names[-1]) == drawn.count(names[-1]) == 5


def test_without_ctranslate2_the_rest_runs(small, in_process, benchmark, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    result = benchmark(*STORED_TEXT, "--parts", "single", "--systems", "fairseq", "ct2_greedy")
    assert [row["name"] for row in result["systems"]] == ["fairseq Transformer, beam 5, fp32"]
    assert result["systems"][0]["output_subwords"] == result["mean_reference_subwords"]
    assert result["systems"][0]["peak_mb"] > 10 and "`benchmark` extra" in caplog.text


def test_a_system_is_timed_in_a_fresh_process(benchmark, monkeypatch):
    monkeypatch.setattr(TimedSystem, "__call__", lambda *_: pytest.fail("timed in the test's own process"))
    result = benchmark(*STORED_TEXT, "--parts=models", "-s=en", "--model", STORED / "native_model")
    (row,) = result["models_batched"]["systems"]
    assert row["bleu"] == pytest.approx(100) and 10 < row["peak_mb"] < peak_bytes() / 1e6


def test_trained_models_have_their_bleu_beside_their_speed(in_process, benchmark, caplog, tmp_path):
    paths = [STORED / "model", STORED / "run", STORED / "capsule_average.pt"]
    # These models make no mistake, so every other reference is written backwards.
    references = lines_of(STORED / "text.de")
    references[::2] = [" ".join(line.split()[::-1]) for line in references[::2]]
    files = ["--input", STORED / "text.en", "--ref", write_lines(tmp_path / "text.de", references)]
    result = benchmark(*files, "--parts=models", "-s", "en", *(f"--model={path}" for path in paths))
    for path, row in zip(paths, result["models_batched"]["systems"], strict=True):
        outputs = Translator.load(path).translate(lines_of(STORED / "text.en"), "en")
        assert 20 < row["bleu"] == sacrebleu.corpus_bleu(outputs, [references]).score < 80
    assert "CTranslate2 is left out" in caplog.text


@pytest.mark.slow
def test_a_stock_checkpoint_also_runs_through_ctranslate2(small, in_process, sentences, benchmark, refused, tmp_path):
    path = RandomModels(sentences, tmp_path).system("fairseq", "cpu").path
    (tmp_path / "text").write_text("The dog sleeps.\n")
    flags = ["--parts=models", "--model", path, "-s", "src", "--model-input", tmp_path / "text"]
    assert "as --data" in refused("benchmark", *flags, "--data", tmp_path / "gone")
    rows = benchmark(*flags, "--data", sentences.folder)["models_batched"]["systems"]
    assert ["CTranslate2" in row["name"] for row in rows] == [False, True, True, True]
    assert "shortlist" in rows[-1]["name"] and "bleu" not in rows[0]


@pytest.mark.slow
def test_the_gpus_systems_are_torch_models(small, sentences, tmp_path, monkeypatch):
    """All of --device cuda but the device."""

    def on_the_cpu(system, settings):
        assert system.path.suffix == ".pt" or list(system.path.glob("*.pt")), f"{system.name} is no torch model"
        return TimedSystem(system, EngineSettings(1, 1, settings.batch_tokens))

    monkeypatch.setattr(timing, "TimedSystem", on_the_cpu)
    plan = replace(PLAN, parts=("single", "batched"), systems=SYSTEMS, repeats=1, device="cuda", tune=True)
    result = suite._base_size(sentences, tmp_path, plan, ctranslate2=False)
    for rows in result["systems"], result["batched"]["systems"]:
        assert [row["name"].split(",")[0] for row in rows] == ["fairseq Transformer", *OURS]
        assert len(rows[0]["tried_ms"]) == 2 and "peak_mb" not in rows[0]


def test_training_is_measured_in_the_real_trainer(sentences, tmp_path):
    row = training._throughput(training.Size("ladder_fullynat_tiny", sentences, 256, 1), True, tmp_path, repeats=2)
    (log,) = tmp_path.glob("*/train.log")
    logged = [float(json.loads(line.split(" | ")[-1])["wps"]) for line in lines_of(log) if "| train_inner |" in line]
    assert [row["min_tokens_a_second"], row["max_tokens_a_second"]] == sorted(logged[1:])
    assert "'_name': 'adam'" in log.read_text() and "'cpu_plain': True" in log.read_text()


@pytest.mark.slow
def test_capsules_are_compared_with_the_plain_transformer(small, in_process, benchmark, monkeypatch):
    monkeypatch.setitem(PRESETS, capsules.ARCHS[1], PRESETS[capsules.ARCHS[1]].but(capsule_dim=8))
    monkeypatch.setattr(capsules, "STEP_TOKENS", 1000)
    result = benchmark(*STORED_TEXT, "--capsules", "--bpe-codes", STORED / "run/bpe.codes")
    assert [row["speed_up"] == 1 for row in result["systems"]] == [True, False] * 2
    assert all(gb > 0.001 for gb in result["training_step"]["gb"].values())
    assert "Memory of a training step" in report.table(result)


@pytest.mark.parametrize("line_end", ["\r\n", "  \n", "\n\n", "\n \n"])
def test_bpe_codes_are_read_as_an_editor_may_save_them(tmp_path, line_end):
    codes = (STORED / "run/bpe.codes").read_text()
    (tmp_path / "codes").write_bytes(codes.replace("\n", line_end).encode("utf-8-sig"))
    assert read_codes(tmp_path / "codes") == codes


def test_a_broken_merge_is_refused_by_its_line(tmp_path, refused):
    (tmp_path / "codes").write_text("#version: 0.2\n\na b\na b c\n")
    assert "line 4: a merge has two parts" in refused("benchmark", "--bpe-codes", tmp_path / "codes")


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--ref", "a"], "--ref needs --input"),
        (["--model", "a", *STORED_TEXT], "needs -s"),
        (["--model", "a", "-s", "en"], "needs --input"),
        (["--model", "a", "-s", "en", *STORED_TEXT], "no such run"),
        (["--model", STORED / "model", "-s", "fi", *STORED_TEXT], "not 'fi'"),
        (["--bpe-codes", STORED / "text.en"], "not a file of BPE codes"),
        (["--data", "a"], "need --model"),
        (["--plot", "a.doc"], "must end in"),
        (["--plot", "nowhere/a.png"], "no such folder"),
        (["--capsules", "--parts", "start"], "--capsules takes no"),
        (["--device=cuda", "--parts", "training"], "has only the --parts"),
        (["--parts", "models"], "nothing to time"),
    ],
)
def test_mistakes_are_refused_before_any_timing(flags, message, refused):
    assert message in refused("benchmark", *flags)


@pytest.mark.parametrize(
    ("keys", "engines"),
    [(["ct2_greedy", "ladder_lanmt"], ["ctranslate2"]), (["ladder_lanmt"], ["fairseq", "ctranslate2", "ctranslate2"])],
)
def test_systems_picks_the_peers_of_a_trained_transformer_if_it_names_any(teacher_run, tmp_path, keys, engines):
    systems = TrainedModels([teacher_run], "en", None, keys=keys).systems(tmp_path, "cpu", ctranslate2=True)
    assert [system.engine for system in systems] == engines and systems[-1].beam == 1
