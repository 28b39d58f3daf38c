"""Vote columns, rules and classes in a study."""

import numpy as np
import pytest

from genens import AgreementEnsemble, InputError, MajorityVote, Rule
from genens.studies import Study
from tests.tables import voted

X, TRUTH = voted(150, {"vote_a": 0.9, "vote_b": 0.7, "vote_c": 0.5})
STUDY = """
metrics = ["error", "log_loss"]
[data.a]
path = "a.csv"
target = "target"
scale = "standard"
vote_columns = ["vote_*"]
rules = "rules.csv"
[protocol]
split = "transductive"
sampling = "random"
repeats = 1
labeled = [0, 30]
[models]
majority = { type = "AgreementEnsemble", agents = [{ type = "MajorityVote" }], random_state = 0 }
line = { type = "sklearn.linear_model.LogisticRegression" }
"""


def test_a_study_with_votes_and_rules_gives_the_errors_of_fits_by_hand(tmp_path):
    shouted = X.assign(vote_a=X["vote_a"].str.upper(), vote_b=X["vote_b"].str.upper())
    shouted.assign(target=TRUTH).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)
    order, first = np.random.default_rng(0).permutation(150), min(TRUTH)
    for bound in (1.5, 0.5):
        (tmp_path / "rules.csv").write_text(f"column,above,label\nx0,{bound},{first}\n")
        results = Study.from_file(tmp_path / "study.toml").run(tmp_path, report=False)
        assert results.failures.empty
        errors = results.frame.set_index(["model", "n_labeled"])["error"]
        assert errors.index.tolist() == [("majority", 0), ("majority", 30), ("line", 30)]
        sources = {"vote_columns": ["vote_*"], "rules": [Rule("x0", above=bound, label=first)]}
        for n in (0, 30):
            model = AgreementEnsemble([MajorityVote()], random_state=0, **sources)
            model.fit(shouted.iloc[order], TRUTH.iloc[order].where(np.arange(150) < n))
            wrong = TRUTH.iloc[order[n:]] != [*map(str.lower, model.predict(shouted)[order[n:]])]
            assert errors["majority", n] == pytest.approx(wrong.mean())


def test_a_class_that_only_the_votes_name_is_a_wrong_answer(tmp_path):
    votes = TRUTH.mask(TRUTH.index < 30, "other")
    model = AgreementEnsemble([MajorityVote()], vote_columns=["vote"])
    protocol = {"split": "transductive", "repeats": 1, "labeled": 0}
    study = Study({"a": (X[["x0"]].assign(vote=votes), TRUTH)}, {"m": model}, protocol)
    assert study.run(tmp_path, report=False).frame["error"].item() == pytest.approx(0.2)


def test_no_labels_need_a_model_with_sources(tmp_path):
    with pytest.raises(InputError, match="labeled cannot be 0, unless"):
        Study({"a": (X, TRUTH)}, {"m": AgreementEnsemble()}, {"labeled": [0, 9]}).run(tmp_path)
