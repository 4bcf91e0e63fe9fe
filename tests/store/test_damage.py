"""Every file of a newly written folder is damaged in every way. Each case is refused by name, or changes nothing."""

import json
import random
import shutil
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from laddernmt_fairseq import Translator, UserError
from laddernmt_fairseq.cli import main
from laddernmt_fairseq.corpus.binary import require_whole
from laddernmt_fairseq.store import folders
from laddernmt_fairseq.store.checkpoint_file import read_state
from laddernmt_fairseq.training import launch
from tests.support.files import contents, lines_of
from tests.support.paths import STORED
from tests.support.strategies import SCRATCH, tried
from tests.support.toy import TOY_TRAINING

pytestmark = pytest.mark.slow


def damaged_versions(whole, flips, rng):
    """Yield a file's bytes cut short, emptied and with single bytes flipped, and None for its removal."""
    yield from (None, b"", whole[: len(whole) // 2], whole[:-2])
    for place in rng.sample(range(len(whole)), min(flips, len(whole))):
        yield whole[:place] + bytes([whole[place] ^ rng.choice([1, 16, 255])]) + whole[place + 1 :]


def sweep(folder, use, flips=3):
    """Damage each file in turn, and check that `use` refuses it by name or gives its undamaged result."""
    expected, rng, refusals = use(), random.Random(0), 0
    for relative, whole in sorted(contents(folder).items()):
        for damaged in damaged_versions(whole, 60 if relative.suffix == ".json" else flips, rng):
            (folder / relative).unlink() if damaged is None else (folder / relative).write_bytes(damaged)
            try:
                assert use() == expected, relative
            except (UserError, SystemExit) as error:
                assert relative.name in str(error) and "\n" not in str(error)
                refusals += 1
        (folder / relative).write_bytes(whole)
    assert refusals > 60


def translations(model, corpus):
    translator = Translator.load(model)
    return [translator.translate(lines_of(corpus / f"test.{lang}")[:8], lang) for lang in ("en", "de")]


@pytest.mark.parametrize("engine", ["native", "onnx", "ctranslate2"])
def test_an_export(corpus, trained_run, teacher_run, tmp_path, engine):
    run = teacher_run if engine == "ctranslate2" else trained_run
    main(["export", str(run), "--out", str(tmp_path), "--engine", engine, "--shortlist"])
    sweep(tmp_path, lambda: translations(tmp_path, corpus))


def test_a_run(corpus, trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoint_[0-9]*"))
    shutil.copy(run / "checkpoint_best.pt", run / "checkpoint_last.pt")  # It stands in for a missing best.
    sweep(run, lambda: translations(run, corpus))


@pytest.mark.parametrize("distilled", [False, True])
def test_data_to_train_on(corpus, data, tmp_path, monkeypatch, distilled):
    copy = tmp_path / "data"
    if distilled:
        main(["distill", str(data), "--translations", str(corpus / "train"), "--out", str(copy)])
    else:
        shutil.copytree(data, copy)
    started = []
    monkeypatch.setattr(launch, "run_on_this_machine", lambda flags, *_: started.append(flags))

    def what_fairseq_gets():
        main(["train", str(copy), *TOY_TRAINING, "--out", str(tmp_path / "run")])
        return started[-1], {name: data for name, data in contents(copy).items() if name.suffix != ".json"}

    sweep(copy, what_fairseq_gets)


def test_data_to_export_with(data, trained_run, tmp_path, refused):
    copy = shutil.copytree(data, tmp_path / "data")
    for path in sorted(copy.glob("train.*")):
        whole = path.read_bytes()
        path.write_bytes(whole[:-8] + b"\xff" * 8)
        assert f"{path.name} is damaged" in refused("export", trained_run, "--data", copy, "--out", tmp_path / "model")
        path.write_bytes(whole)


def test_an_index_without_a_checksum_must_agree_with_itself(tmp_path):
    index = shutil.copytree(STORED / "data", tmp_path / "data") / "test.en-de.en.idx"
    whole = index.read_bytes()
    for place in range(len(whole)):
        index.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        with pytest.raises(UserError, match=index.name):
            require_whole(index.parent)


def test_a_split_may_be_replaced_or_removed_but_only_as_a_whole(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    for lang in "en", "de":
        for path in copy.glob(f"test.en-de.{lang}.*"):
            shutil.move(path, copy / path.name.replace("test", "valid"))
        if lang == "en":
            with pytest.raises(UserError, match="en-de.en.bin is"):
                require_whole(copy)
    require_whole(copy)


def test_no_byte_of_a_checkpoint_changes_its_weights_unnoticed(tmp_path):
    weights, path = {"weight": torch.arange(1.0, 9.0)}, tmp_path / "checkpoint.pt"
    torch.save({"model": weights}, path)
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        with suppress(UserError):
            assert read_state(path)["model"]["weight"].equal(weights["weight"]), place


@pytest.mark.parametrize("name", ["run.tgz", "run.tar", "run.zip"])
def test_an_archive_is_called_one(tmp_path, refused, name):
    if name.endswith("zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.write(STORED / "run" / "checkpoint_last.pt", "checkpoint_last.pt")
    else:
        with tarfile.open(tmp_path / name, "w:gz" if name.endswith("gz") else "w") as archive:
            archive.add(STORED / "run", "run")
    assert f"{name} is an archive: unpack it" in refused("translate", tmp_path / name, "-s=en")


MODEL = STORED / "model"
values = st.recursive(
    st.none()
    | st.integers(-1, 2)
    | st.floats()
    | st.sampled_from(["en", "de", "run", "model", "../x", "\0", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["dict.en.txt", "graphs", "/"]), inner),
)


@tried
@given(st.sampled_from(["kind", "version", "langs", "text_files", "details", "other"]), values)
def test_a_model_with_any_manifest_translates_or_is_refused(key, value):
    folder = shutil.copytree(MODEL, Path(SCRATCH.name, "model"), dirs_exist_ok=True)
    manifest = folder / folders.MANIFEST_FILE
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {key: value}))
    with suppress(UserError):
        assert Translator.load(folder, threads=1).translate(["one two six"], "en") == ["zwei eins sechs ja"]
