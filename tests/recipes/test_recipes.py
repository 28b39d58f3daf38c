import pickle
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import genens
from genens import InputError, recipe
from genens.recipes.building import checked, own_classes, parameters_of
from genens.recipes.files import recipe_names
from tests.tables import blobs, keep

ROOT = Path(__file__).parents[2]
ENSEMBLE = 'type = "AgreementEnsemble"\n'
BAYES = 'type = "NaiveBayes"\n'


@pytest.fixture
def from_text(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return recipe(tmp_path / "mine.toml")

    (tmp_path / "code.py").write_text("FACTOR = 3\ndef triple(x):\n    return FACTOR * x\n")
    (tmp_path / "broken.py").write_text("1 / 0")
    return read


def shrunk(model):
    """Narrow the networks of the published recipes, and give all few and long steps."""
    if isinstance(getattr(model, "schedule", None), genens.Steps):
        model.set_params(schedule=replace(model.schedule, max_steps=60, refit_every=20))
    if isinstance(model, genens.VariationalAgent):
        model.set_params(max_iter=60)
    if isinstance(getattr(model, "inference", None), genens.SVI):
        model.set_params(inference=replace(model.inference, max_steps=30))
    members = getattr(model, "agents", None) or getattr(model, "candidates", None) or [model]
    for member in members:
        mlp = member[1] if isinstance(member, tuple) else member
        if isinstance(mlp, genens.MLP) and mlp.max_iter == 2000:
            hidden = [min(units, 32) for units in mlp.hidden]
            mlp.set_params(hidden=hidden, max_iter=60, learning_rate=0.02)
    return model


@pytest.mark.filterwarnings("ignore:SVI has not converged")
@pytest.mark.parametrize(
    "source", [*recipe_names(), *sorted(ROOT.glob("models/*.toml"))], ids=lambda s: Path(s).name
)
def test_every_named_and_example_recipe_learns(source):
    X, y = blobs(n_rows=90, gap=5.0)
    model = shrunk(recipe(source)).set_params(random_state=0, unlabeled_marker=-1)
    model.fit(X, keep(y, 30))
    assert model.score(X[30:], y[30:]) > 0.85


def test_an_ensembles_members_suit_its_task(tmp_path):
    for ensemble, member, wanted in (
        ("AgreementRegressor", "NaiveBayes", "regressor"),
        ("AgreementEnsemble", "sklearn.linear_model.Ridge", "classifier"),
    ):
        (tmp_path / "r.toml").write_text(f'type = "{ensemble}"\nagents = [{{ type = "{member}" }}]')
        with pytest.raises(genens.InputError, match=rf"agents\[0\]: a {wanted} is needed"):
            recipe(tmp_path / "r.toml")


def test_the_five_methods_of_platanios():
    hidden = [[1], [8], [16, 8], [32, 16], [256, 128], [128, 32, 8], [128, 64, 32, 16]]
    plain = {"weight_decay": 0, "noise": 0, "swap": 0, "standardize": False}
    networks = [genens.MLP(tuple(h), learning_rate=0.001, max_iter=2000, **plain) for h in hidden]
    selection = recipe("cv-5")
    assert (selection.n_select, selection.criterion) == (1, "cv")
    assert [mlp.get_params() for _, mlp in selection.candidates] == [
        mlp.get_params() for mlp in networks
    ]
    for name, consensus, target in [
        ("tmv", genens.consensus.TrainableVote(concentration=1), "probability"),
        ("rbm", "rbm", "mode"),
    ]:
        for model, weight in [(recipe(name), 0), (recipe(f"{name}-al"), 1)]:
            assert repr(model.agents) == repr(selection.candidates)
            assert repr(model.consensus) == repr(consensus)
            assert (model.schedule, model.agreement_weight) == (genens.Steps(target=target), weight)


def test_a_recipe_extends_a_file_in_another_folder(from_text, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/own.py").write_text("def family():\n    return 'from sub'\n")
    (tmp_path / "sub/base.toml").write_text(
        'extends = "default"\nconsensus = "rbm"\nagreement_weight = 2\n'
        'schedule = {type = "Rounds", folds = 3, n_rounds = 2}\n'
        'agents = [{type = "PyroAgent", family = "own.py:family"}]'
    )
    base = 'extends = "sub/base.toml"\n'
    model = from_text(base + "agreement_weight = 0\nschedule = {folds = 4}")
    assert (model.consensus, model.agreement_weight) == ("rbm", 0)
    assert model.schedule == genens.Rounds(folds=4, n_rounds=2)
    assert model.agents[0].family() == "from sub"
    assert from_text(base + 'schedule = {type = "Rounds"}').schedule == genens.Rounds()
    assert from_text(base + 'agents = "None"').agents is None
    assert from_text(ENSEMBLE + 'agents = "sub/base.toml"').agents[0].family() == "from sub"


def test_paths_with_backslashes_and_blanks(from_text, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/base.toml").write_text("type = 'PyroAgent'\nfamily = '..\\code.py:triple'")
    assert from_text("extends = 'sub\\base.toml '").family(2) == 6


def test_the_baselines_of_zanda_and_brown():
    member = genens.NaiveBayes(variance="identity")
    expected = {
        "bagging-l": genens.Bagging(member, n_estimators=10, resample="labeled"),
        "bagging-lu": genens.Bagging(member, n_estimators=10, resample="all"),
        "rsm": genens.RandomSubspace(member, n_estimators=10, max_features=0.5),
    }
    assert {name: repr(recipe(name)) for name in expected} == {
        name: repr(model) for name, model in expected.items()
    }


def test_the_manuals_recipe_equals_the_same_model_in_python(from_text):
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S)[1]
    model = from_text(text)
    assert (model.consensus, model.schedule) == ("rbm", genens.Rounds(folds=3))
    assert repr(model.agents) == repr(
        [
            genens.Bagging(genens.NaiveBayes(variance="shared")),
            ("forest", RandomForestClassifier(max_features=None), ["length", "mass"]),
        ]
    )


def test_agents_with_columns_need_no_names(from_text):
    X, y = blobs(n_rows=60)
    agents = "".join(f"[[agents]]\n{BAYES}columns = [{at}]\n" for at in range(2))
    model = from_text(ENSEMBLE + "agreement_weight = {NaiveBayes-1 = 0}\n" + agents).fit(X, y)
    assert model.agent_names_ == ["NaiveBayes-1", "NaiveBayes-2"]
    np.testing.assert_array_equal(model.predict(X * [1, 1, 0, 0]), model.predict(X))


@pytest.mark.parametrize("name", own_classes())
def test_every_public_class_accepts_its_own_defaults(name):
    for parameter in parameters_of(own_classes()[name]).values():
        if parameter.default is not parameter.empty:
            checked(parameter.default, parameter.annotation)


def test_an_sslearn_classifier(from_text):
    wrapper = pytest.importorskip("sslearn.wrapper")
    model = from_text(f'type = "sslearn.wrapper.TriTraining"\n[base_estimator]\n{BAYES}')
    assert isinstance(model, wrapper.TriTraining)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_files_from_windows(from_text, encoding):
    model = from_text('type = "NaiveBayes"\r\nunlabeled_marker = "à voir"\r\n', encoding)
    assert model.unlabeled_marker == "à voir"


def test_a_function_is_loaded_once_and_reaches_another_process(from_text):
    step = '{type = "sklearn.preprocessing.FunctionTransformer", func = "code.py:triple"}'
    steps = f'[["a", {step}], ["b", {step}], ["c", {{type = "NaiveBayes"}}]]'
    model = from_text(f'type = "sklearn.pipeline.Pipeline"\nsteps = {steps}')
    assert model[0].func is model[1].func
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(5))"
    sent = cloudpickle.dumps(model[0].func)
    assert subprocess.check_output([sys.executable, "-c", script], input=sent).strip() == b"15"


def test_a_users_family_survives_cloudpickle():
    X, y = blobs(n_rows=30)
    model = recipe(ROOT / "models/student_t.toml")
    model.set_params(inference=genens.SVI(max_steps=10), random_state=0)
    copy = pickle.loads(cloudpickle.dumps(model))
    np.testing.assert_array_equal(copy.fit(X, y).predict_proba(X), model.fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "'type' is missing"),
        ('tpye = "MLP"', "Is 'tpye' meant"),
        ("type = 3", "key type: expected a name"),
        ('type = "NaiveBays"', "Did you mean 'NaiveBayes'"),
        ('type = "SVC"', "Did you mean 'sklearn.svm.SVC'"),
        ('type = "sklearn.svn.SVC"', "Did you mean 'sklearn.svm.SVC'"),
        ('type = "sklearn.svm.LinearSVCC"', "Did you mean 'LinearSVC'"),
        ('type = "load_model"', "no type"),
        ('type = "pathlib.Path"', "sklearn or sslearn"),
        ('type = "sklearn.utils.Bunch"', "has no estimator"),
        ('type = "SVI"', "a classifier or regressor is needed"),
        ('type = "RBM"', "a classifier or regressor is needed"),
        ('type = "sklearn.decomposition.PCA"', "a classifier or regressor is needed"),
        ('type = "sklearn.svm.SVC"\nkernel = "round"', "'kernel' parameter"),
        (BAYES + 'varience = "shared"', "no key 'varience'. Did you mean 'variance'"),
        (BAYES + 'variance = "one"', "key variance: expected 'per-class', 'shared' or 'identity'"),
        (BAYES + 'max_iter = "50"', "key max_iter: expected a valid integer, not '50'"),
        (BAYES + "tol = true", "key tol: expected a valid number"),
        (BAYES + 'tol = "None"', "key tol: expected a valid number"),
        (BAYES + 'inference = {guide = "map"}', "key inference: the key 'type' is missing"),
        (BAYES + 'inference = {type = "SVI", max_steps = 0}', "key inference: max_steps must"),
        ('type = "MLP"\nhidden = [8, 0.5]', "key hidden: expected a valid integer, not 0.5"),
        ('type = "Bagging"\nestimator = "MLP"', "key estimator: expected a table"),
        (f"{ENSEMBLE}[agents]\n{BAYES}", "under [[agents]]"),
        (f"{ENSEMBLE}[[agents]]\n{BAYES}colums = [1]", "agents[0]: NaiveBayes has no key 'colums'"),
        (f"{ENSEMBLE}[[agents]]\n{BAYES}columns = [1.5]", "key agents[0].columns: expected"),
        ('type = "PyroAgent"', "needs the key 'family'"),
        ('type = "PyroAgent"\nfamily = "triple"', 'expected "file.py:function"'),
        ('type = "PyroAgent"\nfamily = "cod.py:triple"', "Did you mean 'code.py'"),
        ('type = "PyroAgent"\nfamily = "code.py:tripel"', "Did you mean 'triple'"),
        ('type = "PyroAgent"\nfamily = "broken.py:f"', "ZeroDivisionError"),
        (BAYES + "variance = shared\n", "line 2"),
        (BAYES + "tol = [1,\n", "line 2"),
        ('extends = "mine.toml"', "key extends: the recipe 'mine.toml' builds on itself"),
        ('extends = "rbm_al"', "Did you mean 'rbm-al'"),
        ('extends = "absent.toml"', "does not exist"),
        ("extends = 3", "key extends: expected a recipe's name"),
        (ENSEMBLE + 'agents = "aode"', "key agents: the recipe 'aode' lists no agents"),
        ("PK\x03\x04", "not a text file"),
        ("type = “MLP”", "curly quotes"),
        ('type = "MLP”', "curly quotes"),
        ('type\u00a0= "MLP"', "unusual blank"),
        ("type = MLP", "Put text in quotes"),
        ('type: "MLP"', "equals sign"),
        (BAYES + "tol = 0,5", "Write a number as 0.5"),
        (BAYES + "unlabeled_marker = –1", "minus sign"),
        (BAYES + "unlabeled_marker = None", 'Write "None"'),
        ('type = "MLP"\nstandardize = True', "lower case"),
        (r'extends = "C:\Users\me\base.toml"', "write paths with /"),
        (r'extends = "recipes\base.toml"', "write paths with /"),
        ('type = "PyroAgent"\n' + r'family = "src\new.py:f"', "write paths with /"),
        ('type = "naivebayes "', "Did you mean 'NaiveBayes'"),
        (BAYES + 'variance = "Shared "', "'shared' or 'identity', not 'Shared '"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(from_text, text, message):
    with pytest.raises(InputError, match=rf"mine\.toml.*{re.escape(message)}"):
        from_text(text)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"Did you mean 'aode'.*bagging-l, bagging-lu, cv-5"):
        recipe("AODE")
