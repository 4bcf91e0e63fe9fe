"""Train many small parallel models at once on one GPU, for `study.py --graphs`.

Such a model leaves a GPU idle, and processes that share one only take turns. So each update here is one CUDA graph,
on its model's own stream. The flags, models, losses and schedules are those of `laddernmt train`. What differs:

- A graph has one shape, so a batch holds random pairs, and the longest hundredth of the corpus is left out.
- It runs in fp32 with TF32 products, validates only at the end, and cannot resume a run.
"""

import ast
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import torch.nn.functional as F
from fairseq import options, tasks
from fairseq.criterions import CRITERION_REGISTRY
from fairseq.data import LanguagePairDataset
from fairseq.data.data_utils import collate_tokens
from fairseq.logging import metrics
from torch import Tensor

from laddernmt_fairseq import atomic, folders
from laddernmt_fairseq.corpus.binary import read_split
from laddernmt_fairseq.errors import require
from laddernmt_fairseq.models.config import NatConfig
from laddernmt_fairseq.nn import ctc
from laddernmt_fairseq.nn.encoder import Sentences
from laddernmt_fairseq.nn.length import fixed_width
from laddernmt_fairseq.nn.output import LogPartition, OutputLayer
from laddernmt_fairseq.optim import muon
from laddernmt_fairseq.optim.schedule import hold_then_fall
from laddernmt_fairseq.runtime import checkpoint
from laddernmt_fairseq.tasks import bidirectional_kd
from laddernmt_fairseq.text.symbols import PAD
from laddernmt_fairseq.training.flags import choose_flags, parse_flags, spell_flags

KEPT_PAIRS = 0.99


@torch.no_grad()
def lattice(log_probs: Tensor, lengths: Tensor, targets: Tensor, best: bool) -> tuple[Tensor, Tensor]:
    """CTC's forward-backward pass, since torch's own waits for the host. The arguments are `ctc.ctc_loss`'s.

    Gives log p(targets), and each column's share of the paths at each slot. With `best`, maxima replace the sums.
    """
    rows, slots, _ = log_probs.shape
    state = torch.arange(2 * targets.size(1) + 1, device=targets.device)
    column = state % 2 * ((state + 1) // 2)
    symbol, final = ctc.with_blank(targets)[:, column], 2 * (targets != PAD).sum(1, keepdim=True)
    step = state - state[:, None]
    moves = ((step == 0) | (step == 1) | ((step == 2) & (symbol[:, :, None] != symbol[:, None, :]))).double()
    # After its real slots, of which there is one fewer than here, every path rests in the last blank.
    real = (torch.arange(slots + 1, device=targets.device) < lengths[:, None])[..., None]
    top, resting = log_probs.amax(-1, keepdim=True), (state == final).double()
    emitted = F.pad((log_probs - top).double().exp()[..., column], (0, 0, 0, 1))
    emitted = torch.where(real, emitted * (state <= final)[:, None], resting[:, None])

    # The backward pass is the forward pass in reverse, so both share one loop.
    moves, both = torch.cat([moves, moves.mT]), torch.cat([emitted, emitted.flip(1)]).transpose(0, 1).contiguous()
    reach = torch.empty_like(both)
    reach[0] = torch.cat([(state < 2).double().expand(rows, -1), resting])
    for slot in range(slots):
        if best:
            torch.amax((reach[slot] * both[slot])[..., None] * moves, 1, out=reach[slot + 1])
        else:
            torch.bmm((reach[slot] * both[slot])[:, None], moves, out=reach[slot + 1][:, None])
    through = (reach[:, :rows] * reach[:, rows:].flip(0)).transpose(0, 1) * emitted
    total = through[:, :1].sum(-1, keepdim=True)
    shares = (through / total.clamp(min=1e-300) * real)[:, :-1].float()
    blank = (torch.amax if best else torch.sum)(shares[..., ::2], -1, keepdim=True)
    log_p = torch.where(total > 0, total.log().float() + (top * real[:, :-1]).sum(1, keepdim=True), 0)
    return log_p.flatten(), torch.cat([blank, shares[..., 1::2]], dim=-1)


def ctc_loss(log_probs: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
    log_p, shares = lattice(log_probs, lengths, targets, best=False)
    same_gradient = (shares * log_probs).sum((1, 2))
    return same_gradient.detach() - same_gradient - log_p


def align(log_probs: Tensor, lengths: Tensor, targets: Tensor) -> Tensor:
    return ctc.with_blank(targets).gather(1, lattice(log_probs, lengths, targets, best=True)[1].argmax(-1))


def log_partition(layer: OutputLayer, states: Tensor, mask: Tensor, targets: Tensor) -> Tensor:
    return LogPartition.apply(states.flatten(0, 1), layer.table.weight, False, None).view(mask.shape) * mask


class FlatMuon:
    """`--optimizer muon` and `--clip-norm` on one vector, with no number that the host must know."""

    def __init__(self, model: torch.nn.Module, args: Namespace) -> None:
        groups = defaultdict(list)
        for p in model.parameters():
            square = p.dim() == 2 and 0 < max(p.shape) <= muon.MAX_ASPECT_RATIO * min(p.shape)
            groups[p.shape if square else None].append(p)
        self.args, self.shapes = args, list(groups)
        self.sizes = [sum(p.numel() for p in group) for group in groups.values()]
        self.parameters = [p for group in groups.values() for p in group]
        self.weights = torch.cat([p.data.flatten() for p in self.parameters])
        for p, part in zip(self.parameters, self.weights.split([p.numel() for p in self.parameters]), strict=True):
            p.data = part.view(p.shape)
        self.means, self.squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)

    def step(self, loss: Tensor, lr: Tensor, count: Tensor) -> None:
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts])
        gradient *= (self.args.clip_norm / (gradient.norm() + 1e-6)).clamp(max=1)
        self.weights *= 1 - lr * self.args.weight_decay
        vectors = (vector.split(self.sizes) for vector in (self.weights, gradient, self.means, self.squares))
        for shape, weights, grad, mean, square in zip(self.shapes, *vectors, strict=True):
            if shape is None:
                first, second = ast.literal_eval(self.args.adam_betas)
                unbias = [1 - (count * np.log(beta)).exp() for beta in (first, second)]
                spread = (square.lerp_(grad.square(), 1 - second) / unbias[1]).sqrt() + self.args.adam_eps
                weights -= mean.lerp_(grad, 1 - first) / spread * (lr / unbias[0])
            else:
                ahead = grad.lerp(mean.lerp_(grad, 1 - muon.MOMENTUM), muon.MOMENTUM).view(-1, *shape)
                weights -= muon.orthogonalize(ahead).flatten() * (lr * muon.UPDATE_RMS * max(shape) ** 0.5)


