"""Data sets of images."""

import shutil

import pytest
from PIL import Image

from genens import InputError
from genens.studies import Study
from tests.tables import photos, tiny_image_encoder

MODELS = {
    "pool": {"type": "AgreementEnsemble", "agents": [{"type": "LogisticClassifier"}]},
    "bayes": {"type": "NaiveBayes"},
    "line": {"type": "sklearn.linear_model.LogisticRegression"},
}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    pytest.importorskip("transformers")
    return tiny_image_encoder(tmp_path_factory.mktemp("encoder"))


def run(folder, keys, split="transductive"):
    study = Study({"a": keys}, MODELS, {"split": split, "labeled": 9, "repeats": 1})
    results = study.run(folder / "out", report=False)
    assert results.failures.empty
    return results.frame


def test_every_kind_of_model_reads_a_folder_whose_cells_follow_its_images(tmp_path, encoder):
    photos(tmp_path / "photos", 30)
    first = run(tmp_path, {"path": str(tmp_path / "photos"), "image_encoder": encoder})
    assert first["n_test"].tolist() == [15] * 3
    assert first["error"].max() < 0.15
    keys = {"path": shutil.move(tmp_path / "photos", str(tmp_path / "b")), "image_encoder": encoder}
    assert run(tmp_path, keys)["seconds"].tolist() == first["seconds"].tolist()
    Image.new("RGB", (20, 20), "red").save(tmp_path / "b/red/00.png")
    assert not set(run(tmp_path, keys)["seconds"]) & set(first["seconds"])


def test_the_paths_of_train_and_test_start_from_their_own_folders(tmp_path, encoder):
    keys = {"target": "truth", "image_encoder": encoder, "scale": "standard"}
    for name, n_rows in (("train", 12), ("test", 21)):
        table = photos(tmp_path / name, n_rows, seed=n_rows).drop(columns="label")
        keys[name] = str(tmp_path / name / "rows.csv")
        table.to_csv(keys[name], index=False)
    assert run(tmp_path, keys, "given")["error"].max() < 0.15


def test_images_without_an_encoder_are_refused(tmp_path):
    photos(tmp_path / "photos", 30)
    with pytest.raises(InputError, match=r"--image-encoder .* options are keys of the data set"):
        run(tmp_path, {"path": str(tmp_path / "photos")})
