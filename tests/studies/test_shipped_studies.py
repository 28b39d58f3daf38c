"""The study files in experiments/."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from genens import InputError
from genens.studies import Study

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


def test_feltwell_says_what_it_needs_and_runs_on_files_of_its_shape(tmp_path):
    study = Path(shutil.copy(EXPERIMENTS / "feltwell.toml", tmp_path))
    with pytest.raises(InputError, match="15 numbers and then the class"):
        Study.from_file(study).run(tmp_path / "out", report=False)
    rng = np.random.default_rng(0)
    centres = rng.integers(60, 200, (5, 15))
    for name in ("feltwell_train.txt", "feltwell_test.txt"):
        classes = rng.integers(5, size=2562)
        pixels = rng.normal(centres[classes], 15)
        np.savetxt(tmp_path / name, np.column_stack([pixels, classes + 1]), fmt="%d")
    results = Study.from_file(study).run(tmp_path / "out", quick=True, report=False)
    assert results.failures.empty
    errors = results.frame.groupby("model").error.mean()
    assert set(errors.index) >= {"single", "BaggingL", "BaggingLU", "RSM", "SPODEs"}
    assert errors["single"] < 0.05


def test_a_study_on_generated_data_needs_no_files(tmp_path):
    frame = (
        Study.from_file(EXPERIMENTS / "ringnorm.toml").run(tmp_path, quick=True, report=False).frame
    )
    assert 0 < frame.error.mean() < 0.45


@pytest.mark.parametrize("name", ["stunt", "one_label", "ablation", "houston", "indian_pines"])
def test_studies_on_public_data_say_where_it_goes(name, tmp_path, monkeypatch):
    monkeypatch.delenv("GENENS_DATA", raising=False)
    with pytest.raises(InputError, match="set GENENS_DATA"):
        Study.from_file(EXPERIMENTS / f"{name}.toml").run(tmp_path, report=False)
