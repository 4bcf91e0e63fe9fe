"""`laddernmt analyze`: each measure on a case whose answer is known, then the report."""

import base64
import copy
import json
import shutil
import sys
from collections import defaultdict
from html.parser import HTMLParser
from itertools import chain, combinations, product
from statistics import NormalDist

import numpy as np
import pytest
import sacrebleu
import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from matplotlib.text import Text
from sklearn.cross_decomposition import CCA
from sklearn.decomposition import PCA
from sklearn.metrics import r2_score
from torch.distributions import Normal, kl_divergence

from laddernmt_fairseq import Translator
from laddernmt_fairseq.analysis import figures, latents, maps, sharing, translations
from laddernmt_fairseq.analysis.conclusions import conclusion
from laddernmt_fairseq.analysis.measures import measure, untrained_model
from laddernmt_fairseq.analysis.pairs import Pairs, read_pairs
from laddernmt_fairseq.analysis.report import format_number, render_page, short_names, word_changes
from laddernmt_fairseq.analysis.sharing import PairedLatents
from laddernmt_fairseq.checkpoints.runs import open_run
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus import binary
from laddernmt_fairseq.nn.gaussian import KL_FLOORS, MIN_STD
from laddernmt_fairseq.nn.posteriors import no_noise
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.subwords.detokenizer import UNKNOWN, Detokenizer
from laddernmt_fairseq.subwords.symbols import EOS, PAD, UNK
from tests.support.browser import LAPTOP, PHONE, needs_browser, open_browser, set_width
from tests.support.commands import run as run_command
from tests.support.files import write_lines
from tests.support.models import SYSTEMS, build, random_batch, small_model
from tests.support.paths import STORED
from tests.support.toy import SMALL

