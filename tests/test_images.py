"""Images and vectors, from their files to the commands and the report."""

import json
import os
import shutil
import socket
import struct
import sys
import unicodedata
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import genens
from genens import AgreementEnsemble, AgreementRegressor, InputError
from genens.cli import main
from genens.data import images
from genens.data.images import read_image
from genens.data.pretrained import cached_vectors
from genens.progress import listening
from tests.tables import IMAGE_ENCODER, has_encoder, keep, photos, tiny_image_encoder

pytestmark = [
    pytest.mark.filterwarnings("ignore::genens.TableWarning"),
    pytest.mark.usefixtures("without_figures"),
]


def fast(**settings):
    return AgreementEnsemble(preset="fast", random_state=0, **settings)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    pytest.importorskip("transformers")
    return tiny_image_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def run(tmp_path_factory, encoder):
    """A fit on a folder with stray files, a broken image and a wrong label."""
    root = tmp_path_factory.mktemp("run")
    truth = photos(folder := root / "photos").set_index("file")["truth"]
    (folder / "unlabeled/59.png").rename(folder / "_LOOSE <b>.PNG")
    (folder / "unlabeled/57.png").rename(folder / "green/wrong.png")
    (folder / "red/Thumbs.db").write_bytes(b"\0")
    (folder / "red/._00.png").write_bytes(b"\0")
    (folder / "unlabeled/cut.png").write_bytes((folder / "red/00.png").read_bytes()[:200])
    options = ["--image-encoder", encoder, "--preset", "fast", "--out", str(root / "out")]
    assert main(["fit", str(folder), *options]) == 0
    return root, truth


@pytest.fixture
def encoded(monkeypatch):
    """The number of images in each batch that reaches the network."""
    sizes, vectors = [], images._Network.vectors
    monkeypatch.setattr(
        images._Network, "vectors", lambda own, some: sizes.append(len(some)) or vectors(own, some)
    )
    return sizes


def shades():
    """A grey picture that differs from its turns and its mirror image."""
    return np.kron([[0, 60, 120], [180, 220, 255]], np.ones((16, 16))).astype(np.uint8)


def turned(path):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(shades())).save(path, exif=exif, quality=98)


def transparent(path):
    black = np.zeros((*shades().shape, 3), np.uint8)
    Image.fromarray(np.dstack([black, 255 - shades()])).save(path, lossless=True)


