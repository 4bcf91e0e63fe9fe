"""The study's script, and its way of training side by side, which runs here without graphs."""

import json
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from fairseq.optim.adam import FairseqAdamConfig
from helpers import SMALL_FLAGS

from laddernmt_fairseq import UserError
from laddernmt_fairseq.nn import ctc
from laddernmt_fairseq.optim.muon import Muon
from laddernmt_fairseq.text.symbols import PAD

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import study  # noqa: E402
import study_graphs  # noqa: E402

close = torch.testing.assert_close


def test_its_ctc_is_the_packages():
    targets, lengths = torch.tensor([[5, 6, 6, 5], [5, 5, 5, 5], [7, PAD, PAD, PAD]]), torch.tensor([8, 6, 3])
    logits = torch.randn(3, 8, 9, requires_grad=True)

    def results(module):
        log_probs = logits.log_softmax(-1).gather(2, ctc.with_blank(targets)[:, None].expand(-1, 8, -1))
        loss = module.ctc_loss(log_probs, lengths, targets)
        return loss, *torch.autograd.grad(loss.sum(), logits), module.align(log_probs, lengths, targets)

    close(results(study_graphs), results(ctc))


def test_its_optimiser_is_the_packages(monkeypatch):
    monkeypatch.setattr("laddernmt_fairseq.machine.has_fast_bf16", lambda: False)
    settings = dict(adam_betas="(0.9,0.98)", adam_eps=1e-8, weight_decay=0.1)
    ours = torch.nn.Sequential(*(torch.nn.Linear(*shape) for shape in [(4, 8), (8, 8), (8, 8), (8, 40)]))
    theirs, x = deepcopy(ours), torch.randn(16, 4)
    flat = study_graphs.FlatMuon(ours, Namespace(**settings, clip_norm=1.0))
    stock = Muon(FairseqAdamConfig(**settings, lr=[0.01]), theirs.parameters())
    for count in 1, 2, 3:
        flat.step(ours(x).square().sum(), torch.tensor(0.01), torch.tensor(count))
        stock.zero_grad()
        theirs(x).square().sum().backward()
        stock.clip_grad_norm(1.0)
        stock.step()
    close(list(ours.parameters()), list(theirs.parameters()), atol=1e-4, rtol=0)


@pytest.mark.parametrize("arch", ["ladder_fullynat_tiny", "vnmt_nat_fullynat_tiny", "ladder_lanmt_tiny"])
def test_its_loss_on_a_padded_batch_is_the_criterions(data, tmp_path, monkeypatch, arch):
    training = study_graphs.Training(data, arch, tmp_path, [*SMALL_FLAGS, "--max-update=1", "--max-tokens=64"], "cpu")
    ((_, pairs, order),) = training.batches
    x, y = pairs[:, order[0]]
    # Without noise, which differs with the padding.
    loss, tokens, _ = training.criterion(training.model.eval(), {"net_input": {"src_tokens": x}, "target": y})
    training.schedule[:, 1], seen = 0, []
    monkeypatch.setattr(training.optimizer, "step", lambda loss, *_: seen.append(loss))
    training.step(match_bigrams=False)
    close(seen, [loss / tokens])


@pytest.fixture
def run_study(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(study, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(study.os, "environ", dict(study.os.environ))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    def rows(*flags):
        words = [data, "--out", tmp_path, "--updates=2", *flags, "--", *SMALL_FLAGS, "--max-tokens=1024", "--cpu"]
        monkeypatch.setattr(sys, "argv", ["study.py", *map(str, words)])
        study.main()
        assert (text := capsys.readouterr().out) == (tmp_path / "table.md").read_text(encoding="utf-8")
        head, _, *body = ([cell.strip() for cell in line.split("|")] for line in text.splitlines())
        return [dict(zip(head, row, strict=True)) for row in body]

    return rows


def test_the_study_resumes_and_its_table_sums_up_the_seeds(run_study, tmp_path):
    (control,) = run_study("--systems=ctc_no_latent", "--seeds=1")
    assert (control["seeds"], control["KL"], control["CCA"]) == ("1", "", "")
    assert "--latent-dim" in (tmp_path / "data" / "ctc_no_latent-2-1" / "laddernmt.json").read_text()

    run_study("--systems=ctc_ladder", "--seeds=1", "--graphs")
    first, second = (tmp_path / "data" / f"ctc_ladder-2-{seed}.json" for seed in (1, 2))
    result = json.loads(first.read_text())
    for path, bleu in (first, 10), (second, 14):
        result["measures"]["directions"]["de-en"]["bleu"]["prior"] = bleu
        path.write_text(json.dumps(result))
    ladder, again = run_study("--systems=ctc_ladder", "--seeds=2", "--graphs")
    assert (ladder["seeds"], ladder["BLEU ←"], again) == ("2", "12.0 ± 2.8", control) and ladder["KL"]

    with pytest.raises(UserError, match="fits none of"):
        run_study("--systems=ladder")