LANGS = ["en", "de"]
MARKUP = '<script>alert("$x$")</script> &amp; {{ 1 }}'
RUN_NAME = '<img src=x onerror="1">$\\frac$ 模型'
# Matplotlib's default, at which it measures text.
TEST_DPI = 100


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Without UMAP, whose compiler is slow, without gradients, and with small pictures."""
    monkeypatch.setattr(figures, "DOTS_PER_INCH", 30)
    monkeypatch.setitem(sys.modules, "numba", None)
    with torch.no_grad():
        yield


def correlated(correlations, count=20_000):
    """Latents with these canonical correlations, hidden by a linear map of each side: those to fit, and to score."""
    rng, r = np.random.default_rng(0), np.array(correlations)
    x, noise = rng.normal(size=(2, 2 * count, len(r)))
    sides = [side @ rng.normal(size=(len(r), len(r))) + 5 for side in (x, r * x + np.sqrt(1 - r**2) * noise)]
    return PairedLatents(*(side[:count] for side in sides)), PairedLatents(*(side[count:] for side in sides))


def random_pairs(count=24):
    lengths = np.random.default_rng(0).integers(1, 9, size=(2, count))
    batches = {lang: random_batch(lengths[side], seed=side) for side, lang in enumerate(LANGS)}
    return Pairs({lang: [row[row != PAD].tolist() for row in batch] for lang, batch in batches.items()})


def alone(model, pairs, lang, row):
    return model.read(lang, torch.tensor([pairs.lines[lang][row]]))


def fix_gaussian(projection, mean, raw_std):
    """Make a layer give the same Gaussian whatever it reads, and return that of one dimension."""
    projection.weight.zero_()
    projection.bias.copy_(torch.tensor([mean, raw_std]).repeat_interleave(len(projection.bias) // 2))
    return Normal(mean, F.softplus(torch.tensor(raw_std)) + MIN_STD)


def test_a_correlation_r_scores_2r_minus_1_and_shuffled_pairs_minus_1():
    found = sharing.measure_sharing(correlated([0.5, 1, 0.9], 4000), correlated([0.25] * 3, 4000), seed=1)["cca"]
    assert found["by_components"]["score"] == pytest.approx([1, 0.9, 0.6], abs=0.03)
    assert [found[name] for name in ("score", "untrained", "shuffled")] == pytest.approx([0.9, -0.5, -1], abs=0.06)


def test_cca_agrees_with_scikit_learn():
    fit, scored = correlated([0.9, 0.6, 0.2], 500)
    cca = CCA(2, tol=1e-12).fit(*fit)
    a, b = (side / fitted.std(0) for side, fitted in zip(cca.transform(*scored), cca.transform(*fit), strict=True))
    assert sharing.cca_scores(fit, scored)[1] == pytest.approx(r2_score(a, b, multioutput="variance_weighted"), 1e-4)


def test_cca_is_scored_on_other_sentences_and_bears_dead_dimensions():
    assert sharing.cca_scores(*correlated([0] * 10, 15))[1] < 0  # It fits its own 15 almost perfectly.
    padded = [PairedLatents(*(np.pad(side, [(0, 0), (0, 1)]) for side in part)) for part in correlated([0.9])]
    assert sharing.cca_scores(*padded) == pytest.approx([0.8, 0.8], abs=0.02)
    constant = PairedLatents(*np.ones((2, 20, 2)))
    assert np.isnan(sharing.cca_scores(constant, constant)).all()


@pytest.mark.parametrize(
    ("shift", "scale", "linear", "neighbours"),
    [(0, 1, 0.5, 0.5), (2, 1, NormalDist().cdf(1), NormalDist().cdf(1)), (0, 100, 0.5, 1)],
)
def test_the_classifiers_reach_the_best_accuracy_there_is(shift, scale, linear, neighbours):
    rng = np.random.default_rng(0)
    fit, scored = (PairedLatents(rng.normal(size=(1500, 1)), rng.normal(shift, scale, (1500, 1))) for _ in range(2))
    found = sharing.language_accuracy(fit, scored)
    assert found["neighbours"] == pytest.approx(neighbours, abs=0.03)
    assert found["linear"] == pytest.approx(linear, abs=0.03 if scale == 1 else 0.26)  # One cut takes one tail.


def test_a_map_keeps_apart_what_is_apart():
    rng = np.random.default_rng(0)
    plane = maps.map_to_2d(
        PairedLatents(rng.normal(size=(20, 5)), rng.normal(9, 1, (20, 5))), maps.available_methods()["t-SNE"], 1
    )
    assert plane.x.shape == plane.y.shape == (20, 2)
    assert sharing.language_accuracy(plane, plane)["linear"] == 1


def test_a_sentences_latent_is_the_average_of_its_slots():
    model, pairs = small_model("ladder_lanmt", latent_slots=4), random_pairs(100)
    found = latents.sentence_latents(model, pairs, "en", seed=1)
    for row in 0, 7, 99:
        slots = alone(model, pairs, "en", row).prior(torch.tensor([4])).mean[0]
        assert found["means"][row] == pytest.approx(slots.mean(0).numpy(), abs=1e-5)
    prior = fix_gaussian(model.encoder_from("en").prior, 3.0, 1.0)
    samples = latents.sentence_latents(model, pairs, "en", seed=1)["samples"]
    assert [samples.mean(), samples.std()] == pytest.approx([3, float(prior.stddev) / 2], abs=0.05)


def test_the_two_languages_do_not_share_their_noise():
    model, lines = small_model("ladder_lanmt"), random_pairs().lines["en"]
    x, y = (latents.sentence_latents(model, Pairs(dict.fromkeys(LANGS, lines)), lang, seed=1) for lang in LANGS)
    assert abs(np.corrcoef([(side["samples"] - side["means"]).ravel() for side in (x, y)])[0, 1]) < 0.2


@pytest.mark.parametrize("arch", ["ladder_lanmt", "vnmt_nat_fullynat"])
def test_each_side_has_the_kl_of_torchs_distributions(arch):
    model, pairs = small_model(arch, latent_dim=8, share_ratio=0.5, latent_slots=5, posterior_layers=1), random_pairs()
    x, y = (
        fix_gaussian(model.encoder_from("en").prior, 0.0, 0.0),
        fix_gaussian(model.encoder_from("de").prior, 1.0, 2.0),
    )
    for lang, prior in ("en", x), ("de", y):
        if arch == "ladder_lanmt":
            both = x.stddev + y.stddev
            posterior = Normal((x.mean * y.stddev + y.mean * x.stddev) / both, x.stddev * y.stddev / both)
            kl, slots = 4 * (float(kl_divergence(posterior, prior)) - KL_FLOORS["ladder"]), 5
        else:
            posterior = fix_gaussian(model.posterior.networks[f"from_{lang}"].project, -1.0, -1.0)
            kl, slots = 8 * float(kl_divergence(posterior, prior)), np.mean(list(map(len, pairs.lines[lang])))
        found = latents.kl_and_active_dims(model, pairs, lang)
        assert [found["kl_per_slot"], found["kl_per_sentence"]] == pytest.approx([kl, kl * slots], abs=1e-3)
        assert found["prior_std"] == pytest.approx(float(prior.stddev), abs=1e-5)
        assert found["active_dims"] == found["target_dims"] == 0


def test_a_dimension_is_active_if_it_moves_against_the_priors_noise():
    # Constant, following the source, following the target, and drowned in noise.
    prior = torch.tensor([[0.0, 1, 0, 1], [0, -1, 0, -1]])
    posterior = torch.tensor([[7.0, 1, 2, 2], [7, -1, -2, -2]])
    found = latents.dimension_activity(posterior, prior, torch.tensor([[1.0, 2, 1, 100]] * 2))
    assert found["by_dim"]["variance"] == pytest.approx([0, 1 / 4, 4, 4e-4])
    assert found["by_dim"]["from_target"] == pytest.approx([0, 0, 4, 1e-4])
    assert (found["active_dims"], found["target_dims"]) == (2, 1)


def test_only_shared_dimensions_move_with_the_target():
    found = latents.kl_and_active_dims(
        small_model("ladder_fullynat", latent_dim=8, share_ratio=0.25), random_pairs(), "en"
    )
    assert (found["active_dims"], found["target_dims"]) == (8, 2) and not any(found["by_dim"]["from_target"][2:])


def test_a_perturbation_changes_three_subwords_and_no_length():
    pairs = random_pairs()
    changed = latents.perturb(pairs, seed=1)
    for lang in LANGS:
        for old, new in zip(pairs.lines[lang], changed.lines[lang], strict=True):
            assert sum(a != b for a, b in zip(old, new, strict=True)) == min(3, len(old) - 1)
            assert new.index(EOS) == len(new) - 1
    monotonous = Pairs(dict.fromkeys(LANGS, [[7, 7, EOS]]))
    assert latents.perturb(monotonous, seed=1) == monotonous


def test_relative_sensitivity_is_1_for_equal_sides_and_0_for_a_deaf_one():
    model, pairs = small_model("ladder_fullynat", latent_dim=8, share_ratio=0.5), random_pairs()
    model.encoder_from("de").load_state_dict(model.encoder_from("en").state_dict())
    same, changed = (Pairs(dict.fromkeys(LANGS, each.lines["en"])) for each in (pairs, latents.perturb(pairs, 1)))
    found = latents.sensitivity(model, same, changed, "en")
    assert found["inferred"]["ratio"] == pytest.approx(1, abs=1e-4) and found["all"]["ratio"] < 0.7

    model.encoder_from("de").prior.weight.zero_()
    assert latents.sensitivity(model, same, changed, "en")["inferred"]["ratio"] == 0
    assert latents.sensitivity(model, same, changed, "de")["inferred"]["ratio"] is None


def test_sensitivity_is_the_mean_distance_of_sentences_taken_alone():
    model, pairs = small_model("vnmt_nat_lanmt", posterior_layers=1), random_pairs(10)
    changed = latents.perturb(pairs, seed=1)

    def mean(sources, targets, row):
        return model.posterior.networks["from_de"](alone(model, sources, "de", row), alone(model, targets, "en", row))[
            0
        ]

    found = latents.sensitivity(model, pairs, changed, "de")["inferred"]
    for side, texts in ("source", (changed, pairs)), ("target", (pairs, changed)):
        moved = [float(torch.dist(mean(*texts, row), mean(pairs, pairs, row))) for row in range(10)]
        assert found[side] == pytest.approx(np.mean(moved), rel=1e-3)


@pytest.mark.parametrize("arch", SYSTEMS)
def test_each_translation_comes_from_the_latent_that_it_names(arch):
    model, pairs = small_model(arch, share_ratio=1.0, posterior_layers=1), random_pairs(6)
    head = model.head_from("de")

    def write(tokens):
        return [token for token in tokens if token not in (PAD, EOS)]

    def decode(source, target=None):
        prior = model.posterior.draw_prior(source, no_noise)
        latent = model.posterior.infer(source, target, no_noise).latent if target else prior
        return write(head.predict(source, latent, float(head.setting)).tokens[0].tolist())

    found = translations.translate(model, pairs, "de", dict.fromkeys(LANGS, write))
    for row, each in enumerate(found):
        source, first = alone(model, pairs, "de", row), model.read("en", torch.tensor([[*each["prior"], EOS]]))
        assert each["prior"] == decode(source) and each["refinements"][0] == decode(source, first)
        assert each["posterior"] == decode(source, alone(model, pairs, "en", row))
    head.project.weight.zero_()
    assert [each["zero"] for each in found] == [decode(alone(model, pairs, "de", row)) for row in range(6)]
    assert all(any(each[name] != each["prior"] for each in found) for name in ("posterior", "zero"))


def test_bleu_is_that_of_translate_and_sacrebleu(tmp_path):
    data = shutil.copytree(STORED / "data", tmp_path / "data")
    # The stored model makes no mistake. Mismatch every other pair, so that its output differs from the references.
    lines = read_pairs(data, "train", LANGS, 30).lines
    lines["de"][::2] = lines["de"][::2][::-1]
    for split, lang in product(["valid", "test"], LANGS):
        words = len(Dictionary.load(str(data / f"dict.{lang}.txt")))
        binary.write_split(binary.split_prefix(data, split, LANGS, lang), lines[lang], words)
    found = measure(STORED / "run", data, sentences=30)
    translator = Translator.load(STORED / "run")
    text = {lang: list(map(Detokenizer.load(STORED / "run", lang), lines[lang])) for lang in LANGS}
    for lang, target in LANGS, LANGS[::-1]:
        for name, refinements in ("prior", 0), ("refined", 3):
            score = sacrebleu.corpus_bleu(
                translator.translate(text[lang], lang, refinements=refinements), [text[target]]
            )
            assert found["directions"][f"{lang}-{target}"]["bleu"][name] == pytest.approx(score.score)
            assert 20 < score.score < 80
    assert found["scored_on"] == {"split": "test", "pairs": 30} and found["fitted_on"]["split"] == "valid"
    assert found == json.loads(json.dumps(measure(STORED / "run", data, sentences=30), allow_nan=False))


def test_each_bleu_scores_the_translations_that_it_names():
    reference = "a b c d e f g h i j"
    outputs = {name: reference[: -2 * cut] for cut, name in enumerate(translations.DECODINGS, 1)}
    found = translations.bleu_scores([{"reference": reference, **outputs}], "en")["bleu"]
    assert found == {name: sacrebleu.corpus_bleu([text], [[reference]]).score for name, text in outputs.items()}


def test_the_untrained_control_keeps_the_shape_and_none_of_the_weights():
    with open_run(STORED / "run") as run:
        state = torch.get_rng_state()
        twin = untrained_model(run, seed=1)
    assert torch.get_rng_state().equal(state) and not twin.training
    for trained, fresh in zip(run.model.parameters(), twin.parameters(), strict=True):
        assert trained.shape == fresh.shape and not trained.equal(fresh)


def test_text_without_codes_stays_tokenised(tmp_path):
    write_lines(tmp_path / "dict.en.txt", ["do@@ 1", "g 1", ". 1"])
    assert Detokenizer.load(tmp_path, "en")([4, 5, UNK, 6, 4, EOS, PAD]) == f"dog {UNKNOWN} . do"


def test_words_are_kept_new_or_dropped():
    expected = [("kept", "a"), ("dropped", "b"), ("new", "x y"), ("kept", "c"), ("dropped", "d")]
    assert word_changes("a b c d", "a x y c") == expected


def test_the_changes_hold_every_word_of_both_sentences():
    sentences = [" ".join(words) for length in range(4) for words in product("abc", repeat=length)]
    for old, new in product(sentences, repeat=2):
        for sentence, absent in (old, "new"), (new, "dropped"):
            assert " ".join(phrase for change, phrase in word_changes(old, new) if change != absent) == sentence


def test_a_number_has_a_true_minus_and_no_sign_on_zero():
    assert [format_number(value, "+.1f") for value in (1.26, -1.26, -0.04, None)] == ["+1.3", "−1.3", "0.0", "–"]


def test_runs_are_named_by_as_little_as_tells_them_apart(tmp_path):
    paths = [tmp_path / "a/run", tmp_path / "b/run", tmp_path / "other", STORED / "run/checkpoint_last.pt"]
    assert short_names(paths) == ["a/run", "b/run", "other", "run/checkpoint_last.pt"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    """Data without a test split, in which each sentence holds HTML."""
    folder = tmp_path_factory.mktemp("marked_up")
    for lang in LANGS:
        write_lines(folder / f"text.{lang}", [f"{lang} {number} {MARKUP}" for number in range(12)])
    main(["prepare", "-s=en", "-t=de", f"--train={folder}/text", f"--valid={folder}/text", f"--out={folder}/data"])
    return folder / "data"


def random_run(folder, data, arch, **options):
    """A run with random weights."""
    folder.mkdir()
    manifest = folders.describe(data, "run", LANGS, tokenizer="joiner", arch=arch, flags={}, lr_scheduler=[])
    folders.write_manifest(manifest, folder, text_files_from=data)
    dictionaries = {lang: Dictionary.load(str(data / f"dict.{lang}.txt")) for lang in LANGS}
    model = build(arch, dictionaries, **SMALL, **options)
    config = vars(model.cfg) | {"arch": arch, "_name": arch}
    torch.save({"model": model.state_dict(), "cfg": {"model": config}}, folder / "checkpoint_last.pt")
    return folder


def analyze(out, data, *args):
    main(["analyze", *map(str, args), "--data", str(data), "--out", str(out)])
    return read_report(out)


def read_report(out):
    report, html = ((out / f"report.{kind}").read_text(encoding="utf-8") for kind in ("json", "html"))
    return json.loads(report), Page(html)


@pytest.fixture(scope="module")
def drawn_report(marked_up, tmp_path_factory):
    """The report on a run without a latent, a ladder that shares a part of its own, and a VNMT.

    Returns its folder, and for each figure the box of each text in it.
    """
    folder = tmp_path_factory.mktemp("full_report")
    torch.manual_seed(0)
    runs = [
        random_run(folder / RUN_NAME, marked_up, "ladder_fullynat", latent_dim=0),
        random_run(folder / f"{RUN_NAME}2", marked_up, "ladder_lanmt", latent_dim=8),
        random_run(folder / ("vnmt_" * 12), marked_up, "vnmt_nat_fullynat", latent_dim=8, posterior_layers=1),
    ]
    boxes, draw = defaultdict(dict), Text.draw

    def draw_and_note(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            boxes[text.figure][text] = text.get_window_extent(renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "DOTS_PER_INCH", TEST_DPI)
        patch.setattr(Text, "draw", draw_and_note)
        # PCA stands in for both methods. Other tests run the real t-SNE.
        patch.setattr(maps, "TSNE", lambda **_: PCA(2))
        patch.setattr(maps, "import_umap", lambda: lambda **_: PCA(2))
        analyze(folder / "out", marked_up, *runs)
    return folder / "out", boxes


@pytest.fixture(scope="module")
def full_report(drawn_report):
    """That report's JSON, page and pictures."""
    out, _ = drawn_report
    pictures = {path.name: figures.Picture(path.read_bytes(), b"") for path in out.glob("*.png")}
    return *read_report(out), pictures