FORMS = {
    "grey.png": lambda path: Image.fromarray(shades()).save(path),
    "palette.gif": lambda path: Image.fromarray(shades()).convert("P").save(path),
    "16-bit.png": lambda path: Image.fromarray(shades() * np.uint16(257)).save(path),
    "12-bit.tif": lambda path: Image.fromarray(shades() * np.uint16(16)).save(path),
    "big-endian.tif": lambda path: Image.fromarray((shades() * 257.0).astype(">u2")).save(path),
    "fractions.tiff": lambda path: Image.fromarray(shades() / np.float32(255)).save(path),
    "cmyk.JPG": lambda path: Image.fromarray(shades()).convert("CMYK").save(path, quality=98),
    "turned.jpeg": turned,
    "turned.tif": lambda path: Image.fromarray(np.rot90(shades())).save(path, tiffinfo={274: 6}),
    "transparent.png": transparent,
    "transparent.webp": transparent,
    "misnamed.jpg": lambda path: Image.fromarray(shades()).save(path, "PNG"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_picture_reads_as_that_picture(name, tmp_path):
    FORMS[name](tmp_path / name)
    found = np.asarray(read_image(tmp_path / name, 48, square=False), float)
    np.testing.assert_allclose(found, np.dstack([shades()] * 3), atol=4)


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_huge_image_is_refused_by_its_header(side, tmp_path):
    Image.new("L", (1, 1)).save(path := tmp_path / "huge.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="more than 120,000,000 pixels"):
        read_image(path, 16)


def test_a_folder_is_labelled(run):
    root, truth = run
    found = pd.read_csv(root / "out/predictions.csv").set_index("file")
    assert len(found) == 61
    assert (found["source"] == "given").sum() == 25
    known = truth.index.intersection(found.index)
    assert (found.loc[known, "prediction"] == truth[known]).all()
    assert found.loc["_LOOSE <b>.PNG", ["label", "source"]].tolist() == ["blue", "predicted"]
    assert found["note"].dropna().to_dict() == {"unlabeled/cut.png": "no readable image"}
    assert found.loc["unlabeled/cut.png", "unexplored"]
    summary = json.dumps(json.loads((root / "out/summary.json").read_text()))
    assert "Thumbs.db" in summary
    assert pd.read_csv(root / "out/suspect_labels.csv")["file"][0] == "green/wrong.png"


def test_the_report_shows_each_class_and_the_suspects(run):
    page = (run[0] / "out/report.html").read_text()
    for colour in ("red", "green", "blue"):
        assert f"<h3>{colour}</h3>" in page
    assert "<b>given green, suggested red</b><br>wrong.png" in page
    assert "_LOOSE &lt;b&gt;.PNG" in page
    assert page.count('src="data:image/jpeg') >= 35


def test_predict_and_suggest_take_a_folder(run, encoder, encoded, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model, folder = str(run[0] / "out/model.genens"), str(run[0] / "photos")
    new = photos(tmp_path / "new", 9, 0, seed=1)
    (tmp_path / "new/unlabeled").rename("new/monday")
    shutil.copy("new/monday/00.png", os.fsdecode(b"new/z\xe9bra.png"))
    assert main(["predict", model, "new", "--out", "new.csv"]) == 0
    said = capsys.readouterr().err
    assert "Encoding the images..." in said
    assert "its name is not UTF-8" in said
    assert pd.read_csv("new.csv")["label"][:9].tolist() == new["truth"].tolist()
    assert sum(encoded) == 9

    assert main(["suggest", model, folder, "--out", "next.csv", "-n", "3"]) == 0
    asked = pd.read_csv("next.csv")
    assert "unlabeled/cut.png" not in asked["file"].tolist()
    asked.assign(**{"class": "red"}).to_csv("next.csv", index=False)
    again = genens.fit_table(folder, labels="next.csv", image_encoder=encoder, preset="fast")
    given = again.predictions.set_index("file").loc[asked["file"]]
    assert given["source"].tolist() == ["given"] * 3
    assert sum(encoded) == 9


def test_opening_a_model_leaves_its_encoder_alone(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    model = genens.load_model(run[0] / "out/model.genens")
    with pytest.raises(InputError, match=r"genens-ssl\[images\]"):
        genens.predict_table(model, run[0] / "photos")


def test_a_folder_without_an_encoder_gives_the_command(run, capsys, monkeypatch):
    monkeypatch.chdir(run[0])
    assert main(["fit", "photos", "--out", "other"]) != 0
    said = " ".join(capsys.readouterr().err.split())
    assert f"genens fit photos --out other --image-encoder {IMAGE_ENCODER}" in said
    with pytest.raises(InputError, match="--image-encoder"):
        fast().fit(pd.DataFrame({"file": [f"{at}.jpg" for at in range(30)]}), np.arange(30) % 2)


def test_the_parts_of_a_data_set_are_not_its_classes(encoder, tmp_path):
    for part in ("train", "test"):
        photos(tmp_path / part, 3)
    with pytest.raises(InputError, match="not its classes"):
        genens.fit_table(tmp_path, image_encoder=encoder)


def test_paths_start_from_the_tables_file_and_are_only_read_as_images(encoder, tmp_path):
    table = photos(tmp_path, seed=2)
    (tmp_path / "unlabeled/30.png").rename(tmp_path / unicodedata.normalize("NFD", "café.png"))
    (tmp_path / "words.png").write_text("private words")
    os.mkfifo(tmp_path / "pipe.png")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        odd = ["café.png", "unlabeled\\31.png", address, "words.png", "pipe.png", "gone.png", None]
        table.loc[30:36, "file"] = odd
        table["size"] = np.random.default_rng(0).normal(size=60)
        table.drop(columns="truth").to_csv(path := tmp_path / "table.csv", index=False)
        result = genens.fit_table(path, "label", image_encoder=encoder, preset="fast")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert result.model.columns_["kind"].tolist() == ["image", "numeric"]
    assert "an address is never fetched" in result.model.columns_["note"].iloc[0]
    lacking = result.predictions["note"] != ""
    assert not result.predictions["unexplored"][lacking].any()
    assert np.flatnonzero(lacking).tolist() == [32, 33, 34, 35, 36]
    assert (result.predictions["prediction"] == table["truth"])[~lacking].all()
    result.save(tmp_path / "out")
    later = genens.predict_table(tmp_path / "out/model.genens", path)
    pd.testing.assert_frame_equal(later, result.predictions)
    rows = genens.datasets.read(path, "label").X[:3]
    assert result.model.predict(rows).tolist() == ["red", "green", "blue"]
    shutil.copy(path, tmp_path / "out")
    with pytest.raises(InputError, match="Paths start from the folder of the table's file"):
        genens.predict_table(result.model, tmp_path / "out/table.csv")


def test_a_changed_image_is_encoded_again_and_a_changed_encoder_is_refused(tmp_path, encoded):
    pytest.importorskip("transformers")
    table, encoder = photos(tmp_path, 12, 12), tiny_image_encoder(tmp_path / "encoder", 1)
    X = pd.DataFrame({"file": [tmp_path / file for file in table["file"]]})
    model = AgreementEnsemble([genens.NaiveBayes()], image_encoder=encoder).fit(X, table["label"])
    Image.new("RGB", (20, 20), (60, 60, 190)).save(X["file"][0])
    assert model.predict(X[:2]).tolist() == ["blue", "green"]
    assert encoded == [8, 4, 1]
    tiny_image_encoder(tmp_path / "encoder", 2)
    with pytest.raises(InputError, match="not the revision that this model was fitted with"):
        model.predict(X)


def test_an_interrupted_run_keeps_what_it_encoded():
    items, seen, shown = {bytes([at]): at for at in range(6)}, [], []

    def encode(batch):
        seen.append(batch)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return [np.full(2, one) for one in batch]

    with pytest.raises(KeyboardInterrupt):
        cached_vectors(("image", "interrupted"), items, encode, 2)
    with listening(lambda *told: shown.append(told)):
        found = cached_vectors(("image", "interrupted"), items, encode, 2)
    assert seen == [[0, 1], [2, 3], [4, 5], [4, 5]]
    assert {key: vector[0] for key, vector in found.items()} == items
    assert shown == [("Encoding the images", done, 2) for done in range(3)]


def embeddings(n_rows=150):
    """The class lies in a vector's direction, and its length is noise."""
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 3
    return (np.eye(3, 24)[y] + rng.normal(0, 0.2, (n_rows, 24))), y, rng.lognormal(0, 2, n_rows)


def test_a_vector_counts_by_its_direction_alone(tmp_path):
    x, y, lengths = embeddings()
    X = pd.DataFrame({"embedding": list(x * lengths[:, None])})
    model = fast().fit(X, keep(y, 15))
    assert model.columns_["kind"].tolist() == ["vector"]
    assert model.score(X, y) > 0.97
    genens.save_model(model, tmp_path / "model")
    unscaled = genens.load_model(tmp_path / "model").predict_proba(X.assign(embedding=list(x)))
    np.testing.assert_allclose(unscaled, model.predict_proba(X), atol=1e-5)


def test_vectors_serve_several_labels_and_a_number():
    x, y, _ = embeddings()
    X, Y = pd.DataFrame({"embedding": [*x[:-1], None]}), np.column_stack([y == 0, y > 1]) + 0
    assert fast().fit(X, keep(Y, 45)).score(X, Y) > 0.9
    number = 3 * x[:, 0] - x[:, 1]
    model = AgreementRegressor(preset="fast", random_state=0)
    assert model.fit(X, np.where(np.arange(150) < 60, number, np.nan)).score(X, number) > 0.9


@pytest.mark.skipif(not has_encoder(IMAGE_ENCODER), reason=f"{IMAGE_ENCODER} is not installed")
def test_dinov2_tells_shapes_apart(tmp_path):
    import torch
    from transformers import AutoModel

    rng, y = np.random.default_rng(0), np.arange(24) % 2
    X = pd.DataFrame({"file": [str(tmp_path / f"{at}.png") for at in range(24)]})
    for file, is_round in zip(X["file"], y, strict=True):
        image, corner = Image.new("RGB", (126, 126), "white"), rng.integers(5, 50, size=2)
        draw = getattr(ImageDraw.Draw(image), "ellipse" if is_round else "rectangle")
        draw([*corner, *(corner + rng.integers(50, 70))], tuple(rng.integers(200, size=3)))
        image.save(file)
    model = fast(image_encoder=IMAGE_ENCODER).fit(X, keep(y, 8))
    assert model.score(X, y) == 1
    assert len(model.schema_.columns[0].images.model.revision) == 40

    pixels = (np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        own = AutoModel.from_pretrained(IMAGE_ENCODER)(torch.tensor(pixels.T[None]).mT.float())
    np.testing.assert_allclose(model.encode(X[-1:]).numeric[:, :384], own.pooler_output, atol=1e-3)
