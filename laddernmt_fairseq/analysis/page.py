"""The report as one page that needs no other file."""

from collections.abc import Iterator
from typing import Any

from .latents import ACTIVE_VARIANCE, CHANGED_SUBWORDS
from .markup import Html, changes, image, table, tag
from .sharing import CCA_COMPONENTS, NEIGHBOURS
from .style import STYLE
from .translations import REFINEMENTS, Translated
from .wording import CONTROLS, DECODINGS, VIEWS, arrow

Measures = dict[str, Any]
Pictures = dict[str, bytes]

OPEN_EXAMPLES = 2
# The page runs no script and fetches nothing, whatever text it quotes.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(report: dict[str, Any], pictures: Pictures) -> str:
    runs = report["runs"]
    with_latent = [run for run in runs if run["latent_dim"]]
    sections = {"Overview": _overview(runs)}
    if with_latent:
        sections |= {
            "Languages": _languages(with_latent, pictures, report["maps"]),
            "CCA prediction score": _cca(with_latent, pictures),
            "Relative sensitivity": _sensitivity(with_latent, pictures),
            "KL and active dimensions": _use(with_latent, pictures),
        }
    sections |= {"BLEU": _bleu(runs, pictures), "Examples": _examples(runs)}
    anchors = {title: title.split()[0].lower() for title in sections}
    title = f"Latent analysis: {' ↔ '.join(runs[0]['langs'])}"
    scored, fitted = runs[0]["scored_on"], runs[0]["fitted_on"]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(STYLE)),
    )
    header = tag(
        "header",
        tag("h1", title),
        tag(
            "p",
            f"Scored on {scored['pairs']:,} pairs of {scored['split']}. CCA and the classifiers were fitted on "
            f"{fitted['pairs']:,} pairs of {fitted['split']}. Seed {runs[0]['seed']}, laddernmt {report['laddernmt']}.",
        ),
        tag("nav", *(tag("a", name, href=f"#{anchor}") for name, anchor in anchors.items())),
    )
    main = tag("main", *(tag("section", tag("h2", name), *body, id=anchors[name]) for name, body in sections.items()))
    return "<!DOCTYPE html>\n" + tag("html", head, tag("body", header, main), lang="en") + "\n"


def _number(value: float | None, style: str) -> str:
    if value is None:
        return "–"
    rounds_to_zero = not any(digit in format(value, style) for digit in "123456789")
    return format(0.0, style.lstrip("+")) if rounds_to_zero else format(value, style).replace("-", "−")


def _name(run: Measures) -> Html:
    return tag("span", tag("span", str(run["number"]), class_="badge"), tag("bdi", run["name"]), class_="run")


def _figures(runs: list[Measures], pictures: Pictures, kind: str, description: str) -> Iterator[Html]:
    for run in runs:
        yield tag("figure", tag("figcaption", _name(run)), image(pictures[f"{kind}-{run['number']}.png"], description))


def _ways(run: Measures) -> list[tuple[str, Measures]]:
    return [(arrow(run, way), found) for way, found in run["directions"].items()]