@pytest.mark.slow
def test_the_json_has_each_runs_measures(full_report):
    report, _, _ = full_report
    assert (report["kind"], report["version"], report["maps"]) == ("analysis", 1, ["t-SNE", "UMAP"])
    control, *others = report["runs"]
    assert control["sharing"] is control["directions"]["de-en"]["bleu"]["posterior"] is None
    assert [len(run["sharing"]) for run in others] == [4, 2]
    assert (control["scored_on"]["split"], control["fitted_on"]["split"]) == ("valid", "train")


@pytest.mark.parametrize(("arch", "views"), [("ladder_fullynat", 4), ("vnmt_nat_lanmt", 2)])
def test_the_systems_that_are_not_in_the_report_are_measured_too(marked_up, tmp_path, arch, views):
    found = measure(random_run(tmp_path / "run", marked_up, arch, latent_dim=8, posterior_layers=1), marked_up)
    assert len(found["sharing"]) == views and None not in found["directions"]["de-en"]["bleu"].values()


@pytest.mark.slow
def test_the_page_stands_alone(full_report):
    _, page, pictures = full_report
    assert all(attributes["href"].startswith("#") for _, attributes in page.tags if "href" in attributes)
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    shown = [base64.b64decode(source.removeprefix("data:image/png;base64,"), validate=True) for source in sources]
    assert sorted(shown) == sorted(picture.wide for picture in pictures.values()) and len(shown) == 2 + 3 * 2
    assert all(attributes["srcset"].startswith("data:image/png;") for tag, attributes in page.tags if tag == "source")
    assert "font-variant-numeric" in page.text  # The style sheet.


