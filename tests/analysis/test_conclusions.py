"""The report's sentence on whether a run's latent is used, and whether it is shared."""

import pytest

from laddernmt_fairseq.analysis.conclusions import conclusion
from results.comparisons import read_result
from tests.support.paths import ROOT

RECORDS = ROOT / "research" / "records" / "study" / "multi30k"


def direction(bleu=30, gain=5, cost=5, active=4, from_target=2, variances=(1, 1, 1, 1)):
    return {
        "bleu": {"prior": bleu, "posterior": bleu + gain, "zero": bleu - cost},
        "latent": {"active_dims": active, "target_dims": from_target, "by_dim": {"variance": variances}},
    }


def view(cca=0.6, untrained=-0.3, linear=0.5, neighbours=0.5):
    accuracy = {"linear": linear, "neighbours": neighbours}
    return {"cca": {"score": cca, "untrained": untrained}, "language_accuracy": accuracy}


def sentence(forward=None, back=None, shared=None, **model):
    """Conclude for a ladder that shares half of its latent. The other half gives the language away."""
    forward = forward or direction()
    run = {"langs": ["en", "de"], "latent_dim": 4, "shared_dims": 2}
    run["directions"] = {"en-de": forward, "de-en": back or forward}
    run["sharing"] = {"means": view(linear=1), "shared_means": shared or view()}
    return conclusion(run | model)


@pytest.mark.parametrize(
    ("measures", "start"),
    [
        (direction(gain=1, cost=0), "is used;"),
        (direction(gain=0.9, cost=1, from_target=0), "is used only to encode the source;"),
        (direction(gain=0.9, cost=0.9), "is hardly used;"),
        (direction(gain=-3, cost=-3), "is hardly used;"),
        (direction(bleu=4, gain=0, cost=0), "is of unknown use"),
        (direction(gain=0, cost=0, from_target=0), "has collapsed, so it is neither used nor shared."),
        (direction(gain=0, cost=9, active=0), "has collapsed"),  # A constant that the decoder is used to.
    ],
)
def test_use_is_judged_by_bleu_and_the_active_dimensions(measures, start):
    assert sentence(measures).startswith(f"The latent {start}")


def test_a_collapse_in_one_direction_is_not_averaged_away():
    found = sentence(direction(gain=20), direction(gain=0, active=0))
    assert "used for en → de but collapsed for de → en" in found


@pytest.mark.parametrize(
    ("shared", "expected"),
    [
        (view(linear=0.65), "is shared in 2 of its 4 dimensions: from those, a classifier names the language of 65%"),
        (view(neighbours=0.66), "is partly shared in 2 of its 4 dimensions"),
        (view(linear=0.8), "is partly shared"),
        (view(neighbours=0.81), "is not shared"),
        (view(cca=-0.1, untrained=-1), "is not shared"),  # Noise hides the language too.
        (view(cca=0.6, untrained=0.5), "is not shared"),
        (view(cca=None), "is not shared"),
        (view(untrained=None), "is not shared"),
    ],
)
def test_sharing_is_judged_on_the_shared_dimensions_alone(shared, expected):
    assert expected in sentence(shared=shared)


def test_nothing_is_shared_without_an_active_shared_dimension():
    assert "is not shared" in sentence(direction(variances=(0.01, 0, 1, 1)))
    assert "is not shared" in sentence(shared_dims=0, sharing={"means": view()})
    assert "has no latent" in sentence(latent_dim=0, shared_dims=0, sharing=None)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("length_ladder-1000-1", "is used; it is shared in 8 of its 16"),
        ("length_ladder_rho1-1000-1", "is used; it is shared in all"),
        ("ctc_ladder-1000-1", "is used; it is partly shared in 4 of its 16"),
        ("length_baseline-1000-1", "is used; it is not shared"),
        ("trials/ctc_baseline-1000-3", "has collapsed"),  # Its KL is 0.
    ],
)
def test_the_studys_trained_models_get_the_conclusions_that_the_study_draws(record, expected):
    run = read_result(RECORDS / f"{record}.json")["measures"]
    for measures in run["directions"].values():
        # Records count the active dimensions, without saying which. In these ladders all are active.
        measures["latent"]["by_dim"] = {"variance": [1] * measures["latent"]["active_dims"]}
    assert expected in conclusion(run)