def _overview(runs: list[Measures]) -> Iterator[Html]:
    def row(run: Measures, way: str, found: Measures) -> list[str]:
        bleu = found["bleu"]
        if not run["latent_dim"]:
            return [way, _number(bleu["prior"], ".1f"), *["–"] * 5]
        return [
            way,
            _number(bleu["prior"], ".1f"),
            *(_number(bleu[name] - bleu["prior"], "+.1f") for name in ("posterior", "zero")),
            _number(found["latent"]["kl_per_sentence"], ".2f"),
            *(_number(found["sensitivity"][view]["ratio"], ".2f") for view in ("inferred", "all")),
        ]

    def model(run: Measures) -> list[str]:
        about = [run["arch"], f"{run['parameters'] / 1e6:.2f}M"]
        if not run["latent_dim"]:
            return [*about, "none", *["–"] * 4]
        samples = run["sharing"]["samples"]
        scores = [_number(samples["cca"]["score"], ".2f"), _number(samples["language_accuracy"]["linear"], ".0%")]
        return [*about, str(run["latent_dim"]), str(run["shared_dims"]), _number(run["kl_weight"], "g"), *scores]

    header = ["Run", "Architecture", "Parameters", "Dimensions", "Shared", "α", "CCA score", "Language classifier"]
    yield table(header, [(_name(run), [model(run)]) for run in runs])
    header = ["Run", "Direction", "BLEU", "From the posterior", "Latent zeroed", "KL per sentence"]
    header += ["Relative sensitivity", "On all dimensions"]
    yield table(header, [(_name(run), [row(run, *way) for way in _ways(run)]) for run in runs])
    yield tag(
        "p",
        "A latent is shared if its CCA score beats the controls and its language is hard to tell. It carries "
        "something of the target if decoding from the posterior gains BLEU. Each run is one seed, so small gaps "
        "between runs may be chance.",
    )
    if not all(run["latent_dim"] for run in runs):
        yield tag("p", "A run with --latent-dim 0 has no latent to measure. It has only its BLEU and its examples.")


def _languages(runs: list[Measures], pictures: Pictures, methods: list[str]) -> Iterator[Html]:
    yield tag(
        "p",
        "Each dot is a sample from one sentence's prior, averaged over its slots. In a shared space the colours mix, "
        "and a classifier names the language of 50% of the sentences, as a coin would. Dimensions that are not shared "
        "have no reason to mix, so the shared ones are also shown alone. Pure noise mixes too, so read this beside the "
        "CCA score.",
    )
    if "UMAP" not in methods:
        yield tag("p", "UMAP is left out, because umap-learn could not be imported. The analyze extra installs it.")

    def rows(run: Measures) -> list[list[str]]:
        return [
            [VIEWS[view], *(_number(share, ".1%") for share in found["language_accuracy"].values())]
            for view, found in run["sharing"].items()
        ]

    yield from _figures(runs, pictures, "map", "Both languages' latents in two dimensions")
    yield tag("h3", "How often a classifier names the language")
    header = ["Run", "Latents", "Linear classifier", f"{NEIGHBOURS} nearest neighbours"]
    yield table(header, [(_name(run), rows(run)) for run in runs])


def _cca(runs: list[Measures], pictures: Pictures) -> Iterator[Html]:
    yield tag(
        "p",
        "How well a sentence's latent predicts its translation's, once CCA has projected both. 1 is a perfect match, "
        "0 a correlation of ½, and −1 no relation. Even an untrained model can beat shuffled pairs, since a sentence "
        f"and its translation are about equally long. The table keeps the first {CCA_COMPONENTS} components. The paper "
        "uses samples; means are free of their noise.",
    )

    def rows(run: Measures) -> list[list[str]]:
        return [
            [VIEWS[view], *(_number(found["cca"][name], ".2f") for name in CONTROLS)]
            for view, found in run["sharing"].items()
        ]

    yield table(["Run", "Latents", *map(str.capitalize, CONTROLS.values())], [(_name(run), rows(run)) for run in runs])
    yield from _figures(runs, pictures, "cca", "The CCA prediction score by the number of components")


def _sensitivity(runs: list[Measures], pictures: Pictures) -> Iterator[Html]:
    yield tag(
        "p",
        f"How far the posterior's mean moves when {CHANGED_SUBWORDS} subwords of the target are replaced, over how far "
        "it moves for the source. Far from 1, the posterior ignores one side: one-sided posterior collapse. A ladder's "
        "posterior covers only the shared dimensions. The last column adds the others, which only the source can move. "
        "Fusion is symmetric, so even an untrained ladder has a ratio near 1: read this beside the KL.",
    )

    def row(way: str, found: Measures) -> list[str]:
        inferred, whole = found["sensitivity"]["inferred"], found["sensitivity"]["all"]
        distances = [_number(inferred[side], ".3f") for side in ("source", "target")]
        return [way, *distances, _number(inferred["ratio"], ".2f"), _number(whole["ratio"], ".2f")]

    yield image(pictures["sensitivity.png"], "Relative sensitivity of each run")
    header = ["Run", "Direction", "Moved by the source", "Moved by the target", "Ratio", "Ratio, all dimensions"]
    yield table(header, [(_name(run), [row(*way) for way in _ways(run)]) for run in runs])


