"""The autoregressive model, and its part as a reranker."""

from argparse import Namespace

import pytest
import torch
import torch.nn.functional as F
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion
from fairseq.models.transformer import TransformerModel
from sacrebleu import corpus_chrf

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.decoding.beam import beam_search, mean_log_probability
from laddernmt_fairseq.decoding.generator import RefinementGenerator
from laddernmt_fairseq.decoding.options import DecodingOptions
from laddernmt_fairseq.decoding.teacher import FairseqTeacher
from laddernmt_fairseq.subwords.symbols import EOS, PAD
from laddernmt_fairseq.tasks.dual_translation import DualTranslationConfig, DualTranslationTask
from laddernmt_fairseq.tasks.samples import oriented
from tests.support.commands import best, plugin, tagged
from tests.support.files import lines_of, share_equal
from tests.support.models import dictionary, random_batch, small_model

close = torch.testing.assert_close


def loss_of(model, x, y):
    config = DualTranslationConfig(data=".", source_lang="en", target_lang="de")
    task = DualTranslationTask(config, dictionary(30), dictionary(30))
    criterion = LabelSmoothedCrossEntropyCriterion(task, sentence_avg=False, label_smoothing=0.0)
    return task.loss(criterion, model, {"net_input": {"src_tokens": x}, "target": y})


def test_a_direction_computes_what_fairseqs_own_transformer_does():
    ours, words = small_model("dual_transformer_tiny").direction("en"), dictionary(30)
    sizes = dict(embed_dim=32, ffn_embed_dim=64, attention_heads=2, layers=1, normalize_before=True)
    args = {f"{stack}_{name}": value for stack in ("encoder", "decoder") for name, value in sizes.items()}
    task = Namespace(source_dictionary=words, target_dictionary=words)
    stock = TransformerModel.build_model(Namespace(share_all_embeddings=True, **args), task).eval()
    stock.load_state_dict({name.replace("projection.table", "projection"): v for name, v in ours.state_dict().items()})
    net_input = oriented("en", random_batch([5, 2]), random_batch([3, 6], 1))["net_input"]
    del net_input["source_lang"]
    close(ours(**net_input)[0], stock(**net_input)[0], atol=1e-4, rtol=1e-4)


def test_the_loss_is_both_directions_cross_entropy_with_either_padding():
    model, x, y = small_model("dual_transformer"), random_batch([5, 2]), random_batch([3, 6], 1)
    expected = {}
    for way, sources, targets in ("en_de", x, y), ("de_en", y, x):
        for source, target in zip(sources, targets, strict=True):
            source, target = source[source != PAD], target[target != PAD]
            logits, _ = model.direction(way[:2])(source[None], None, target.roll(1)[None])
            expected[way] = expected.get(way, 0) + F.cross_entropy(logits[0], target, reduction="sum")
    left_padded = torch.stack([row.roll(int((row == PAD).sum())) for row in x])
    for sources in x, left_padded:
        loss, tokens, log = loss_of(model, sources, y)
        close(loss, sum(expected.values()))
        close({way: log[f"loss/{way}"] for way in expected}, expected)
        assert tokens == 9 + 11


def test_bf16_products_give_nearly_the_same_gradient():
    gradients = []
    for bf16 in False, True:
        model = small_model("dual_transformer", cpu_bf16=bf16, dropout=0.0).train()
        loss_of(model, random_batch([5, 2]), random_batch([3, 6], 1))[0].backward()
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]))
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.1 * gradients[0].norm()


def test_the_teachers_score_is_that_of_its_beam_search(teacher_run, data):
    flags = ["--path", teacher_run / "checkpoint_best.pt", "-s", "de", "-t", "en"]
    searched, scored = (plugin("fairseq-generate", data, *flags, *more).stdout for more in ([], ["--score-reference"]))
    pairs = zip(tagged(searched, "P"), tagged(scored, "P"), best(searched), best(scored), strict=True)
    same = [([*map(float, a[0].split())], [*map(float, b[0].split())]) for a, b, text, gold in pairs if text == gold]
    assert len(same) >= 54 and all(a == pytest.approx(b, abs=1e-3) for a, b in same)


def test_it_learns_both_ways_and_ignores_the_batch_size(corpus, teacher_run):
    translator = Translator.load(teacher_run)
    for source, target in ("en", "de"), ("de", "en"):
        lines = lines_of(corpus / f"test.{source}")
        output = translator.translate(lines, source)
        assert share_equal(output, lines_of(corpus / f"test.{target}")) >= 0.9
        assert translator.translate(lines[:10], source, batch_size=1) == output[:10]


def test_options_of_the_other_kind_of_model_are_refused(teacher_run, trained_run):
    for run, options, message in (
        (teacher_run, dict(refinements=2), "only `beam`"),
        (trained_run, dict(beam=2), "`beam` needs"),
    ):
        with pytest.raises(UserError, match=message):
            Translator.load(run).translate([], "en", **options)
    with pytest.raises(UserError, match="needs `candidates`"):
        Translator.load(trained_run, reranker=teacher_run).translate([], "en")
    with pytest.raises(UserError, match="not autoregressive"):
        Translator.load(trained_run, reranker=trained_run)


def test_a_model_that_never_stops_is_cut_off():
    (output,) = beam_search(small_model("dual_transformer_tiny").direction("en"), random_batch([4]), beam=2)
    assert output[-1] == EOS and len(output) == 2 * 5 + 10 + 1


def test_the_reranker_orders_the_same_candidates_by_its_own_score():
    student, teacher = small_model("ladder_fullynat"), small_model("dual_transformer").direction("en")
    generator, x = RefinementGenerator("en", DecodingOptions(candidates=6, noise=5.0)), random_batch([6, 3])
    own, reranked = (
        generator.search(student, student.read("en", x), judge) for judge in (None, FairseqTeacher(teacher))
    )
    for source, before, after in zip(x, own, reranked, strict=True):
        source = source[source != PAD][None]

        def score(tokens, source=source):
            logits, _ = teacher(source, None, tokens.roll(1)[None])
            return -F.cross_entropy(logits[0], tokens).item()

        candidates = [history[-1].tokens for history in before]
        expected = sorted(map(score, candidates), reverse=True)
        assert expected != list(map(score, candidates))
        assert [float(history[-1].score) for history in after] == pytest.approx(expected, abs=1e-4)
        assert mean_log_probability(teacher, source, after[0][-1].tokens[None]) == pytest.approx(expected[0], abs=1e-4)


def test_reranking_mends_a_noisy_search_in_generate_and_translate(corpus, data, trained_run, teacher_run):
    student = trained_run / "checkpoint_best.pt"
    flags = ["-s", "de", "-t", "en", "--iter-decode-with-beam=8", "--latent-noise=30"]
    paths = ["--path", f"{student}:{teacher_run / 'checkpoint_best.pt'}", "--iter-decode-with-external-reranker"]
    generated = best(plugin("fairseq-generate", data, *paths, *flags).stdout)
    lines, references = (lines_of(corpus / f"test.{lang}") for lang in ("de", "en"))
    own, reranked = (
        Translator.load(student, reranker=reranker).translate(lines, "de", candidates=8, noise=30)
        for reranker in (None, teacher_run)
    )
    assert generated == reranked
    assert corpus_chrf(reranked, [references]).score > corpus_chrf(own, [references]).score + 3
