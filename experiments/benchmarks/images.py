"""The default ensemble on six sets of images, beside four peers on the same vectors.

It also runs crowd-cifar10n with its votes, and measures what encoding costs. Writes every run to
experiments/results/images.csv, and the summary to images.md beside it.
"""

import argparse
import os
import shutil
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from experiments.benchmarks import protocol
from experiments.benchmarks.protocol import TARGET
from experiments.benchmarks.results_page import RESULTS, markdown, ratios, write_page
from genens import AgreementEnsemble

ENCODER = "facebook/dinov2-small"
SETS = ("cifar10", "clothing", "elpv", "flowers", "neu-steel", "rsscn7")
PEERS = ["logistic", "centroid", "spreading", "self-training"]
FORMS = ("", ", centred", ", subject")
SEEDS, LABELS = (0, 1, 2), (30, 100)


def ensemble(seed=0, **settings):
    return AgreementEnsemble(image_encoder=ENCODER, random_state=seed, **settings)


def load(pattern, folder):
    table = pd.read_csv(protocol.data_file(pattern)).rename(columns={"target": TARGET})
    return table.assign(file=[str(folder / file) for file in table["file"]])


def peers(x, y):
    codes, classes = pd.factorize(y, sort=True)
    known, logistic = codes >= 0, LogisticRegression(C=30, max_iter=1000)
    fits = [
        logistic.fit(x[known], codes[known]),
        NearestCentroid().fit(x[known], codes[known]),
        LabelSpreading("knn", n_neighbors=10).fit(x, codes),
        SelfTrainingClassifier(logistic).fit(x, codes),
    ]
    return {name: classes[peer.predict(x)] for name, peer in zip(PEERS, fits, strict=True)}


def peers_on_each_input(subject, texture, y):
    centred = [(x - x.mean(0)) / x.var(0).sum() ** 0.5 for x in (subject, texture)]
    inputs = ([subject, texture], centred, [subject])
    return {
        name + form: predicted
        for form, parts in zip(FORMS, inputs, strict=True)
        for name, predicted in peers(normalize(np.hstack(parts)), y).items()
    }


def run(table, seed, labels):
    visible, truth = protocol.split(table, seed, labels)
    X, y = visible[["file"]], visible[TARGET]
    model = ensemble(seed).fit(X, y)
    subject, texture = map(normalize, np.hsplit(model.encode(X).numeric, 2))
    alone = AgreementEnsemble(random_state=seed).fit(pd.DataFrame({"x": list(subject)}), y)
    found = peers_on_each_input(subject, texture, y)
    found |= {"genens, subject": alone.transduction_, "genens": model.transduction_}
    errors = {name: protocol.error(one, visible, truth) for name, one in found.items()}
    return errors | {"estimate": 100 - 100 * model.estimate_.value}


def accuracy(runs, labels):
    errors = runs[runs["labels"] == labels].drop(columns=["seed", "labels"]).groupby("set").mean()
    estimates, others = errors.pop("estimate"), errors.drop(columns=["genens", "genens, subject"])
    yardstick, behind = np.log(others).mean().idxmin(), errors["genens"] - others.min(axis=1)
    shown = pd.concat([errors.round(1), ratios(errors, errors[yardstick]).round(3)]).T

    def ratio(ours, theirs):
        return np.exp(np.log(ours).mean() - np.log(theirs).mean().min())

    easiest, on_subject = errors["genens"].idxmin(), others.filter(like="subject")
    return [
        f"## {labels} labels",
        markdown(pd.concat([shown, estimates.round(1).to_frame("genens's estimate").T])),
        f'The ratios are to "{yardstick}". The largest gap to a set\'s best peer is '
        f"{behind.max():+.1f} points, on {behind.idxmax()}. Without {easiest}, the ratio to the "
        f"best peer is {ratio(errors['genens'].drop(easiest), others.drop(easiest)):.3f}. With the "
        f"subject alone for all, it is {ratio(errors['genens, subject'], on_subject):.3f}.",
    ]


