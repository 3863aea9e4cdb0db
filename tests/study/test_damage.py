"""A damaged file gives an error that names it, and never a wrong score or another winner."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import autoctr
from tests import helpers


def overwrite(file):
    content = bytearray(file.read_bytes())
    digit = max(content.rfind(character) for character in b"123456789") if file.suffix in (".yaml", ".json") else -9
    content[digit] = ord("0") if content[digit] != ord("0") else ord("1")
    file.write_bytes(content)


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


DAMAGES = [overwrite, truncate, Path.unlink, lambda file: file.write_bytes(b"")]


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_to_any_file_of_a_model_is_found(damage, model_folder, brief):
    names = [file.relative_to(model_folder) for file in model_folder.rglob("*") if file.is_file()]
    assert len(names) > 6
    for index, name in enumerate(names):
        damage((folder := shutil.copytree(model_folder, Path(str(index)))) / name)
        with pytest.raises(autoctr.UserError):
            autoctr.load(folder)
    autoctr.train(brief, helpers.clicks(), folder, quiet=True)  # it can still be replaced


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_study_exports_the_same_model_or_none(damage, version):
    released = helpers.ROOT / f"tests/fixtures/format-{version}"
    expected = autoctr.open_study(shutil.copytree(released / "study", Path("whole"))).export("model")
    before, n_refusals = {file: file.read_bytes() for file in Path("model").rglob("*.*")}, 0
    names = ["study.yaml", "study.db", "best.yaml", "clock.json", "data/label.npy", "data/c0.id.npy"]
    names += ["data/encoders/c0.parquet", "data/encoders/encoders.json"]
    names += [file.relative_to("whole") for file in Path("whole/weights").iterdir()]
    if damage is overwrite:  # without checksums, only the weights and the arrays can be checked, and not to the bit
        names = names[4:] if version > 1 else []
    for index, name in enumerate(names):
        damage((study := shutil.copytree("whole", Path(str(index)))) / name)
        try:
            exported = autoctr.open_study(study).export("model")
        except autoctr.UserError:
            n_refusals += 1
            assert {file: file.read_bytes() for file in before} == before
        else:
            assert exported.config.networks == expected.config.networks
            np.testing.assert_array_equal(*(model.predict(released / "clicks.csv") for model in (exported, expected)))
            before = {file: file.read_bytes() for file in before}
    assert n_refusals >= len(names) / 2


def test_without_checksums_changed_weights_are_found_by_their_scores():
    study = autoctr.open_study(shutil.copytree(helpers.ROOT / "tests/fixtures/format-1/study", Path("study")))
    shutil.copy("study/weights/0.safetensors", "study/weights/1.safetensors")
    with pytest.raises(autoctr.UserError, match="no longer give the validation scores"):
        study.export("model")


@pytest.mark.parametrize("command", [["report"], ["dashboard", "--port", "0"], ["export", "-o", "model"]])
def test_a_truncated_database_is_named(command, cli):
    shutil.copytree(helpers.ROOT / "tests/fixtures/format-1/study", "study")
    truncate(Path("study/study.db"))
    assert "study.db is damaged" in cli(*command, "study", status=2)


@pytest.mark.parametrize("version", [1, 2])
def test_the_same_search_makes_lost_weights_and_data_anew(version):
    shutil.copytree(helpers.ROOT / f"tests/fixtures/format-{version}", Path(), dirs_exist_ok=True)
    arrays = {file: np.load(file) for file in Path("study/data").glob("*.npy")}
    winner = autoctr.open_study("study").winner.networks[0].trial
    Path(f"study/weights/{winner}.npy").unlink()
    truncate(Path("study/data/label.npy"))
    with pytest.raises(autoctr.UserError, match=rf"{winner}\.npy is damaged.*same `autoctr search`"):
        autoctr.open_study("study").summary()
    helpers.search("clicks.csv", "study", "--space", "space.yaml", "--trials", 2)
    np.testing.assert_equal({file: np.load(file) for file in arrays}, arrays)
    assert autoctr.open_study("study").export("again").config.scores["test"].auc > 0.8
