from dataclasses import replace

import numpy as np
import pytest

from genens import InputError
from genens.studies import Study
from genens.studies.splits import Draw, draw_rows
from tests.tables import subjects

X, Y, NAMES = subjects()
STUDY = """
[data.subjects]
{source}
target = "kind"
group = "{group}"
[protocol]
split = "{split}"
labeled = 0.8
[models.nearest]
type = "sklearn.neighbors.KNeighborsClassifier"
n_neighbors = 1
"""


def run(folder, source='path = "all.csv"', split="5x2", group="subject"):
    X.assign(subject=NAMES, kind=Y).to_csv(folder / "all.csv", index=False)
    (folder / "study.toml").write_text(STUDY.format(source=source, split=split, group=group))
    return Study.from_file(folder / "study.toml").run(folder / "out", report=False)


@pytest.mark.parametrize("split", ["5x2", "80/20", "transductive"])
@pytest.mark.parametrize("sampling", ["stratified", "random"])
def test_whole_groups_are_labelled_and_split(split, sampling):
    groups = np.random.default_rng(0).integers(60, size=500)
    y, draw = groups % 3, Draw(split, sampling, 40, "all", seed=3, repeat=1, fold=0, quick=False)
    rows = draw_rows(y, 500, draw, groups)
    assert np.isin(groups, groups[rows.labeled]).sum() == len(rows.labeled)
    assert np.isin(groups, groups[rows.test]).sum() == len(rows.test)
    assert 40 <= len(rows.labeled) < 40 + np.bincount(groups).max()
    assert set(rows.labeled) < set(draw_rows(y, 500, replace(draw, labeled=90), groups).labeled)
    if split == "5x2":
        assert [len(set(groups[rows.test][y[rows.test] == c])) for c in range(3)] == [10] * 3
        other = draw_rows(y, 500, replace(draw, fold=1), groups)
        assert sorted([*rows.test, *other.test]) == list(range(500))


def test_a_study_with_groups_cannot_score_by_recognising_a_subject(tmp_path):
    assert run(tmp_path).frame["error"].min() > 0.2


def test_wrong_groups_are_refused(tmp_path):
    with pytest.raises(InputError, match="'s0' is in both train and test"):
        run(tmp_path, 'train = "all.csv"\ntest = "all.csv"', "given")
    with pytest.raises(InputError, match="mean 'subject'"):
        run(tmp_path, group="subjct")