@pytest.mark.slow
def test_the_page_quotes_sentences_and_run_names_as_text(full_report):
    _, page, _ = full_report
    assert RUN_NAME in page.text and f"en 0 {MARKUP}" in page.text and "refinement 1" in page.text
    assert "script" not in dict(page.tags)


@pytest.mark.slow
def test_markup_in_any_of_the_users_text_changes_only_the_pages_text(full_report):
    original, _, pictures = full_report

    def page_with(text):
        report = copy.deepcopy(original)
        for run in report["runs"]:
            run.update(name=text, arch=text, langs=[f"{text}x", f"{text}y"])
            for example in chain(*run["examples"].values()):
                example.update(source=text, reference=text, prior=f"{text} a b")
                if run["latent_dim"]:  # The text as a dropped, a new and a kept word.
                    example.update(refinements=["a b", f"a b {text}"], posterior=f"{text} a", zero=text)
        return Page(render_page(report, pictures))

    markup = "</title>\"'><script>&amp;{{1}}"
    plain, marked = page_with("WORD"), page_with(markup)
    assert marked.tags == plain.tags and marked.text == plain.text.replace("WORD", markup)
    assert "WORDx ↔ WORDy" in plain.text


@pytest.mark.slow
def test_an_example_marks_the_words_that_changed(full_report):
    report, _, pictures = full_report
    report = copy.deepcopy(report)
    report["runs"][1]["examples"]["en-de"][0].update(prior="a b c <d>", refinements=["a <x> c", "a <x> c e"])
    html = render_page(report, pictures)
    assert "<bdi>a <del>b</del> <mark>&lt;x&gt;</mark> c <del>&lt;d&gt;</del></bdi>" in html
    assert "<bdi>a &lt;x&gt; c <mark>e</mark></bdi>" in html


