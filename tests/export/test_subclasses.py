"""A subclass of one of our heads exports if it decodes as its parent does."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
from torch import nn

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.checkpoints.runs import open_run
from laddernmt_fairseq.export import run as export
from laddernmt_fairseq.extend import PAD, CtcHead, LengthHead, Linear
from laddernmt_fairseq.subwords.vocabulary import Vocabulary
from tests.support.models import small_model
from tests.support.paths import STORED
from tests.support.stored import TEXT


class OtherLoss:
    def training_loss(self, source, latent, target, progress):
        found = self.reconstruct(source, latent, target)
        return replace(found, nll=found.nll + self.auxiliary(source.states).square().mean())


class OtherInput:
    def latent_input(self, source, latent, lengths):
        return 1.01 * super().latent_input(source, latent, lengths)


class OtherWords:
    def predict(self, source, latent, setting):
        found = super().predict(source, latent, setting)
        return replace(found, tokens=found.tokens.masked_fill(found.tokens == found.tokens[:, :1], PAD))


class OtherLayer:
    pass


class OtherSetting:
    setting_name = "mine"


class OtherSearch:
    def predict(self, source, latent, setting):
        return CtcHead.predict_each(self, source, latent, [setting])[0]

    def slot_log_probs(self, members):
        log_probs, lengths = super().slot_log_probs(members)
        return 2 * log_probs, lengths


@pytest.fixture
def export_with(monkeypatch, tmp_path):
    def exported(parent, change, engine="native"):
        with open_run(STORED / "run") as run:
            if parent is LengthHead:
                run = replace(
                    run, model=small_model("ladder_lanmt", len(Vocabulary.load(run.text_folder, "en").symbols))
                )
            for head in run.model.heads.values() if change else []:
                if change is OtherLayer:
                    head.project = nn.Sequential(head.project, nn.Tanh())
                head.__class__ = type("Mine", (change, parent), {})
                head.auxiliary = nn.Sequential(Linear(run.model.cfg.embed_dim, 3))
            monkeypatch.setattr(export, "open_run_or_stock", lambda *_: nullcontext(run))
            export.export(STORED / "run", out := tmp_path / str(bool(change)), export.ExportOptions(engine, lm=False))
        return Translator.load(out).translate(TEXT["en"], "en")

    return exported


@pytest.mark.parametrize(("parent", "engine"), [(CtcHead, "native"), (LengthHead, "native"), (CtcHead, "onnx")])
def test_a_head_that_changes_only_training_exports_like_its_parent(export_with, parent, engine):
    assert export_with(parent, OtherLoss, engine) == export_with(parent, None, engine)


@pytest.mark.parametrize(
    ("parent", "change"),
    [(CtcHead, OtherSearch), (CtcHead, OtherLayer)]
    + [(parent, change) for parent in (CtcHead, LengthHead) for change in (OtherInput, OtherWords, OtherSetting)],
)
def test_a_head_that_decodes_otherwise_is_refused(export_with, tmp_path, parent, change):
    with pytest.raises(UserError, match=f"decodes otherwise than {parent.__name__}"):
        export_with(parent, change)
    assert not list(tmp_path.iterdir())
