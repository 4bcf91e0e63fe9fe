"""The DAG head's loss and decoding, against an enumeration of the paths."""

import ast
from itertools import combinations, pairwise, product

import pytest
import torch

from laddernmt_fairseq import UserError, extend
from laddernmt_fairseq.nn.heads import dag_head
from laddernmt_fairseq.nn.posteriors import no_noise
from laddernmt_fairseq.subwords.symbols import EOS, FIRST_WORD, PAD
from tests.support.models import random_batch, small_model
from tests.support.paths import ROOT

close = torch.testing.assert_close


def paths_to(end, steps=None):
    """Every path from vertex 0 to `end`, without its start."""
    counts = range(end) if steps is None else [steps - 1]
    return [(*middle, end) for count in counts for middle in combinations(range(1, end), count)]


def score(transitions, path, emitted):
    return sum(transitions[edge] for edge in pairwise((0, *path))) + sum(emitted)


class Example:
    """A batch for a random model, and each row's graph as computed for that row alone."""

    def __init__(self, lengths, seed=0, **options):
        self.model = small_model("ladder_dag", **dict(upsample=3, copy_source=1, dropout=0.0) | options)
        self.head, tokens = self.model.head_from("en"), random_batch(lengths, seed)
        self.source, self.latent = self.read(tokens)
        self.graphs = []
        for row, length in enumerate(lengths):
            source, latent = self.read(tokens[row : row + 1, : length + 1])
            states, transitions = self.head.graph(source, *self.head.inputs(source, latent))
            self.graphs.append((transitions[0], (states[0] @ self.head.output.table.weight.T).log_softmax(-1)))

    def read(self, tokens):
        source = self.model.read("en", tokens)
        return source, self.model.posterior.draw_prior(source, no_noise)

    def path_scores(self, row, target):
        transitions, log_probs = self.graphs[row]
        target = target[target != PAD]
        paths = paths_to(len(transitions) - 1, len(target))
        return {path: score(transitions, path, log_probs[list(path), target]) for path in paths}

    def best_words(self, row):
        return self.graphs[row][1].index_fill(1, torch.tensor([PAD, 3]), -torch.inf).max(-1)

    def assert_decodes(self, setting, paths):
        found = self.head.predict(self.source, self.latent, setting)
        for row, path in enumerate(paths):
            word_scores, words = self.best_words(row)
            written = [int(word) for word in words[list(path)].unique_consecutive() if word >= FIRST_WORD]
            assert [token for token in found.tokens[row].tolist() if token != PAD] == written
            close(found.scores[row], score(self.graphs[row][0], path, word_scores[list(path)]) / len(path))


def test_the_loss_and_its_gradient_are_those_of_the_sum_over_all_paths():
    example, targets = Example([3, 1, 2, 0]), random_batch([4, 4, 0, 1], 1)
    sums = [torch.stack(list(example.path_scores(*each).values())).logsumexp(0) for each in enumerate(targets)]
    arguments = example.source, example.latent, example.model.read("de", targets)
    close(example.head.log_likelihood(*arguments), torch.stack(sums))
    weights = [parameter for parameter in example.head.parameters() if parameter.numel()]
    found = torch.autograd.grad(example.head.reconstruct(*arguments).nll, weights)
    close(found, torch.autograd.grad(-sum(sums), weights), atol=1e-3, rtol=1e-3)


def test_the_probabilities_of_all_sentences_add_up_to_1():
    transitions, log_probs = Example([1]).graphs[0]
    log_probs = log_probs[:, :2].log_softmax(-1)
    total = 0
    for steps in range(1, 6):
        sentences = torch.tensor(list(product([0, 1], repeat=steps)))
        sizes = (torch.full([len(sentences)], each) for each in (steps, 5))
        total += dag_head.sum_over_paths(transitions[None], log_probs.T[sentences], *sizes).exp().sum()
    close(total, torch.tensor(1.0))


def test_a_long_unlikely_target_does_not_underflow():
    example = Example([90])
    transitions, log_probs = example.graphs[0]
    emissions = 8 * log_probs.T[random_batch([200], 1)[0]]
    expected = transitions[0] + emissions[0]
    for emitted in emissions[1:]:
        expected = (expected[:, None] + transitions).logsumexp(0) + emitted
    found = dag_head.sum_over_paths(transitions[None], emissions[None], torch.tensor([201]), torch.tensor([272]))
    assert expected[-1] < -2000
    close(found[0], expected[-1])


