import copy
import json
import pickle

import pytest

from genens import AgreementEnsemble, ClassPriorWarning, NaiveBayes, Rounds, load_model, save_model
from genens.notes import WARNING_BY_CODE, FitNote
from tests.tables import blobs, keep


def test_a_note_is_its_sentence_and_keeps_its_code_through_copies():
    note = FitNote.UNGROUPED_ROWS(n=1200)
    assert json.loads(json.dumps(note)).startswith("Rows without a group (1,200)")
    for other in (pickle.loads(pickle.dumps(note)), copy.deepcopy(note)):
        assert (other, other.code, other.values) == (note, "ungrouped_rows", {"n": 1200})


def test_a_warning_follows_its_code_and_not_its_words(monkeypatch, tmp_path):
    monkeypatch.setattr(FitNote.EQUAL_COUNTS, "template", "Other words.")
    X, y = blobs(90)
    model = AgreementEnsemble([NaiveBayes()], schedule=Rounds(calibrate=False), random_state=0)
    with pytest.warns(ClassPriorWarning, match="Other words"):
        model.fit(X, keep(y, 30))
    save_model(model, tmp_path / "m")
    notes = load_model(tmp_path / "m").notes_
    assert [(note.code, note.severity) for note in notes] == [("equal_counts", "warning")]


def test_every_warning_has_a_class():
    assert {note.code for note in FitNote if note.severity == "warning"} == set(WARNING_BY_CODE)