@pytest.mark.slow
def test_the_overview_concludes_for_each_run_and_keeps_the_shared_dimensions_apart(full_report):
    report, page, pictures = full_report
    assert all(conclusion(run) in page.text for run in report["runs"]) and "With only 12 pairs" in page.text
    report = copy.deepcopy(report)
    for view, accuracy in ("means", 0.87), ("shared_means", 0.56):
        report["runs"][1]["sharing"][view]["language_accuracy"] = {"linear": 0.5, "neighbours": accuracy}
    html = render_page(report, pictures)
    assert 'all dimensions">87%<' in html and 'shared dimensions">56%<' in html


@pytest.mark.slow
def test_each_figure_has_a_legend_and_names_its_logarithmic_axes(drawn_report):
    _, boxes = drawn_report
    assert len(boxes) == 2 * 8 and all(figure.legends for figure in boxes)
    axes = [axis for figure in boxes for panel in figure.axes for axis in (panel.xaxis, panel.yaxis)]
    assert all((axis.get_scale() == "log") == ("log scale" in axis.get_label_text()) for axis in axes)


@pytest.mark.slow
def test_no_text_in_a_figure_is_cut_off_or_covered(drawn_report):
    for figure, boxes in drawn_report[1].items():
        for text, box in boxes.items():
            assert all(figure.bbox.contains(*corner) for corner in box.corners()), text
        for (a, box_a), (b, box_b) in combinations(boxes.items(), 2):
            assert not box_a.padded(-1).overlaps(box_b.padded(-1)), (a, b)


