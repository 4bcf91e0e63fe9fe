"""The GPU path. What can be checked without a GPU is, and the rest skips.

This file uses no fixture and starts no process, so beside a GPU it also runs with --noconftest.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
import torch
from fairseq import options as fairseq_options
from fairseq import tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from laddernmt_fairseq.base.direction import Direction
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.decoding.options import DecodingOptions
from laddernmt_fairseq.decoding.static import StaticDecoder, column_bucket, row_bucket
from laddernmt_fairseq.inference.torch_engine import RefinementEngine, in_half, model_engine
from laddernmt_fairseq.subwords.symbols import PAD
from laddernmt_fairseq.training.flags import choose_flags, parse_flags, spell_flags
from tests.support.files import lines_of, share_equal
from tests.support.models import SYSTEMS, random_batch, small_model
from tests.support.paths import STORED
from tests.support.toy import SMALL_FLAGS

GPU = "cuda"

SOURCES = [row[row != PAD].tolist() for row in random_batch([0, 1, 4, 4, 7, 8, 9, 12, 15, 16, 23, 30] * 2)]
MODELS = {arch: (arch, {}) for arch in [*SYSTEMS, "ladder_fullynat_fast"]} | {
    "ctc, fixed slots": ("ladder_fullynat", dict(latent_slots=40)),
    "ctc, no latent": ("vnmt_nat_fullynat", dict(latent_dim=0)),
    "ctc, every layer predicts": ("ladder_fullynat", dict(layer_prediction=1, decoder_layers=2)),
    "length, free slots": ("ladder_lanmt", dict(latent_slots=0, copy_source=1, share_ratio=1.0)),
}
WAYS = [{}, {"refinements": 2, "stop_early": False}]


def model_named(name):
    arch, options = MODELS[name]
    return small_model(arch, **options)


def decode(engine, sources=SOURCES, batch_size=5, lang="en", **options):
    """Each source's passes."""
    langs = Direction(lang, "de" if lang == "en" else "en")
    found = dict(engine.translate(sources, langs, DecodingOptions(**options), batch_size))
    return [found[row] for row in range(len(sources))]


def assert_mostly_equal(found, expected, share):
    """Random weights leave many near ties, which rounding can turn."""
    different = [pair for pair in zip(found, expected, strict=True) if pair[0] != pair[1]]
    assert share_equal(found, expected) >= share, f"{len(different)} of {len(found)} differ, first {different[0]}"


class Calls(list):
    """Stands in for the graphs, and lists the shapes that would each need one."""

    def __call__(self, name, function, *inputs):
        self.append((name, *inputs[0].shape))
        return function(*inputs)


def test_buckets_are_few_and_tight():
    assert [row_bucket(rows) for rows in (1, 2, 3, 64, 65)] == [1, 2, 4, 64, 128]
    assert sorted({column_bucket(length) for length in range(1, 257)}) == [8, 16, 24, 32, 48, 64, 96, 128, 192, 256]
    assert all(length <= column_bucket(length) < 1.5 * length + 8 for length in range(1, 999))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_fixed_shapes_give_the_plain_output(name):
    model, calls = model_named(name), Calls()
    plain, static = RefinementEngine(model, {}, "cpu"), RefinementEngine(model, {}, "cpu", calls)
    for options in WAYS:
        expected = decode(plain, **options)
        assert decode(static, **options) == expected and len(set(map(str, expected))) > 10
    assert calls and all(rows == row_bucket(rows) and columns == column_bucket(columns) for _, rows, columns in calls)


def test_an_output_that_overflows_its_bucket_gets_a_wider_one():
    model, calls = small_model("vnmt_nat_lanmt"), Calls()
    found = decode(RefinementEngine(model, {}, "cpu", calls), SOURCES[11:12], length_scale=2.0)
    assert found == decode(RefinementEngine(model, {}, "cpu"), SOURCES[11:12], length_scale=2.0)
    assert calls[0][2] == 48 < calls[-1][2]


def test_fixed_shapes_leave_out_the_filler_and_what_they_cannot_do():
    model, calls = small_model("ladder_fullynat"), Calls()
    model.head_from("en").output.words = 10
    plain, static = RefinementEngine(model, {}, "cpu"), RefinementEngine(model, {}, "cpu", calls)
    for options in {"ctc_beam": 2}, {"sample": True}, {"candidates": 2}:
        assert decode(static, SOURCES[:5], **options) == decode(plain, SOURCES[:5], **options) and not calls
    for penalty in -3.0, 3.0:
        assert decode(static, blank_penalty=penalty) == decode(plain, blank_penalty=penalty)


class Capturable(TorchDispatchMode):
    """Fails on what a CUDA graph cannot hold: reading a value on the host, or a tensor that was made there."""

    READS = {"_local_scalar_dense", "nonzero", "masked_select", "masked_scatter", "equal", "is_nonzero", "item"}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        assert name not in self.READS, op
        if name.startswith("index"):
            assert not any(torch.is_tensor(index) and index.dtype == torch.bool for index in tree_leaves(args[1])), op
        assert name != "lift_fresh" or args[0].dim() == 0, "a tensor from a list"
        return op(*args, **kwargs)


