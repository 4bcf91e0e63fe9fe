"""The native engine against the torch model that it mirrors, with random weights."""

import copy
import os
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from laddernmt_fairseq import UserError
from laddernmt_fairseq.decoding.generator import RefinementGenerator
from laddernmt_fairseq.decoding.ngram_file import pack
from laddernmt_fairseq.decoding.ngrams import estimate
from laddernmt_fairseq.decoding.options import DecodingOptions
from laddernmt_fairseq.export import native_weights
from laddernmt_fairseq.export.calibration import measure_ranges
from laddernmt_fairseq.export.engines import teacher_forms
from laddernmt_fairseq.export.native_writer import write_native
from laddernmt_fairseq.export.quantize import quantize_for_short_sums
from laddernmt_fairseq.export.shortlist import Shortlist
from laddernmt_fairseq.native._engine import Engine, LanguageModel, Model, Search, Translations, usable_kernels
from laddernmt_fairseq.native.tensors import serialise
from laddernmt_fairseq.nn.posteriors import no_noise
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.subwords.symbols import BLANK, EOS, FIRST_WORD
from tests.support.files import share_equal
from tests.support.models import dictionary, small_model

LANGS = ["de", "en"]
# More than one piece of logits, and no multiple of a block.
SIZE = 1300
rng = random.Random(0)
SOURCES = [[*(rng.randrange(FIRST_WORD, SIZE) for _ in range(length)), EOS] for length in [0, 1, 40, *range(2, 23)]]
DRAFTS = [source[:-1] for source in reversed(SOURCES)]
SHORTLIST = Shortlist(np.arange(FIRST_WORD, 260), np.random.default_rng(0).integers(260, SIZE, (SIZE, 24)))
LM = LanguageModel(pack(estimate([np.concatenate(SOURCES)], SIZE)))
SEARCH = Search(LM, 8, 0, 0.3, 1.5)
WIDE = dict(embed_dim=256, ffn_dim=192, attention_heads=3, attention_head_dim=64)
T5 = dict(norm="rms", positions="distances", prefix_length=3, copy_source=1)
GELU = dict(activation="gelu", positions="fairseq_sinusoids", prefix_length=2)


@pytest.fixture(scope="module")
def text_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    for lang in LANGS:
        dictionary(SIZE).save(str(folder / f"dict.{lang}.txt"))
    return folder


def stress_the_forms(model):
    """Let norms, activations and biases sway the output. Softer attention keeps the rounding errors small."""
    for name, parameter in model.named_parameters():
        if name.endswith(("biases", "own")):
            parameter.normal_(std=2 if "distance" in name else 0.3)
        elif name.endswith("feed_forward.output.weight"):
            parameter.mul_(15)
        elif name.endswith("norm.weight"):
            parameter.uniform_(0.5, 1.2)
        elif name.endswith("query.weight"):
            parameter.div_(4)


@pytest.fixture(scope="module")
def converted(text_folder):
    """Return a torch model, and the tensors of both its directions."""

    @cache
    def convert(arch, shortlisted=False, **options):
        model = small_model(arch, words=SIZE, posterior_layers=1, **options)
        with torch.no_grad():
            model.head_from("de").from_slots.raw_spread.fill_(0.6)
            if options.get("copy_source") and model.cfg.head == "length":
                model.head_from("de").from_source.raw_spread.fill_(1.5)
            if teacher_forms(model.cfg):
                stress_the_forms(model)
            # So that the latent, and its standard deviations, sway the output far more than rounding does.
            for lang in LANGS:
                model.encoder_from(lang).prior.weight.mul_(3)
            ranges = measure_ranges(model, text_folder)
        lists = SHORTLIST if shortlisted else None
        return model, [native_weights.direction_tensors(model, lang, ranges, lists) for lang in LANGS]

    return convert


def engine_of(tensors, threads=1, kernels=""):
    return Engine(*(Model(serialise(each)) for each in tensors), threads, kernels)


def source_and_latent(model, tokens, draft):
    source = model.read("de", torch.tensor([tokens]))
    if draft is None:
        return source, model.posterior.draw_prior(source, no_noise)
    return source, model.posterior.infer(source, model.read("en", torch.tensor([[*draft, EOS]])), no_noise).latent


