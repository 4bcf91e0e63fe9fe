"""What an export does differently for a model with a teacher's forms. The weights are random."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

from laddernmt_fairseq import UserError
from laddernmt_fairseq.checkpoints.runs import Run
from laddernmt_fairseq.corpus.binary import read_lines_of
from laddernmt_fairseq.export import calibration, student_shortlist
from laddernmt_fairseq.export import run as export
from laddernmt_fairseq.export.native_weights import direction_tensors
from laddernmt_fairseq.export.native_writer import relative_errors
from laddernmt_fairseq.native._engine import Engine, Model
from laddernmt_fairseq.native.tensors import serialise
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.subwords.symbols import CONTROL_SYMBOLS, EOS, FIRST_WORD
from tests.support.models import small_model
from tests.support.paths import STORED

DATA = STORED / "checked_data"


@pytest.fixture
def export_of(monkeypatch, tmp_path):
    """Export a random model, as if it had trained on `data`, and return the manifest's details."""

    def exported(model, data=DATA, **options):
        manifest = folders.read_manifest(STORED / "checked_run", "run")
        manifest.details["arch"] = "fullynat_student"
        run = Run(model, manifest, STORED / "checked_run", data)
        monkeypatch.setattr(export, "open_run_or_stock", lambda *_: nullcontext(run))
        monkeypatch.setattr(export, "manifest_with_provenance", lambda *_: manifest)
        export.export(STORED / "checked_run", tmp_path / "model", export.ExportOptions(**options))
        return folders.read_manifest(tmp_path / "model", "model").details

    return exported


@pytest.mark.parametrize(
    "name, value",
    dict(norm="rms", post_norm=1, activation="gelu", positions="distances", prefix_length=2, layer_copies=1).items(),
)
def test_onnx_refuses_each_form_by_name(export_of, name, value):
    with pytest.raises(UserError, match=f"has --{name.replace('_', '-')} {value}, which ONNX lacks"):
        export_of(small_model("ladder_fullynat", words=24, **{name: value}), engine="onnx")


@pytest.mark.parametrize("has_data", [True, False])
def test_a_student_is_calibrated_on_its_data_if_that_is_there(export_of, tmp_path, caplog, has_data):
    model, read = small_model("fullynat_student", words=24), []
    model.encoder_from("en").register_forward_pre_hook(lambda _, inputs: read.extend(inputs[0].tolist()))
    details = export_of(model, DATA if has_data else tmp_path / "gone", lm=False)
    real = [[EOS], *read_lines_of(DATA, "train", ["en", "de"], "en")]
    assert len(read) > 50 and all(line in real for line in read) == details["shortlist"] == has_data
    assert ("calibrated on random words" in caplog.text) != has_data


@torch.no_grad()
def test_a_wide_channel_that_the_words_barely_read_costs_no_precision():
    model = small_model("ladder_fullynat", words=24, norm="rms", latent_dim=0, tie_embeddings="none")
    head = model.head_from("en")
    head.stack.norm.weight[0] *= 300
    head.output.table.weight[:, 0] /= 300
    tensors = direction_tensors(model, "en", calibration.measure_ranges(model, DATA), None)
    assert relative_errors(model, "en", Engine(Model(serialise(tensors)), None, 1), DATA)["word scores"] < 0.03


def test_a_shortlist_has_a_tokens_copies_its_neighbours_and_its_translation(monkeypatch):
    for name in "COMMON_WORDS", "FROM_PAIRS", "NEIGHBOURS":
        monkeypatch.setattr(student_shortlist, name, 2)
    source = [*CONTROL_SYMBOLS, "▁dog", "▁cat", "▁Kim", "▁the", "unknown"]
    target = [*CONTROL_SYMBOLS, "▁the", ".", "▁x", "▁y", "▁Hund", "▁Katze", "▁cat", "Kim", "▁Kim", "madeupword0000"]
    vectors = torch.eye(len(target))
    vectors[target.index("▁Katze"), target.index("▁cat")] = 1
    pairs = [("▁dog ▁the", "▁the ▁Hund ▁x ▁y ."), *[("▁the", "▁the ▁x ▁y .")] * 3]
    lines = (
        [[*map(symbols.index, line.split()), EOS] for line in side]
        for symbols, side in zip((source, target), zip(*pairs, strict=True), strict=True)
    )
    lists = student_shortlist.student_shortlist(*lines, source, target, vectors)
    words = {symbol: {target[word] for word in lists.words([token])} for token, symbol in enumerate(source)}
    assert {"Kim", "▁Kim"} <= words["▁Kim"] and {"▁cat", "▁Katze"} <= words["▁cat"] and "▁Hund" in words["▁dog"]
    assert words["unknown"] == {"▁the", ".", "▁x"}
    assert not np.isin(lists.candidates, [*range(FIRST_WORD), *lists.common, len(target) - 1]).any()
