"""Several ranks: started by us, by torchrun and by Slurm. A start is slow, so each run serves several tests."""

import json
import os
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import cache
from itertools import cycle

import pytest
import torch
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.distributed import utils as fairseq_distributed

from laddernmt_fairseq import UserError
from laddernmt_fairseq.base import machine
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.training import ranks
from laddernmt_fairseq.training.flags import parse_flags
from laddernmt_fairseq.training.jobs import Job, find_job
from laddernmt_fairseq.training.rendezvous import Rendezvous
from tests.support.commands import run
from tests.support.models import SYSTEMS
from tests.support.toy import SMALL_FLAGS

MODELS = [*(f"{system}_tiny" for system in SYSTEMS), "dual_transformer_tiny", "dual_capsule_transformer_tiny"]
# Plain SGD, since Adam, Muon and clipping would hide a wrong scale of the gradient.
SGD = ["--optimizer=sgd", "--lr=0.03", "--clip-norm=0"]
# The models that can train with no randomness, and the flags for that.
REPEATABLE = {"ladder_fullynat_tiny": [*SGD, "--latent-dim=0"], "dual_transformer_tiny": SGD}
UPDATES = 3


def arguments(data, arch, out, *flags):
    short = [f"--max-update={UPDATES}", "--warmup-updates=1", "--max-tokens=192", "--cpu", *SMALL_FLAGS]
    return ["train", data, f"--arch={arch}", "--out", out, *short, *REPEATABLE.get(arch, []), *flags]


