import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss

from genens import AgreementEnsemble, InputError, NaiveBayes, Schedule
from genens.cli import main
from genens.studies import Study

HEAD = """
metrics = ["error", "log_loss"]
[data.mine]
path = "mine.csv"
target = "kind"
[protocol]
split = "transductive"
sampling = "random"
repeats = 1
labeled = 20
"""
BAYES = '[models.bayes]\ntype = "NaiveBayes"\n'
LOGISTIC = '[models.logistic]\ntype = "sklearn.linear_model.LogisticRegression"\n'
BROKEN = '[models.broken]\ntype = "sklearn.neighbors.KNeighborsClassifier"\nn_neighbors = 50\n'


@pytest.fixture
def table(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    table = pd.DataFrame(
        {
            "size": (rng.normal(size=60) + 3 * y).round(3),
            "weight": (rng.normal(size=60) - 3 * y).round(3),
            # Any half of the columns tells the classes apart, as co-training assumes.
            "colour": np.where(rng.random(60) < 0.05, None, np.array(["red", "blue"])[y]),
            "kind": np.array(["cat", "dog"])[y],
        }
    )
    table.to_csv(tmp_path / "mine.csv", index=False)
    return table


@pytest.fixture
def run(tmp_path, table):
    def run(text, **options):
        (tmp_path / "study.toml").write_text(text, encoding="utf-8")
        return (
            Study.from_file(tmp_path / "study.toml")
            .run(tmp_path / "out", report=False, **options)
            .frame
        )

    return run


def test_a_cell_equals_the_same_fit_by_hand(run, table):
    found = run(
        HEAD.replace('"kind"', '"kind"\nscale = "standard"') + BAYES + 'variance="identity"'
    )
    table = table.iloc[np.random.default_rng(0).permutation(60)]
    X, y = table.drop(columns="kind"), table["kind"]
    numbers = X[["size", "weight"]]
    X[numbers.columns] = (numbers - numbers.mean()) / numbers.std(ddof=0)
    model = NaiveBayes(variance="identity").fit(X, y.where(np.arange(60) < 20))
    expected = log_loss(y[20:], model.predict_proba(X[20:]))
    assert found["log_loss"].item() == pytest.approx(expected, rel=1e-4)


def test_grids_reach_into_a_model_that_is_named(run):
    bagging = '[models.bag]\ntype = "Bagging"\nestimator = "bayes"\nlabel = "Bag"\n'
    grid = "grid.n_estimators = [2]\ngrid.estimator.unlabeled_weight = [0, 1]\n"
    found = run(HEAD + BAYES + "run = false\n" + bagging + grid)
    assert found["model"].tolist() == ["Bag", "Bag"]
    assert found["params"][1] == "n_estimators=2, estimator.unlabeled_weight=1"
    assert found["log_loss"].nunique() == 2


@pytest.mark.parametrize(
    "wrapper",
    [
        'type = "sklearn.semi_supervised.SelfTrainingClassifier"\nestimator = "logistic"',
        'type = "sslearn.wrapper.CoTraining"\nbase_estimator = "logistic"',
        'type = "sslearn.wrapper.TriTraining"\nbase_estimator = "logistic"',
    ],
)
def test_semi_supervised_peers_learn_from_mixed_columns(run, wrapper):
    if "sslearn" in wrapper:
        pytest.importorskip("sslearn")
    found = run(HEAD + LOGISTIC + "[models.peer]\n" + wrapper)
    assert found["log_loss"].nunique() == 2
    assert found["error"].max() < 0.25


def test_a_constant_predictor_on_sparse_labels_earns_the_share_of_positives(run, tmp_path):
    rng = np.random.default_rng(1)
    cells = (rng.random((60, 6)) < 0.4) | (np.arange(6) == 5)
    lines = ["@relation 'tags: -C 2'", "@attribute a {0,1}", "@attribute b {0,1}"]
    lines += [*(f"@attribute x{at} numeric" for at in range(4)), "@data"]
    lines += ["{" + ",".join(f"{at} 1" for at in np.flatnonzero(row)) + "}" for row in cells]
    (tmp_path / "mine.arff").write_text("\n".join(lines))
    head = HEAD.replace('csv"\ntarget = "kind"', 'arff"').replace("log_loss", "average_precision")
    found = run(head + '[models.constant]\ntype = "sklearn.dummy.DummyClassifier"\n' + BAYES)
    scored = np.random.default_rng(0).permutation(60)[20:]
    assert found["average_precision"][0] == pytest.approx(cells[scored, :2].mean())
    assert len(found) == 2


def test_headerless_train_and_test_files(run, table, tmp_path):
    for name, part in (("train", table[:45]), ("test", table[45:])):
        part.drop(columns="colour").to_csv(tmp_path / name, sep=" ", header=False, index=False)
    files = 'train = "train"\ntest = "test"\nheader = false\ntarget = 2'
    head = HEAD.replace('path = "mine.csv"\ntarget = "kind"', files)
    found = run(head.replace("transductive", "given") + BAYES)
    assert found[["n_labeled", "n_unlabeled", "n_test"]].to_numpy().tolist() == [[20, 25, 15]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_study_written_on_windows(run, tmp_path, encoding):
    expected = run(HEAD + BAYES + 'label = "“naïve”"').drop(columns="seconds")
    text = HEAD.replace('"mine.csv"', r"'..\mine.csv'") + BAYES + 'label = "“naïve”"'
    (file := tmp_path / "out/study.toml").write_text(text, encoding, newline="\r\n")
    found = Study.from_file(file).run(tmp_path / "other", report=False).frame
    pd.testing.assert_frame_equal(found.drop(columns="seconds"), expected)


def test_the_marker_none_is_no_marker(run, table, tmp_path):
    table.assign(kind=[-1, 0, 1] * 20).to_csv(tmp_path / "mine.csv", index=False)
    with pytest.raises(InputError, match=r"--unlabeled-marker none\. In a study, options are keys"):
        run(HEAD + BAYES)
    table.assign(kind=["None", "few", "many"] * 20).to_csv(tmp_path / "mine.csv", index=False)
    found = run(HEAD.replace('"kind"', '"kind"\nunlabeled_marker = "none"') + BAYES)
    assert found["n_test"].item() == 40


def test_only_what_changed_runs_again(run, table, tmp_path):
    def seconds(text):
        return run(text).set_index("model")["seconds"]["bayes"]

    first = seconds(HEAD + BAYES)
    assert seconds(HEAD + LOGISTIC + BAYES) == first
    assert seconds(HEAD + BAYES + "max_iter = 3") != first
    assert seconds("seed = 1" + HEAD + BAYES) != first
    assert seconds(HEAD + BAYES) == first
    assert run(HEAD.replace("log_loss", "brier") + BAYES)["brier"].notna().all()
    first = seconds(HEAD + BAYES)
    table.assign(size=table["size"] + 1).to_csv(tmp_path / "mine.csv", index=False)
    assert seconds(HEAD + BAYES) != first


def test_chosen_sets_add_to_what_is_stored(run):
    text = HEAD + BAYES + "[data.ringnorm]\nrows = 50"
    assert run(text, data="ringnorm")["data"].tolist() == ["ringnorm"]
    assert run(text, data=["mine"])["data"].tolist() == ["mine", "ringnorm"]


def test_quick_keeps_the_ends_of_each_list(run):
    head = HEAD.replace("labeled = 20", "labeled = [10, 20, 500]").replace("= 1\n", "= 3\n")
    found = run(head + BAYES + "grid.unlabeled_weight = [0, 0.5, 1]", quick=True)
    assert found["n_labeled"].tolist() == [10, 30, 10, 30]
    assert found["labeled"].tolist() == ["10", "30", "10", "30"]
    assert found["param_unlabeled_weight"].tolist() == [0, 0, 1, 1]


def test_quick_crosses_the_ends_of_a_grid(run):
    grid = "grid.unlabeled_weight = [0, 0.5, 1]\ngrid.max_iter = [1, 2, 3]"
    found = run(HEAD + BAYES + grid, quick=True)[["param_unlabeled_weight", "param_max_iter"]]
    assert found.to_numpy().tolist() == [[0, 1], [0, 3], [1, 1], [1, 3]]


@pytest.mark.parametrize("sampling", ["stratified", "per-class"])
def test_quick_names_the_counts_that_it_ran_and_runs_each_once(run, sampling):
    amounts = "labeled = [400, 500]\nunlabeled = [5, 900]"
    head = HEAD.replace("labeled = 20", amounts).replace("random", sampling)
    found = run(head + BAYES, quick=True)
    assert found["unlabeled"].tolist() == ["5", "all"]
    classes = 2 if sampling == "per-class" else 1
    assert (found["labeled"].astype(int) * classes).tolist() == found["n_labeled"].tolist()


@pytest.mark.usefixtures("blank_figures")
def test_the_command_reports_a_failure_and_keeps_the_rest(table, tmp_path, capsys):
    (tmp_path / "study.toml").write_text(HEAD + BROKEN + BAYES)
    assert main(["study", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 1
    assert "Failed: broken on mine" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "out/results.csv")["model"].tolist() == ["bayes"]
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("grid.varaince = ['shared']", "Did you mean 'variance'"),
        ("grid.variance = 'shared'", "bayes.grid: variance needs a list"),
        ("only = ['mien']", "no data set 'mien'"),
        ("[compare]\nbaseline = 'bays'", "Did you mean 'bayes'"),
        ("[models.b]\ntype = 'AODE'\nlabel = 'bayes'", "would both appear"),
        ("[models.b]\ntype = 'Bagging'\nestimator = 'b'", "contains itself"),
        ('[data.x]\npath = "data\\train.csv"', "data.x.path: .* write paths with /"),
        ("[data.ringnorm]\nscale = 'Standard '", "'standard' or 'none', not 'Standard '"),
        ("[data]\nx = 'x.csv'", "data.x: Input should be a table"),
        ("[data.ringnorm]\nrow = 3", "data.ringnorm: there is no key 'row'"),
        ("[data.ringnorm]\nrows = 10", "data.ringnorm: labeled = 20"),
        ("[data.x]\npath = 'x.csv'\nmissing = 'Ask the author.'", "x.csv. Ask the author."),
        (
            "[[published]]\nmetric='error'\ndata='mine'\nlabeled=20\nsource='A'\nvalues={bayes=12}",
            "published.0.values.bayes",
        ),
    ],
)
def test_mistakes_are_found_before_any_work(run, tmp_path, ending, message):
    with pytest.raises(InputError, match=message):
        run(HEAD + BAYES + ending)
    assert not (tmp_path / "out").exists()


def test_a_published_loss_may_exceed_one(run):
    entry = "metric='log_loss'\ndata='mine'\nlabeled=20\nsource='A'\nvalues={bayes=2.5}"
    assert len(run(f"{HEAD}{BAYES}[[published]]\n{entry}")) == 1


def test_column_kinds_of_a_data_set_reach_every_model(run, table, tmp_path):
    # As numbers, the two codes are one.
    codes = table["kind"].map({"cat": "1.1", "dog": "1.10"})
    table[["kind"]].assign(code=codes, noise=np.arange(60) % 7).to_csv(
        tmp_path / "mine.csv", index=False
    )
    study = HEAD + BAYES + LOGISTIC
    declared = study.replace("[protocol]", 'column_kinds = {code = "categorical"}\n[protocol]')
    errors = [run(text)["error"] for text in (study, declared)]
    assert errors[0].min() > 0.3
    assert errors[1].tolist() == [0, 0]


class Counted(Schedule):
    def __init__(self, n_fits):
        super().__init__(folds=0)
        self.n_fits = n_fits

    def run(self, state):
        for agent in state.agents * self.n_fits:
            agent.refit()
        state.refit_trust()


def test_quick_keeps_fixed_agents_and_schedules_with_their_own_constructor(table, tmp_path):
    X, y = table.drop(columns="kind"), table["kind"]
    fixed = FrozenEstimator(NaiveBayes().fit(X, y))
    models = {"fixed": fixed, "own": AgreementEnsemble([fixed, NaiveBayes()], schedule=Counted(1))}
    protocol = {"labeled": 11, "split": "transductive", "repeats": 1}
    results = Study({"mine": (X, y)}, models, protocol).run(tmp_path, quick=True, report=False)
    assert results.frame["model"].tolist() == ["fixed", "own"]
    assert results.frame["error"].max() < 0.1