def crowd(folder):
    table = load("sources/crowd-cifar10n.csv*", folder)
    votes, rng = [name for name in table if name.startswith("vote_")], np.random.default_rng(0)
    majority = [rng.choice(pd.Series(row).mode()) for row in table[votes].to_numpy()]
    alone = AgreementEnsemble(vote_columns=votes, random_state=0).fit(table[votes], None)
    both = ensemble(vote_columns=votes).fit(table[["file", *votes]], None)
    found = (majority, alone.transduction_, both.transduction_)
    return (
        "With no labels, the error is {:.1f} for the majority of three votes, {:.1f} for genens "
        "on the votes, and {:.1f} on the votes and the images."
    ).format(*(100 * (table[TARGET] != one).mean() for one in found))


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


@torch.inference_mode()
def speed(table):
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(ENCODER, do_resize=False, do_center_crop=False)
    network, (visible, _) = AutoModel.from_pretrained(ENCODER), protocol.split(table, 0, 30)

    def loop():
        for files in np.array_split(visible["file"].to_numpy(), len(visible) // 32):
            batch = [Image.open(file).convert("RGB").resize((126, 126)) for file in files]
            network(**processor(batch, return_tensors="pt"))

    def fit():
        ensemble().fit(visible[["file"]], visible[TARGET])

    plain, first, second = map(seconds, (loop, fit, fit))
    return (
        f"On {len(table)} images, a plain loop takes {plain:.1f} s of processor time. A first fit "
        f"takes {first:.1f} s and a second {second:.1f} s, so encoding takes "
        f"{(first - second) / plain:.2f} times the loop's time."
    )


def memory(table, folder):
    """Return the most that the process grows, while it fits enlarged copies of 16 images."""

    def peak():
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000

    found = {}
    for size in ((400, 300), (401, 300), (4000, 3000)):
        files = [folder / f"{size[0]}-{at}.jpg" for at in range(16)]
        for file, small in zip(files, table["file"], strict=False):
            Image.open(small).resize(size, Image.Resampling.NEAREST).save(file)
        Path("/proc/self/clear_refs").write_text("5")
        ensemble(preset="fast").fit(pd.DataFrame({"file": files}), np.arange(16) % 2)
        found[size] = peak()
    small, large = list(found.values())[1:]
    return (
        f"A fit on JPEGs of 0.12 megapixels peaks at {small:,.0f} MB, and on 12 megapixels at "
        f"{large:,.0f} MB."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="Keep the runs in images.csv.")
    warnings.simplefilter("ignore")
    saved = RESULTS / "images.csv"
    runs = pd.read_csv(saved).to_dict("records") if parser.parse_args().resume else []
    with tempfile.TemporaryDirectory() as scratch:
        root, tables = Path(scratch), {}
        for name in SETS:
            shutil.unpack_archive(protocol.data_file(f"images/{name}.zip"), root / name)
            tables[name] = load(f"images/{name}.csv", root / name)
        cells = [(name, seed, n) for name in SETS for seed in SEEDS for n in LABELS]
        for name, seed, n in cells[len(runs) :]:
            runs.append({"set": name, "seed": seed, "labels": n} | run(tables[name], seed, n))
            pd.DataFrame(runs).round(2).to_csv(saved, index=False)
        page = [
            f"Error in percent, as the mean of seeds {SEEDS}. All get both of an image's vectors, "
            'at unit length, unless marked "subject". "Centred" vectors also have equal spread.',
            *(part for n in LABELS for part in accuracy(pd.read_csv(saved), n)),
            "## crowd-cifar10n",
            crowd(root / "cifar10"),
            "## Cost",
        ]
        os.environ["GENENS_CACHE"] = str(root / "cache")
        page += [speed(tables["flowers"][:256]), memory(tables["flowers"], root)]
    write_page("images", "Images", page)


if __name__ == "__main__":
    main()