@torch.no_grad()
def torch_logits(model, source, draft=None, slots=None):
    """A length head decodes on this many `slots`, and its EOS is a second blank."""
    head, inputs = model.head_from("de"), source_and_latent(model, source, draft)
    if head.has_ctc_slots:
        return F.linear(head.states(*inputs)[0][0], *head.output.matrix())
    logits = F.linear(head.states(*inputs, torch.tensor([slots]))[0], *head.output.matrix())
    logits[:, BLANK] = logits[:, [BLANK, EOS]].amax(1)
    return logits


def errors(lattice, logits):
    """Those of the blank's and the candidates' logits, as shares of the logits' spread."""
    found = [(row, *each) for row, (blank, words) in enumerate(lattice.slots) for each in [(BLANK, blank), *words]]
    rows, words, scores = zip(*found, strict=True)
    assert len(lattice.slots) == len(logits)
    return (torch.tensor(scores) - logits[rows, words]).abs() / logits.std()


@pytest.mark.parametrize(
    "arch, options",
    [
        ("ladder_fullynat", {}),
        ("ladder_fullynat", {"latent_dim": 0}),
        ("ladder_fullynat", {"latent_slots": 7, "upsample": 2, "fusion": "product", "share_ratio": 1.0}),
        ("ladder_fullynat", {"embed_dim": 70, "attention_heads": 3, "attention_head_dim": 72, "latent_dim": 20}),
        ("ladder_fullynat_fast_tiny", {"encoder_layers": 2, "decoder_layers": 2}),
        ("vnmt_nat_fullynat", {}),
        ("vnmt_nat_fullynat", {"latent_dim": 0}),
        ("ladder_lanmt", {"share_ratio": 0.5}),
        ("ladder_lanmt", {"latent_slots": 0, "copy_source": 1, "cross_attention": 0, "embed_dim": 70}),
        ("vnmt_nat_lanmt", {}),
        ("vnmt_nat_lanmt", {"latent_dim": 0, "copy_source": 1}),
        ("ladder_fullynat", {"norm": "rms"}),
        ("ladder_fullynat", {"post_norm": 1, "activation": "swish"}),
        ("ladder_fullynat", GELU),
        ("fullynat_student", T5),
        ("fullynat_student", T5 | {"activation": "gated_gelu", "embed_dim": 70, "ffn_dim": 100, "upsample": 3}),
        ("fullynat_student", {"post_norm": 1, "norm": "rms"}),
        ("vnmt_nat_lanmt", T5 | {"activation": "gated_gelu", "compose_words": 1, "tie_embeddings": "none"}),
        ("vnmt_nat_lanmt", {"post_norm": 1, "positions": "fairseq_sinusoids", "copy_source": 1}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_both_passes_give_the_models_logits(converted, arch, options):
    model, tensors = converted(arch, **options)
    engine, first, refined, stale = engine_of(tensors), [], [], []
    for source, draft, lattice, again in zip(
        SOURCES, DRAFTS, engine.lattices(SOURCES), engine.lattices(SOURCES, DRAFTS), strict=True
    ):
        first.append(errors(lattice, torch_logits(model, source, None, len(lattice.slots))))
        refined.append(errors(again, torch_logits(model, source, draft, len(again.slots))))
        stale.append(errors(again, torch_logits(model, source, None, len(again.slots))))
    first, refined, stale = (torch.cat(each).mean() for each in (first, refined, stale))
    assert first < 0.05 and refined < 0.05
    assert stale > 4 * refined or not model.cfg.latent_dim


@pytest.mark.parametrize(
    "options, form, other",
    [({"norm": "rms"}, "norm", 0), (GELU, "activation", 2), (GELU, "positions", 0)],
    ids=str,
)
def test_a_similar_form_is_told_apart(converted, options, form, other):
    model, (tensors, reverse) = converted("ladder_fullynat", **options)
    wrong = tensors | {f"{stack}.shape.{form}": other for stack in ("encoder", "decoder")}
    logits = torch_logits(model, SOURCES[2])
    right, wrong = (errors(*engine_of([each, reverse]).lattices([SOURCES[2]]), logits) for each in (tensors, wrong))
    assert wrong.mean() > 3 * right.mean()


@pytest.mark.parametrize("kernels", usable_kernels())
def test_positions_beyond_the_largest_distance_share_its_bias(converted, text_folder, kernels):
    model, source = copy.deepcopy(converted("fullynat_student", **T5)[0]), [*sum(DRAFTS, []), EOS]
    with torch.no_grad():
        model.head_from("de").stack.distance_biases[:, 0] = 6
        ranges = measure_ranges(model, text_folder)
    engine = engine_of([native_weights.direction_tensors(model, lang, ranges, None) for lang in LANGS], 1, kernels)
    assert len(source) > 256 and errors(*engine.lattices([source]), torch_logits(model, source)).mean() < 0.04


@torch.no_grad()
@pytest.mark.parametrize("scale", [0.5, 1.06, 2])
@pytest.mark.parametrize("arch", ["ladder_lanmt", "vnmt_nat_lanmt"])
def test_a_length_head_predicts_the_models_lengths(converted, text_folder, arch, scale):
    model = copy.deepcopy(converted(arch)[0])
    head = model.head_from("de")
    head.offset.bias.zero_()  # Now every offset is possible, also one that leaves no slot.
    ranges = measure_ranges(model, text_folder)
    engine = engine_of([native_weights.direction_tensors(model, lang, ranges, None) for lang in LANGS])
    found = [len(each.slots) for drafts in ([], DRAFTS) for each in engine.lattices(SOURCES, drafts, scale)]
    expected = [
        max(
            1,
            round(
                (len(source) + int(head.offset_logits(*source_and_latent(model, source, draft)).argmax()) - 50) * scale
            ),
        )
        for source, draft in [*zip(SOURCES, [None] * len(SOURCES), strict=True), *zip(SOURCES, DRAFTS, strict=True)]
    ]
    assert share_equal(found, expected) > 0.85 and len(set(expected)) > 5


def test_a_length_head_merges_repeats_and_drops_eos_as_the_model_does(converted, text_folder):
    model = copy.deepcopy(converted("ladder_lanmt")[0])
    with torch.no_grad():
        # With only a few likely symbols, there are many repeats and few near ties.
        model.head_from("de").output.table.weight[: FIRST_WORD + 2] *= 20
        ranges = measure_ranges(model, text_folder)
    engine = engine_of([native_weights.direction_tensors(model, lang, ranges, None) for lang in LANGS])
    generator = RefinementGenerator("de", DecodingOptions(refinements=1, length_scale=1.2))
    histories = [generator.search(model, model.read("de", torch.tensor([source])))[0][0] for source in SOURCES]
    expected = [[draft.tokens.tolist()[:-1] for draft in history] for history in histories]
    assert share_equal(engine.translate(SOURCES, Search(length_scale=1.2), 1, True, 64), expected) > 0.6
    assert len({str(drafts) for drafts in expected}) > 10


def test_a_length_head_takes_no_pins_and_no_beam(converted):
    engine = engine_of(converted("ladder_lanmt")[1])
    for search, pins in (SEARCH, []), (Search(), [[(FIRST_WORD, 0)]]):
        with pytest.raises(ValueError, match="length head"):
            engine.translate([[EOS]], search, 0, True, 1, pins)


@pytest.mark.parametrize("kernels", usable_kernels())
@pytest.mark.parametrize("shortlisted", [False, True])
def test_the_candidates_are_the_best_allowed_words(converted, shortlisted, kernels):
    model, tensors = converted("ladder_fullynat_fast_tiny", shortlisted)
    regrets = []
    for source, lattice in zip(SOURCES, engine_of(tensors, kernels=kernels).lattices(SOURCES), strict=True):
        allowed = SHORTLIST.words(source).tolist() if shortlisted else list(range(FIRST_WORD, SIZE))
        logits = torch_logits(model, source)
        for row, (_, candidates) in zip(logits, lattice.slots, strict=True):
            words = [word for word, _ in candidates]
            assert len(set(words)) == len(words) and set(words) <= set(allowed)
            regrets.append((row[allowed].topk(len(words)).values - row[words]).abs() / logits.std())
    assert torch.cat(regrets).max() < 0.3 and max(map(len, regrets)) == 8


@pytest.mark.parametrize("kernels", usable_kernels())
@pytest.mark.parametrize(
    "arch, shortlisted, forms",
    [
        ("ladder_fullynat", False, {}),
        ("ladder_fullynat_fast", True, {}),
        ("vnmt_nat_lanmt_tiny", True, {}),
        ("fullynat_student", True, T5 | {"activation": "gated_gelu"}),
    ],
)
@pytest.mark.slow
def test_a_sentence_depends_neither_on_its_batch_nor_on_the_threads(converted, arch, shortlisted, forms, kernels):
    _, tensors = converted(arch, shortlisted, **WIDE, **forms)
    engines = [engine_of(tensors, threads, kernels) for threads in (1, 2, 3)]
    logits = [lattice.slots for lattice in engines[0].lattices(SOURCES)]
    search, refinements = (Search(), 1) if "lanmt" in arch else (SEARCH, 0)
    drafts = engines[0].translate(SOURCES, search, refinements, True, 64)
    for engine in engines:
        assert [lattice.slots for lattice in engine.lattices(SOURCES[::-1])] == logits[::-1]
        assert [engine.lattices([source])[0].slots for source in SOURCES] == logits
        assert engine.translate(SOURCES, search, refinements, True, 3) == drafts


def test_a_job_gives_way_at_its_deadline_and_may_be_dropped_half_done(converted):
    tensors = converted("ladder_fullynat")[1]
    expected = engine_of(tensors, 1).translate(SOURCES, SEARCH, 0, True, 64)
    alone = Translations(engine_of(tensors, 1), SOURCES, SEARCH, 0, True, 1, [])
    *early, last = (alone.results_within(0) for _ in range(len(SOURCES) + 1))
    assert early == [None] * len(SOURCES) and last == expected
    jobs = [Translations(engine_of(tensors, 3), SOURCES, SEARCH, 0, True, 1, []) for _ in range(20)]
    del jobs[::2]
    assert [job.results_within(1000) for job in reversed(jobs)] == [expected] * 10


@pytest.mark.parametrize("columns", [5, 64, 200])
def test_four_pairs_of_products_fit_in_16_bits_whatever_the_inputs(columns):
    matrix = torch.cat([torch.randn(200, columns), torch.rand(9, columns), -torch.ones(1, columns), torch.eye(columns)])
    integers, scales = quantize_for_short_sums(matrix)
    assert ((integers * scales[:, None] - matrix).abs() <= 0.501 * scales[:, None]).all()
    for row in integers.tolist():
        highest, lowest = Counter(), Counter()
        for column, weight in enumerate(row):
            (highest if weight > 0 else lowest)[column // 16, column // 2 % 2] += 255 * abs(weight)
        largest = max([*highest.values(), *lowest.values()])
        assert largest < 2**15 and (largest > 0.9 * 2**15 or max(map(abs, row)) > 60)


@pytest.mark.parametrize("kernels", usable_kernels())
def test_summing_four_pairs_in_16_bits_changes_no_score(converted, kernels):
    tensors = converted("ladder_fullynat_fast", True)[1]
    unmarked = [{name: value for name, value in each.items() if name != "four_pairs_fit"} for each in tensors]
    quick, plain = (engine_of(each, 1, kernels).lattices(SOURCES) for each in (tensors, unmarked))
    assert unmarked[0].keys() < tensors[0].keys() and [each.slots for each in quick] == [each.slots for each in plain]


@pytest.mark.parametrize("search", [SEARCH, Search(), Search(None, 0, 3)])
def test_a_pinned_word_is_written_exactly_once(converted, search):
    engine = engine_of(converted("ladder_fullynat")[1])
    free = [drafts[0] for drafts in engine.translate(SOURCES, search, 0, True, 64)]
    # A word that the model writes most often, and one that it does not write.
    wanted = [{*sorted(words, key=words.count)[-1:], max(set(range(FIRST_WORD, SIZE)) - set(words))} for words in free]
    pins = [[(word, len(source) // 2) for word in words] for source, words in zip(SOURCES, wanted, strict=True)]
    for words, drafts in zip(wanted, engine.translate(SOURCES, search, 1, False, 64, pins), strict=True):
        assert all(draft.count(word) == 1 for draft in drafts for word in words)
    assert engine.translate(SOURCES, search, 0, True, 64, [[]] * len(SOURCES)) == [[words] for words in free]
    for wrong in [[(SIZE, 0)]], [[(EOS, 0)]], [[(FIRST_WORD, 1)]], [[], []]:
        with pytest.raises(ValueError, match="pin"):
            engine.translate([[EOS]], search, 0, True, 1, wrong)


def test_each_refinement_reads_the_last_draft(converted):
    engine = engine_of(converted("ladder_fullynat", decoder_layers=2)[1])
    forced, stopped = (engine.translate(SOURCES, SEARCH, 4, stop_early, 64) for stop_early in (False, True))
    for source, drafts, shorter in zip(SOURCES, forced, stopped, strict=True):
        assert drafts[1:] == [SEARCH.best(*engine.lattices([source], [draft]))[0] for draft in drafts[:-1]]
        settled = next((step for step in range(1, 5) if drafts[step] == drafts[step - 1]), 4)
        assert shorter == drafts[: settled + 1]
    assert len(set(map(len, stopped))) > 1


def test_python_threads_can_share_an_engine(converted):
    engine = engine_of(converted("ladder_fullynat", **WIDE)[1], threads=2)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda source: engine.translate([source], SEARCH, 0, True, 1)[0], SOURCES * 4))
    assert found == engine.translate(SOURCES, SEARCH, 0, True, 64) * 4


def test_a_call_releases_the_gil(converted):
    engine, go, ran = engine_of(converted("ladder_fullynat")[1]), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the other thread runs only if this one lets go.
    try:
        go.set()
        assert any(engine.translate(SOURCES, SEARCH, 0, True, 64) and ran for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_idle_threads_sleep(converted):
    def states(tasks):
        return {(task / "stat").read_text().rpartition(") ")[2][0] for task in tasks}

    engine, before = engine_of(converted("ladder_fullynat")[1], threads=5), set(Path("/proc/self/task").iterdir())
    engine.translate(SOURCES, SEARCH, 0, True, 1)
    helpers = set(Path("/proc/self/task").iterdir()) - before
    assert len(helpers) == 4 and any(time.sleep(0.05) or states(helpers) == {"S"} for _ in range(200))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_use_the_parents_engine(converted):
    engine = engine_of(converted("ladder_fullynat")[1], threads=2)
    expected = engine.translate(SOURCES, SEARCH, 0, True, 1)
    if (child := os.fork()) == 0:
        os._exit(engine.translate(SOURCES, SEARCH, 0, True, 1) != expected)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.slow
def test_each_tensor_is_checked_by_name(converted):
    student = T5 | dict(post_norm=1, activation="swish", latent_dim=4)
    for arch, forms in ("ladder_fullynat_fast_tiny", {}), ("vnmt_nat_lanmt_tiny", {}), ("fullynat_student", student):
        tensors = converted(arch, True, **forms)[1][0]
        for name, value in tensors.items():
            array = np.atleast_2d(np.asarray(value))
            faults = [np.zeros(array.shape, np.uint64), array[:, 1:] if "candidates" not in name else array[1:]]
            if array.dtype != np.int8:
                faults += [
                    np.full_like(array, bad) for bad in ([np.nan] if array.dtype.kind == "f" else [-(2**30), 2**30])
                ]
            for fault in faults if "decoder." not in name else faults[1:2]:
                with pytest.raises(ValueError, match=name.rpartition(".")[0] or name):
                    Model(serialise(tensors | {name: fault}))


@pytest.mark.parametrize("source", [[], [SIZE], [-1], [EOS] * 2000])
def test_a_sentence_that_no_vocabulary_gives_is_refused(converted, source):
    with pytest.raises(ValueError, match="vocabulary|too long"):
        engine_of(converted("ladder_fullynat")[1]).translate([source], SEARCH, 0, True, 1)


@pytest.mark.parametrize("part", ["norm", "output_layer"])
@pytest.mark.slow
def test_an_export_that_differs_from_its_model_is_not_written(converted, text_folder, monkeypatch, tmp_path, part):
    model, right = converted("ladder_fullynat")[0], getattr(native_weights, part)
    wrong = dict(
        norm=lambda module, dim, steps=None: right(module, dim, None if steps is None else 2 * steps),
        # Each word that is left still has its right score.
        output_layer=lambda head, steps, _: right(head, steps, Shortlist(np.arange(FIRST_WORD, 68), np.zeros(0))),
    )
    arguments = model, text_folder, tmp_path / "model", folders.describe(text_folder, "run", LANGS)
    monkeypatch.setattr(native_weights, part, wrong[part])
    with pytest.raises(UserError, match="(word scores|choices of words) differ from the model's by"):
        write_native(*arguments)
    assert not list(tmp_path.iterdir())
    monkeypatch.undo()
    write_native(*arguments)


def test_an_export_that_predicts_other_lengths_is_not_written(converted, text_folder, monkeypatch, tmp_path):
    right = native_weights.length_head

    def shifted(head):
        tensors = right(head)
        return tensors | {"offset.biases": tensors["offset.biases"].roll(10)}

    monkeypatch.setattr(native_weights, "length_head", shifted)
    with pytest.raises(UserError, match="lengths differ from the model's by"):
        write_native(converted("ladder_lanmt")[0], text_folder, tmp_path, folders.describe(text_folder, "run", LANGS))