class Training:
    """One run: `laddernmt train DATA --arch ARCH --out OUT FLAGS`."""

    def __init__(self, data: Path, arch: str, out: Path, flags: list[str], device: str) -> None:
        langs, details = folders.describe_data(data)
        given = parse_flags(flags)
        chosen = choose_flags(arch, langs, None, given, ranks=1, gpus=1, distilled="distilled" in details)
        del chosen["--user-dir"]  # It is imported already.
        self.args = args = options.parse_args_and_arch(options.get_training_parser(), [str(data), *spell_flags(chosen)])
        require((args.optimizer, args.lr_scheduler) == ("muon", "trapezoid"), "--graphs trains only _tiny forms")
        described = dict(arch=arch, flags=given, lr_scheduler=[args.lr_scheduler], tokenizer=details["tokenizer"])
        self.data, self.out, self.manifest = data, out, folders.describe(data, "run", langs, **described)

        torch.manual_seed(args.seed)
        self.task = tasks.setup_task(args)
        self.model = self.task.build_model(args).to(device).train()
        if args.finetune_from_model:
            self.model.load_state_dict(checkpoint.read_state(Path(args.finetune_from_model))["model"])
        self.criterion = CRITERION_REGISTRY[args.criterion](self.task, args.label_smoothing)
        self.task.progress = 1.0  # Its KL budget is a number on the host, so `loss` applies the budget itself.
        self.optimizer = FlatMuon(self.model, args)
        self.load_batches(device)

        progress = np.arange(args.max_update) / args.max_update
        warmup = np.minimum(1, np.arange(1, args.max_update + 1) / max(1, args.warmup_updates))
        lr = args.lr[0] * warmup * [hold_then_fall(share, args.decay_from, 1) for share in progress]
        budget = [args.kl_budget * hold_then_fall(share, args.kl_budget_hold, args.kl_budget_end) for share in progress]
        self.schedule = torch.tensor(np.stack([lr, budget], axis=1), dtype=torch.float32, device=device)
        self.match_bigrams = (progress >= 1 - args.ngram_share).tolist()
        self.updates = torch.zeros(1, dtype=torch.long, device=device)
        self.stream = torch.cuda.Stream() if device == "cuda" else None

    def load_batches(self, device: str) -> None:
        """For each corpus: its source language, its pairs (2, N, width), and their order (updates, rows)."""
        args = self.args
        self.task.load_dataset(args.train_subset, data_selector=None)
        dataset = self.task.dataset(args.train_subset)
        distilled = isinstance(self.task, bidirectional_kd.BidirectionalKdTask)
        corpora = dataset.datasets if distilled else {args.source_lang: dataset}
        self.both_ways = not distilled or args.kd_decoders == "both"
        sizes = {lang: np.maximum(corpus.src_sizes, corpus.tgt_sizes) for lang, corpus in corpora.items()}
        pooled = np.concatenate(list(sizes.values()))
        self.width = max(int(np.quantile(pooled, KEPT_PAIRS)), args.latent_slots)
        rows = round(args.max_tokens * args.update_freq[0] / pooled.mean())
        self.batches = []
        for lang, corpus in corpora.items():
            kept = np.flatnonzero(sizes[lang] <= self.width)
            lines = [side[line] for side in (corpus.src, corpus.tgt) for line in kept]
            pairs = collate_tokens(lines, PAD, pad_to_length=self.width).view(2, len(kept), self.width)
            order = torch.cat([torch.randperm(len(kept)) for _ in range(args.max_update * rows // len(kept) + 1)])
            self.batches.append((lang, pairs.to(device), order[: args.max_update * rows].view(-1, rows).to(device)))

    def loss(self, budget: Tensor, match_bigrams: bool) -> Tensor:
        model, total, tokens = self.model, 0, 0
        for lang, pairs, order in self.batches:
            batch = pairs.index_select(1, order.index_select(0, self.updates)[0])
            sides = zip([lang, model.other(lang)], batch, strict=True)
            x, y = (Sentences(side, lines, model.encoder_from(side)) for side, lines in sides)
            outputs = model(x, y, self.both_ways, match_bigrams)
            for (inference, parts), source, target in zip(outputs, (x, y), (y, x), strict=False):
                inference = inference._replace(kl=torch.where(budget > 0, (inference.kl - budget).relu(), inference.kl))
                total += self.criterion.direction(model, source, target, inference, parts)[0]
                tokens += target.lengths.sum()
        return total / tokens

    def step(self, match_bigrams: bool, rehearsal: bool = False) -> None:
        with (
            fixed_width(self.width * (self.args.upsample if self.args.head == "ctc" else 1)),
            patch.multiple(ctc, ctc_loss=ctc_loss, align=align),
            patch.object(OutputLayer, "log_partition", log_partition),
        ):
            lr, budget = self.schedule.index_select(0, self.updates)[0]
            loss = self.loss(budget, match_bigrams)
        self.optimizer.step(loss, lr * (not rehearsal), self.updates[0] + 1)
        if rehearsal:
            self.optimizer.means.zero_()
            self.optimizer.squares.zero_()
        else:
            self.updates += 1

    def capture(self, match_bigrams: bool) -> Callable[[], None]:
        """A function that makes one update. Libraries set themselves up at their first use, which no graph may hold."""
        if self.stream is None:
            return partial(self.step, match_bigrams)
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            self.step(match_bigrams, rehearsal=True)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            self.step(match_bigrams)
        return graph.replay

    def save(self) -> None:
        names = ["arch", *(field.name for field in fields(NatConfig) if field.name != "_name")]
        config = Namespace(_name=self.args.arch, **{name: getattr(self.args, name) for name in names})
        state = {"cfg": {"model": config}, "model": self.model.cpu().state_dict(), "task_state": self.task.state_dict()}
        with folders.new_folder(self.out) as folder:
            torch.save(state, folder / "checkpoint_last.pt")
            folders.write_manifest(self.manifest, folder, self.data)


def train_together(runs: list[tuple[Path, str, Path, list[str]]]) -> None:
    """Each run is the data, the architecture, the folder to write, and flags that include --max-update."""
    torch.backends.cuda.matmul.allow_tf32 = True
    trainings = [Training(*run, "cuda" if torch.cuda.is_available() else "cpu") for run in runs]
    steps = [{phase: each.capture(phase) for phase in set(each.match_bigrams)} for each in trainings]
    for update in range(max(each.args.max_update for each in trainings)):
        for each, step in zip(trainings, steps, strict=True):
            if update < each.args.max_update:
                with torch.cuda.stream(each.stream):
                    step[each.match_bigrams[update]]()
    for each in trainings:
        if each.stream is not None:
            each.stream.synchronize()
        each.save()


def validate(run: Path, data: Path) -> dict[str, Any]:
    """What ends a run of `laddernmt train`: choose the heads' settings on `valid`, and store them."""
    path = folders.find_checkpoint(run)
    state = checkpoint.read_state(path)
    langs = folders.read_manifest(run, "run").langs
    task = checkpoint.task_for(data, *langs)
    model = task.build_model(state["cfg"]["model"])
    model.load_state_dict(state["model"])
    criterion = CRITERION_REGISTRY[model.criterions[0]](task, label_smoothing=0.0)
    x, y = (read_split(data, "valid", langs, lang) for lang in langs)
    pairs = LanguagePairDataset(x, x.sizes, task.source_dictionary, y, y.sizes, task.target_dictionary)
    task.begin_valid_epoch(1, model)
    with metrics.aggregate(new_root=True) as meters:
        for rows in pairs.batch_by_size(pairs.ordered_indices(), max_tokens=2048):
            batch = pairs.collater([pairs[row] for row in rows])
            task.reduce_metrics([task.valid_step(batch, model, criterion)[2]], criterion)
    stats = meters.get_smoothed_values()
    task.post_validate(model, stats, meters)
    with atomic.new_file(path) as scratch:
        torch.save(state | {"model": model.state_dict()}, scratch)
    return stats