def _use(runs: list[Measures], pictures: Pictures) -> Iterator[Html]:
    yield tag(
        "p",
        "The KL from the posterior to the source's prior, in nats. A ladder's is counted above the floor that fusion "
        "sets for the sum of both sides, so one side can be negative. A dimension is active if the variance of the "
        f"posterior's mean is over {ACTIVE_VARIANCE:.0%} of the prior's variance. It moves with the target if the same "
        "holds for the gap between the posterior's mean and the prior's.",
    )

    def row(run: Measures, way: str, found: Measures) -> list[str]:
        use = found["latent"]
        kl = [_number(use["kl_per_slot"], ".3f"), _number(use["kl_per_sentence"], ".2f")]
        counts = [f"{use[name]} of {run['latent_dim']}" for name in ("active_dims", "target_dims")]
        return [way, *kl, *counts, _number(use["prior_std"], ".2f")]

    header = ["Run", "Direction", "KL per slot", "KL per sentence", "Active", "Move with the target", "Prior's σ"]
    yield table(header, [(_name(run), [row(run, *way) for way in _ways(run)]) for run in runs])
    yield from _figures(runs, pictures, "dimensions", "How far each dimension moves")


def _bleu(runs: list[Measures], pictures: Pictures) -> Iterator[Html]:
    yield tag(
        "p",
        "One pass of the decoder from each latent's mean. The posterior has seen the reference, so its score shows "
        f"what the latent carries, and is no translation quality. Refinement takes up to {REFINEMENTS} more passes, "
        "each from the posterior given the last output. The decoder never saw a zeroed latent in training: a fall "
        "shows that it leans on the latent, not that a model without one would be worse.",
    )
    yield image(pictures["bleu.png"], "BLEU of each run from each latent")

    def rows(run: Measures) -> list[list[str]]:
        return [[way, *(_number(found["bleu"][name], ".2f") for name in DECODINGS)] for way, found in _ways(run)]

    header = ["Run", "Direction", *map(str.capitalize, DECODINGS.values())]
    yield table(header, [(_name(run), rows(run)) for run in runs])
    signatures = dict.fromkeys(found["bleu_signature"] for _, found in _ways(runs[0]))
    yield tag("p", tag("small", "sacreBLEU ", "; ".join(signatures)))


def _examples(runs: list[Measures]) -> Iterator[Html]:
    yield tag(
        "p",
        "Evenly spaced sentences. ",
        tag("mark", "New"),
        " and ",
        tag("del", "dropped"),
        " words are against the step before; for the posterior and the zeroed latent, against the prior.",
    )
    for way in runs[0]["directions"]:
        yield tag("h3", arrow(runs[0], way))
        for at, examples in enumerate(zip(*(run["examples"][way] for run in runs), strict=True)):
            groups = [(_name(run), list(_passes(example))) for run, example in zip(runs, examples, strict=True)]
            outputs = table(["Reference", "", tag("bdi", examples[0]["reference"])], groups, labels=2)
            state = {"open": ""} if at < OPEN_EXAMPLES else {}
            yield tag("details", tag("summary", tag("bdi", examples[0]["source"])), outputs, class_="example", **state)


def _passes(example: Translated) -> Iterator[list[str]]:
    def against(old: str, new: str, same: str) -> Html:
        return tag("small", same) if new == old else tag("bdi", changes(old, new))

    prior = example["prior"]
    yield ["prior" if "posterior" in example else "no latent", tag("bdi", prior)]
    steps = example.get("refinements", [])
    for step, (old, new) in enumerate(zip([prior, *steps], steps, strict=False), 1):
        yield [f"refinement {step}", against(old, new, "no change")]
    for name in "posterior", "zero":
        if name in example:
            yield [DECODINGS[name], against(prior, example[name], "as from the prior")]