LOOK_AT_THE_PAGE = """
document.querySelectorAll("details").forEach(example => example.open = true);
const all = selector => [...document.querySelectorAll(selector)];
const shown = all("body *").filter(element => element.checkVisibility());
const overflows = element => element.clientWidth && element.scrollWidth > element.clientWidth + 1;
const headingOf = cell => {
  const headings = cell.closest("table").tHead.rows[0].cells;
  const column = headings[headings.length - cell.parentNode.cells.length + cell.cellIndex];
  return column.checkVisibility() ? column.textContent : JSON.parse(getComputedStyle(cell, "::before").content);
};
return {
  offScreen: shown.filter(element => overflows(element) || element.getBoundingClientRect().right > arguments[0])
    .map(element => element.outerHTML.slice(0, 80)),
  smallestFont: Math.min(...shown.map(element => parseFloat(getComputedStyle(element).fontSize))),
  hiddenCells: all("tbody th, td").filter(cell => !cell.checkVisibility()).length,
  headings: all("td.number").map(cell => [headingOf(cell), cell.dataset.heading]),
  pictures: all("img").map(image => ({
    scale: image.clientWidth / image.naturalWidth,
    caption: image.closest("figure").querySelector("figcaption").innerText,
  })),
};
"""


@needs_browser
@pytest.mark.slow
def test_the_whole_report_can_be_read_on_a_laptop_a_tablet_and_a_phone(drawn_report, tmp_path):
    out, boxes = drawn_report
    smallest_inches = min(text.get_fontsize() for texts in boxes.values() for text in texts) / 72
    with open_browser(tmp_path) as browser:
        for width in LAPTOP, 768, PHONE:
            set_width(browser, width)
            browser.get((out / "report.html").as_uri())
            seen = browser.execute_script(LOOK_AT_THE_PAGE, width)
            assert seen["offScreen"] == [] and seen["hiddenCells"] == 0 and seen["smallestFont"] >= 12
            assert seen["headings"] and all(shown == heading for shown, heading in seen["headings"])
            assert len(seen["pictures"]) == 8
            for picture in seen["pictures"]:
                assert smallest_inches * TEST_DPI * picture["scale"] >= 12
                assert len(picture["caption"].split()) > 20  # More than a title.


