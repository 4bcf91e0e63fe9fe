"""sacreBLEU's paired bootstrap between two systems."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from sacrebleu.significance import PairedTest

from .scores import Scores, Settings

RESAMPLES = 1000


class Comparison(NamedTuple):
    """`system` and `baseline` are as from `score`."""

    system: Scores
    baseline: Scores
    p_values: dict[str, float]
    signature: str


def compare(
    hypotheses: Sequence[str],
    baseline: Sequence[str],
    references: Sequence[Sequence[str]],
    settings: Settings | None = None,
) -> Comparison:
    """Both systems' BLEU, chrF and TER, and a two-sided p-value for each difference."""
    ours: Scores = {}
    theirs: Scores = {}
    p_values = {}
    for name, measure in (settings or Settings()).measures(hypotheses, baseline, *references).items():
        systems = [("baseline", measure.prepare(baseline)), ("system", measure.prepare(hypotheses))]
        test = PairedTest(systems, {name: measure.metric}, list(map(measure.prepare, references)), "bs", RESAMPLES)
        signatures, results = test()
        [(label, signature)] = signatures.items()
        before, after = cast(list[Any], results[label])
        theirs[name], ours[name] = before.score, after.score
        theirs[f"{name}_signature"] = ours[f"{name}_signature"] = measure.signature()
        # sacreBLEU gives a system against itself the smallest p-value, which would read as a real difference.
        p_values[name] = 1.0 if before.score == after.score else after.p_value
    return Comparison(ours, theirs, p_values, f"bs:{RESAMPLES}|seed:{signature.info['seed']}")