@pytest.mark.parametrize("name", MODELS)
def test_a_pass_in_half_precision_never_leaves_its_device(name):
    decoder = StaticDecoder(in_half(model_named(name)), "en", Calls())
    tokens, setting = random_batch([7, 3]), torch.tensor(1.0)
    # A tensor that is made without naming a device lands on this one, and then mixes with no other.
    with torch.no_grad(), torch.device("meta"), Capturable():
        output, _, states = decoder.first_pass(tokens, setting)
        refined, _ = decoder.next_pass(tokens, setting, states, output)
    assert refined.is_cpu and refined.shape == output.shape and states.dtype == torch.half


def test_half_precision_keeps_the_stored_setting():
    model = small_model("ladder_lanmt")
    model.head_from("en").length_scale.fill_(1.06)
    assert in_half(model).head_from("en").setting == torch.tensor(1.06)


@pytest.mark.gpu
@pytest.mark.parametrize("name", MODELS)
def test_graphs_equal_eager_in_any_bucket(name):
    model, sources = model_named(name), SOURCES[:12:2]
    on_cpu = [decode(model_engine(model, "cpu"), sources, **options) for options in WAYS]
    eager, graphs = (model_engine(model, GPU, fp32=True, graphs=graphs) for graphs in (False, True))
    for options, expected in zip(WAYS, on_cpu, strict=True):
        assert decode(eager, sources, **options) == expected
        # The second 1 replays old graphs, after later ones have used their memory.
        for batch_size in 1, 64, 1:
            assert decode(graphs, sources, batch_size, **options) == expected, (options, batch_size)


@pytest.mark.gpu
@pytest.mark.parametrize("arch, setting", [("ladder_fullynat", "blank_penalty"), ("ladder_lanmt", "length_scale")])
def test_a_graph_follows_the_setting_and_the_direction(arch, setting):
    model = small_model(arch)
    eager, graphs = (model_engine(model, GPU, fp32=True, graphs=graphs) for graphs in (False, True))
    for lang, value in ("en", 0.5), ("en", 2.0), ("de", 2.0):
        assert decode(graphs, lang=lang, **{setting: value}) == decode(eager, lang=lang, **{setting: value})


@pytest.mark.gpu
@pytest.mark.parametrize("arch", [*SYSTEMS, "dual_transformer", "dual_capsule_transformer"])
def test_half_precision_is_close_to_fp32(arch):
    model = small_model(arch)
    options, sources = ({"refinements": 0}, SOURCES) if arch in SYSTEMS else ({}, [SOURCES[n] for n in (2, 3, 14, 15)])
    expected = decode(model_engine(deepcopy(model), GPU, fp32=True, graphs=False), sources, **options)
    assert_mostly_equal(decode(model_engine(model, GPU), sources, **options), expected, 0.7)
    assert {(p.dtype, p.device.type) for p in model.parameters()} == {(torch.half, GPU)}


@pytest.mark.gpu
def test_threads_share_a_gpu_even_while_graphs_are_captured():
    engines = [model_engine(small_model(arch), GPU) for arch in SYSTEMS[:2]]
    ways = [{"batch_size": 1}, {"batch_size": 4}, {"lang": "de"}, {"sample": True}]
    jobs = [(engine, options) for options in ways for engine in engines]
    with ThreadPoolExecutor(len(jobs)) as pool:
        found = list(pool.map(lambda job: decode(job[0], SOURCES[:8], **job[1]), jobs))
    assert found == [decode(engine, SOURCES[:8], **options) for engine, options in jobs]


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name, flags",
    [
        ("run", []),
        ("run", ["--fp32"]),
        ("run", ["--ctc-beam=4"]),
        ("run", ["--iter-decode-max-iter=1"]),
        ("run", ["--iter-decode-with-beam=3", f"--reranker={STORED / 'capsule_average.pt'}"]),
        ("capsule_average.pt", []),
    ],
)
def test_a_stored_model_gives_its_exact_output_on_a_gpu(tmp_path, name, flags):
    files = [f"--input={STORED / 'text.en'}", f"--output={tmp_path / 'out'}"]
    main(["translate", str(STORED / name), "-s=en", f"--device={GPU}", *files, *flags])
    assert lines_of(tmp_path / "out") == lines_of(STORED / "text.de")


@pytest.mark.gpu
@pytest.mark.parametrize("arch", [*SYSTEMS, "dual_transformer", "dual_capsule_transformer"])
def test_each_model_learns_in_fp16_with_the_launchers_flags(arch):
    given = parse_flags([*SMALL_FLAGS, "--max-update=30", "--warmup-updates=2", "--fp16-init-scale=1"])
    flags = choose_flags(f"{arch}_tiny", ["en", "de"], None, given, ranks=1, gpus=1)
    del flags["--user-dir"]
    parser = fairseq_options.get_training_parser()
    args = fairseq_options.parse_args_and_arch(parser, [str(STORED / "data"), *spell_flags(flags)])
    cfg = convert_namespace_to_omegaconf(args)
    torch.manual_seed(0)
    task = tasks.setup_task(cfg.task)
    model = task.build_model(cfg.model)
    trainer = Trainer(cfg, task, model, task.build_criterion(cfg.criterion))
    task.load_dataset("valid")
    batch = task.dataset("valid").collater([task.dataset("valid")[row] for row in range(16)])
    # A step that overflows logs nothing.
    losses = [log["loss"] for log in (trainer.train_step([batch]) for _ in range(20)) if log]
    assert len(losses) >= 10 and all(map(math.isfinite, losses)) and losses[-1] < 0.9 * losses[0], losses
    assert math.isfinite(trainer.valid_step(batch)["loss"])
    assert {(p.dtype, p.device.type) for p in model.parameters()} == {(torch.half, GPU)}