def test_a_report_without_any_latent_has_bleu_and_examples(marked_up, tmp_path):
    _, page = analyze(tmp_path / "out", marked_up, random_run(tmp_path / "run", marked_up, "vnmt_nat", latent_dim=0))
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections == ["overview", "bleu", "examples"] and "has no latent" in page.text


@pytest.mark.slow
def test_a_report_bears_a_ladder_that_shares_nothing_and_says_that_umap_is_missing(marked_up, tmp_path):
    run = random_run(tmp_path / "run", marked_up, "ladder_fullynat", latent_dim=1, share_ratio=0.0)
    report, page = analyze(tmp_path / "out", marked_up, run)
    assert report["runs"][0]["directions"]["en-de"]["sensitivity"]["inferred"]["ratio"] is None
    assert report["maps"] == ["t-SNE"] and "UMAP is left out" in page.text


def test_the_command_draws_the_real_umap(marked_up, tmp_path):
    model = random_run(tmp_path / "run", marked_up, "ladder_fullynat", latent_dim=4, share_ratio=1.0)
    run_command("laddernmt", "analyze", model, "--data", marked_up, "--out", tmp_path / "out", cold=True)
    assert json.loads((tmp_path / "out" / "report.json").read_bytes())["maps"] == ["t-SNE", "UMAP"]
    assert (tmp_path / "out" / "map-1.png").read_bytes().startswith(b"\x89PNG")


def test_pairs_are_spread_over_the_split_and_fit_the_model(tmp_path):
    for lang, odd in zip(LANGS, ([EOS], [5] * 201 + [EOS]), strict=True):
        lines = [[4 + number, EOS] for number in range(28)]
        lines = [odd, [4, EOS], *lines] if lang == "en" else [[4, EOS], odd, *lines]
        binary.write_split(binary.split_prefix(tmp_path, "test", LANGS, lang), lines, 40)
    expected = [[4 + number, EOS] for number in range(0, 28, 3)]
    assert read_pairs(tmp_path, "test", LANGS[::-1], 10) == Pairs(dict.fromkeys(LANGS, expected))


def test_what_cannot_be_analysed_is_refused_and_leaves_nothing(marked_up, tmp_path, refused, monkeypatch):
    def message(*args, data=STORED / "data"):
        text = refused("analyze", STORED / "run", *args, "--data", data, "--out", tmp_path / "out")
        assert not (tmp_path / "out").exists()
        return text

    assert "is an export" in message(STORED / "model")
    assert "is autoregressive" in message(STORED / "capsule_average.pt")
    assert "no such run" in message(tmp_path / "nowhere")
    assert "other dictionaries" in message(data=marked_up)
    assert "is a run folder" in message(data=STORED / "run")
    assert "needs 10 pairs" in message()
    assert "--seed must be" in message("--seed=-1")
    data = shutil.copytree(STORED / "data", tmp_path / "data", ignore=shutil.ignore_patterns("test.*"))
    assert "has no test split" in message("--split=test", data=data)
    (data / "valid.en-de.de.bin").write_bytes(b"")
    assert "cut short" in message(data=data)
    assert "already holds" in refused("analyze", STORED / "run", "--data", STORED / "data", "--out", data)
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert "`analyze` extra" in message()