def test_a_target_that_no_path_fits_is_counted_and_harmless():
    example, targets = Example([0, 0]), random_batch([1, 2], 1)
    arguments = example.source, example.latent, example.model.read("de", targets)
    found = example.head.reconstruct(*arguments)
    close(found.nll, -example.path_scores(0, targets[0])[1, 2])
    assert found.counts["too_long"] == 1 and example.head.log_likelihood(*arguments)[1] == -torch.inf
    found.nll.backward()
    assert all(parameter.grad.isfinite().all() for parameter in example.head.parameters())


@pytest.mark.parametrize("penalty", [0.5, 1.0, 2.0])
@torch.no_grad()
def test_viterbi_decoding_finds_the_best_of_all_paths(penalty):
    example, best = Example([3, 0, 2, 1, 2]), []
    for row, (transitions, _) in enumerate(example.graphs):
        edges, word_scores = transitions.numpy(), example.best_words(row).values.numpy()
        paths = paths_to(len(edges) - 1)
        best.append(max(paths, key=lambda path: score(edges, path, word_scores[list(path)]) / len(path) ** penalty))
    example.assert_decodes(penalty, best)


@torch.no_grad()
def test_lookahead_takes_the_best_next_vertex_with_its_word():
    example, paths = Example([6, 0, 3, 9]), []
    for row, (transitions, _) in enumerate(example.graphs):
        word_scores, path = example.best_words(row).values, [0]
        while later := range(path[-1] + 1, len(transitions)):
            path.append(max(later, key=lambda vertex: transitions[path[-1], vertex] + word_scores[vertex]))
        paths.append(path[1:])
    example.assert_decodes(dag_head.LOOKAHEAD, paths)


@torch.no_grad()
def test_glancing_adds_target_words_on_their_best_path():
    example, targets = Example([3, 2, 0]), random_batch([4, 2, 5], 1)
    x, sizes = example.head.inputs(example.source, example.latent)
    expected = x.clone()
    for row, target in enumerate(targets[:2]):  # No path fits the last.
        scores = example.path_scores(row, target)
        expected[row, list(max(scores, key=scores.get))] += example.head.output.embed(target[target != PAD])
    close(example.head.glance(example.source, x, sizes, example.model.read("de", targets), 100), expected)


@pytest.mark.parametrize(("progress", "ratio"), [(0.0, 0.5), (1.0, 0.1)])
def test_glancing_shows_fewer_words_as_training_goes_on(progress, ratio):
    example, inputs = Example([5] * 60, glancing=0.5), []
    example.head.stack.register_forward_pre_hook(lambda _, args: inputs.append(args[0]))
    # A random model never writes <unk>, so all these words are wrong.
    target = example.model.read("de", torch.tensor([[3] * 12 + [EOS]] * 60))
    example.head.training_loss(example.source, example.latent, target, progress)
    assert int((inputs[0] != inputs[1]).any(-1).sum()) == pytest.approx(ratio * 13 * 60, rel=0.25)


@pytest.mark.parametrize(
    "options", [dict(upsample=1), dict(cross_attention=0), dict(positions="distances"), dict(ngram_share=0.5)], ids=str
)
def test_an_option_that_it_cannot_use_is_refused(options):
    with pytest.raises(UserError, match=f"--{next(iter(options)).replace('_', '-')} "):
        small_model("ladder_dag", **options)


def test_it_uses_only_what_an_extension_may():
    tree = list(ast.walk(ast.parse((ROOT / "laddernmt_fairseq/nn/heads/dag_head.py").read_text())))
    ours = {alias.name for node in tree if isinstance(node, ast.ImportFrom) and node.level for alias in node.names}
    assert ours and ours <= set(extend.__all__)
    attributes = {node.attr for node in tree if isinstance(node, ast.Attribute)}
    inherited = {*vars(extend.Head), *vars(extend.OutputLayer), *vars(extend.Sentences)} - {"__init__"}
    manual = (ROOT / "docs/extending.md").read_text()
    assert [name for name in attributes & inherited if name not in manual] == []