def train_for_weights(*args):
    run("laddernmt", *arguments(*args, "--disable-validation"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def at_once(function, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def slurm(task=0, tasks=2, nodes=2):
    """What srun tells a task."""
    numbers = dict(JOB_ID=7, STEP_ID=0, STEP_NUM_TASKS=tasks, STEP_NUM_NODES=nodes, PROCID=task)
    numbers["LOCALID"] = task % (tasks // nodes)
    return {f"SLURM_{name}": str(value) for name, value in (numbers | {"STEP_NODELIST": "node[1-2]"}).items()}


# An sbatch script sees the whole allocation, and no step.
SBATCH = dict(SLURM_JOB_NODELIST="node[1-2]", SLURM_NNODES="2", SLURM_NTASKS="4", SLURM_PROCID="0", SLURM_JOB_ID="7")
LOOPBACK = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}


def on_its_own(args):
    return [run("laddernmt", *args, "--distributed-world-size=2", "--num-workers=2")]


def under_torchrun(args, nodes=1):
    job = [f"--nnodes={nodes}", f"--nproc-per-node={2 // nodes}", "--master-addr=127.0.0.1"]
    job += [f"--master-port={free_port()}", "-m", "laddernmt_fairseq"]
    return at_once(lambda node: run("torchrun", f"--node-rank={node}", *job, *args), range(nodes))


def under_torchrun_on_two_nodes(args):
    return under_torchrun(args, nodes=2)


def under_slurm(args, check=True):
    address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}

    def task(number):
        variables = [f"{name}={value}" for name, value in (slurm(number) | address).items()]
        return run(shutil.which("env"), *variables, sys.executable, "-m", "laddernmt_fairseq", *args, check=check)

    return at_once(task, range(2))


LAUNCHES = dict(zip(MODELS, cycle([on_its_own, under_torchrun, under_torchrun_on_two_nodes, on_its_own, under_slurm])))


@pytest.fixture(scope="module", autouse=True)
def stay_on_loopback():
    with pytest.MonkeyPatch.context() as patch:
        set_variables(patch, LOOPBACK)
        yield


@pytest.fixture(scope="module")
def on_two_ranks(data, tmp_path_factory):
    """An architecture's run, and what each of its launchers printed."""

    @cache
    def train(arch):
        out = tmp_path_factory.mktemp(arch) / "run"
        return out, LAUNCHES[arch](arguments(data, arch, out))

    return train


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def last_checkpoint(out):
    return torch.load(out / "checkpoint_last.pt", map_location="cpu")


def distance(out, other):
    """The largest difference between the two runs' weights. The blank penalty is none: validation picks it."""
    a, b = last_checkpoint(out)["model"], last_checkpoint(other)["model"]
    return max(float((a[name] - b[name]).abs().max()) for name in a if a[name].numel() and "blank_penalty" not in name)


@pytest.mark.parametrize("arch", MODELS)
def test_each_model_trains_on_two_ranks_and_only_the_first_reports(on_two_ranks, arch):
    out, (first, *others) = on_two_ranks(arch)
    state = last_checkpoint(out)
    assert state["cfg"]["distributed_training"]["distributed_world_size"] == 2
    assert state["optimizer_history"][-1]["num_updates"] == UPDATES
    assert all(weights.isfinite().all() for weights in state["model"].values())
    assert first.stderr.count("Training on 2 CPU ranks") == first.stderr.count("BLEU on valid") == 1
    assert not any("Training on" in other.stderr or "BLEU" in other.stderr for other in others)
    assert (out / "train.log").read_text().count("done training") == 1


@pytest.mark.parametrize("arch", REPEATABLE)
def test_two_ranks_make_the_update_of_one_rank_with_two_batches(data, on_two_ranks, tmp_path, arch):
    def one_rank(batches):
        out = tmp_path / str(batches)
        train_for_weights(data, arch, out, "--distributed-world-size=1", f"--update-freq={batches}")
        return out

    out, _ = on_two_ranks(arch)
    same, different = at_once(one_rank, [2, 1])
    assert distance(out, same) < 1e-5
    assert distance(out, different) > 1e-3


@pytest.mark.parametrize(("arch", "distilled"), [("ladder_fullynat_tiny", True), ("dual_transformer_tiny", False)])
def test_a_rank_with_no_batch_left_in_an_epoch_adds_nothing(corpus, short, tmp_path, arch, distilled):
    data = tmp_path / "data" if distilled else short
    if distilled:
        run("laddernmt", "distill", short, "--translations", corpus / "valid", "--out", data)

    def in_one_batch(count):
        out = tmp_path / str(count)
        train_for_weights(data, arch, out, "--max-tokens=8192", f"--distributed-world-size={count}")
        assert last_checkpoint(out)["extra_state"]["train_iterator"]["epoch"] >= UPDATES
        return out

    assert distance(*at_once(in_one_batch, [1, 2])) < 1e-5


def test_a_job_resumes_a_run_however_it_was_started(data, on_two_ranks, tmp_path):
    copy = shutil.copytree(on_two_ranks(MODELS[0])[0], tmp_path / "copy")
    first, _ = under_slurm(arguments(data, MODELS[0], copy, f"--max-update={UPDATES + 1}"))
    assert "Resuming on 2 CPU ranks" in first.stderr
    assert f"@ {UPDATES} updates)" in (copy / "train.log").read_text().rpartition("Loaded checkpoint")[2].split("\n")[0]
    assert last_checkpoint(copy)["optimizer_history"][-1]["num_updates"] == UPDATES + 1


def test_when_the_first_task_refuses_all_stop_and_say_why(data, tmp_path):
    (tmp_path / "thesis.txt").write_text("precious")
    for task in under_slurm(arguments(data, MODELS[0], tmp_path), check=False):
        assert task.returncode == 1 and "already holds other work" in task.stderr and "Traceback" not in task.stderr
    assert os.listdir(tmp_path) == ["thesis.txt"]


def meet(facts_of_tasks, gpus=0):
    """Each task's meeting after `agree`, or its refusal."""
    port = free_port()

    def attend(task):
        meeting = Rendezvous(Job(task, len(facts_of_tasks), task, "127.0.0.1", port))
        try:
            meeting.agree(facts_of_tasks[task], meeting.job.own_gpus(gpus))
        except UserError as error:
            return str(error)
        return meeting

    return at_once(attend, range(len(facts_of_tasks)))


def test_tasks_that_differ_all_refuse():
    assert meet([{"its data": 1}, {"its data": 1}, {"its data": 2}]) == ["task 2 differs from task 0 in its data"] * 3


@pytest.mark.parametrize(("variables", "threads"), [({}, 6), ({"SLURM_CPUS_PER_TASK": "4"}, 4)])
def test_the_tasks_on_a_machine_share_its_cores(monkeypatch, variables, threads):
    set_variables(monkeypatch, variables)
    monkeypatch.setattr(machine, "core_count", lambda: 12)
    assert [meeting.threads for meeting in meet([{}, {}])] == [threads] * 2


def test_a_task_that_never_comes_is_reported(monkeypatch):
    monkeypatch.setattr("laddernmt_fairseq.training.rendezvous.TIMEOUT", timedelta(seconds=0.5))
    with pytest.raises(UserError, match="2 tasks could not meet at 127.0.0.1"):
        Rendezvous(Job(0, 2, 0, "127.0.0.1", free_port())).agree({})


@pytest.fixture
def launch(data, tmp_path, monkeypatch):
    """Run the launcher alone, on made-up GPUs. Return the config and the environment that fairseq would get."""

    def started(variables, gpus, *flags, data=data):
        found = []
        set_variables(monkeypatch, variables)
        monkeypatch.delenv("GLOO_SOCKET_IFNAME", raising=False)
        monkeypatch.setattr(machine, "gpu_count", lambda: gpus)
        monkeypatch.setattr(machine, "gpu_id", str)
        monkeypatch.setattr(Rendezvous, "_exchange", lambda self, report: [report])
        monkeypatch.setattr(ranks, "_run_ranks", lambda flags, env, log: found.extend([flags[0], env]))
        main(["train", str(data), "--arch=ladder_fullynat", "--out", str(tmp_path / "run"), *flags])
        (_, *words), env = found
        del words[words.index("--user-dir") : words.index("--user-dir") + 2]
        args = options.parse_args_and_arch(options.get_training_parser(), [str(data), *words])
        return convert_namespace_to_omegaconf(args), env

    return started


ADDRESS = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
TORCHRUN = dict(RANK="6", WORLD_SIZE="8", LOCAL_RANK="2")


@pytest.mark.parametrize(
    ("variables", "gpus", "rank", "device"),
    [
        pytest.param(TORCHRUN, 4, 6, 2, id="torchrun"),
        pytest.param(TORCHRUN | slurm(1), 4, 6, 2, id="torchrun under srun"),
        pytest.param(slurm(6, tasks=8), 4, 6, 2, id="a task for each GPU"),
        pytest.param(slurm(6, tasks=8), 1, 6, 0, id="each task sees only its GPU"),
        pytest.param(slurm(1), 4, 4, None, id="a task for each node, which spawns"),
    ],
)
@pytest.mark.slow
def test_fairseq_reads_a_gpu_tasks_place_from_its_flags(launch, variables, gpus, rank, device):
    cfg, env = launch(ADDRESS | variables, gpus)
    place = cfg.distributed_training
    assert (place.distributed_world_size, place.distributed_rank) == (8, rank)
    assert (place.device_id if place.distributed_no_spawn else None) == device
    assert place.distributed_init_method.startswith("tcp://127.0.0.1:") and "GLOO_SOCKET_IFNAME" not in env
    assert place.distributed_backend == "nccl" and cfg.common.fp16
    assert 8 * cfg.dataset.max_tokens * cfg.optimization.update_freq[0] == 8192


@pytest.fixture
def scontrol(tmp_path, monkeypatch):
    script = tmp_path / "scontrol"
    script.write_text('#!/bin/sh\n[ "$*" = "show hostnames node[1-2]" ] && printf "node1\\nnode2\\n"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("flags", [[], ["--distributed-port=12345"]])
@pytest.mark.parametrize("step", [{}, slurm(tasks=1, nodes=1)], ids=["sbatch", "one task"])
@pytest.mark.slow
def test_without_a_step_of_several_tasks_training_stays_on_this_machine(launch, scontrol, monkeypatch, step, flags):
    cfg, env = launch(SBATCH | step, 2, *flags)
    monkeypatch.setattr(os, "environ", env)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    place = cfg.distributed_training
    fairseq_distributed.infer_init_method(place)
    assert place.distributed_world_size == 2 and not place.distributed_no_spawn
    assert place.distributed_init_method.startswith("file://")


@pytest.mark.parametrize("variables", [{}, ADDRESS | TORCHRUN], ids=["alone", "torchrun"])
@pytest.mark.slow
def test_cpu_ranks_see_no_gpu(launch, monkeypatch, variables):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    assert launch(variables, 4, "--cpu")[1]["CUDA_VISIBLE_DEVICES"] == ""
    assert launch(variables, 4)[1]["CUDA_VISIBLE_DEVICES"] == "0,1,2,3"


@pytest.mark.slow
def test_two_ranks_never_share_a_gpu(launch, monkeypatch):
    with pytest.raises(SystemExit, match="each rank needs a GPU of its own, and there are 1"):
        launch({}, 1, "--distributed-world-size=2")
    monkeypatch.undo()
    monkeypatch.setattr(machine, "gpu_id", lambda number: f"GPU-{number}")
    assert all(isinstance(meeting, Rendezvous) for meeting in meet([{}, {}], gpus=2))
    assert all("tasks 0 and 1 share the GPU GPU-0" in refusal for refusal in meet([{}, {}], gpus=1))


def test_slurm_tasks_meet_on_the_first_node_at_a_port_of_their_step(scontrol, monkeypatch):
    set_variables(monkeypatch, slurm(1))
    job = find_job({}, gpus=0)
    assert (job.host, job.task, job.ranks) == ("node1", 1, 2)
    monkeypatch.setenv("SLURM_STEP_ID", "1")
    assert find_job({}, gpus=0).port != job.port
    assert find_job(parse_flags(["--distributed-port=12345"]), gpus=0).port == 12345
    monkeypatch.setenv("SLURM_STEP_NODELIST", "unknown")
    with pytest.raises(UserError, match="set MASTER_ADDR"):
        find_job({}, gpus=0)


@pytest.mark.parametrize(
    ("gpus", "flags", "message"),
    [
        (4, ["--distributed-world-size=4"], "the job has 8 ranks"),
        (4, ["--distributed-rank=1"], "leave out --distributed-rank"),
        (2, [], "more tasks than its 2 GPUs"),
    ],
)
def test_what_does_not_fit_the_job_is_refused(launch, gpus, flags, message):
    with pytest.raises(SystemExit, match=message):
        launch(ADDRESS | TORCHRUN, gpus, *flags)


@pytest.mark.slow
def test_a_run_tells_distillations_apart_and_from_raw_data(data, launch, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")

    def details():
        launch({}, 0, data=copy)
        found = json.loads((tmp_path / "run" / "laddernmt.json").read_text())["details"]
        del found["id"], found["checksum"]
        return found

    raw = details()
    assert set(raw) == {"arch", "flags", "lr_scheduler", "tokenizer", "training_bytes", "training_checksum", "settings"}
    (copy / "distilled.en-de.de.bin").write_bytes(b"one")
    first = details()
    (copy / "distilled.en-de.de.bin").write_bytes(b"two")
    assert raw != first != details()


@pytest.mark.gpu
@pytest.mark.parametrize("arch", MODELS)
def test_each_model_trains_in_fp16_over_nccl(data, tmp_path, arch):
    job = ["--nproc-per-node=gpu", "--master-addr=127.0.0.1", f"--master-port={free_port()}", "-m", "laddernmt_fairseq"]
    run("torchrun", *job, "train", data, f"--arch={arch}", "--out", tmp_path, "--max-update=20", *SMALL_FLAGS)
    state = last_checkpoint(tmp_path)
    assert state["cfg"]["common"]["fp16"] and state["cfg"]["distributed_training"]["distributed_backend"] == "nccl"
    assert state["optimizer_history"][-1]["num_updates"] == 20


@pytest.mark.gpu
def test_a_run_moves_between_the_cpu_and_each_precision_of_a_gpu(data, tmp_path):
    places = [["--cpu"], [], ["--precision=fp32"], ["--distributed-port", free_port()], ["--cpu"]]
    for leg, flags in enumerate(places, start=1):
        limit = f"--max-update={4 * leg}"
        run(
            "laddernmt", "train", data, f"--arch={MODELS[0]}", "--out", tmp_path, limit, *SMALL_FLAGS, *flags, cold=True
        )
        state = last_checkpoint(tmp_path)
        assert state["optimizer_history"][-1]["num_updates"] == 4 * leg
        assert state["cfg"]["common"]["fp16"] == (leg in (2, 4))
