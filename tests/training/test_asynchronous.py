"""The asynchronous schedule: its rules on a simulated clock, and then on real workers."""

import os
import pickle
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from http.client import HTTPConnection

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge

from genens import (
    MLP,
    AgreementEnsemble,
    AgreementRegressor,
    Asynchronous,
    InputError,
    MLPRegressor,
    NaiveBayes,
    Rounds,
    Steps,
    TorchAgent,
    load_model,
    save_model,
)
from genens.cli import main
from genens.parallel import Residents, connect, local_cluster
from genens.training import asynchronous
from genens.workflow.settings import apply_scheduler
from tests.tables import blobs, keep, tagged
from tests.training.simulated_cluster import simulate

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

X, TRUTH = blobs(150, gap=3.0)
Y = keep(TRUTH, 30)
NETWORKS = [("a", MLP((4,))), ("b", MLP((6,))), ("c", MLP((5,)))]
MIXED = [*NETWORKS[:2], ("bayes", NaiveBayes())]


def fit(agents, schedule, x=X, y=Y, **settings):
    return AgreementEnsemble(agents, schedule=schedule, random_state=0, **settings).fit(x, y)


def last_moves(model):
    return model.history_.groupby("agent").moves.last().to_dict()


def notes_on(model, words):
    return [note for note in model.notes_ if words in note]


@pytest.mark.parametrize("peers", [None, 1])
@pytest.mark.parametrize("target", ["probability", "matched"])
def test_in_lockstep_it_is_steps(monkeypatch, peers, target):
    """With full batches, and an exchange after every step, the two compute the same."""
    simulate(monkeypatch)
    monkeypatch.setattr(asynchronous, "_SHORTEST_TURN", 1)
    plain = [(name, clone(agent).set_params(noise=0, swap=0)) for name, agent in NETWORKS]
    settings = {"max_steps": 20, "burn_in": 3, "batch_size": 150, "peers": peers, "folds": 2}
    expected = fit(plain, Steps(target=target, keep_earlier=False, **settings))
    found = fit(plain, Asynchronous(target=target, **settings))
    np.testing.assert_allclose(found.agent_proba(X), expected.agent_proba(X), atol=1e-4)
    assert found.estimate_.value == expected.estimate_.value
    alone = fit(plain, Steps(target=target, **settings), agreement_weight=0)
    assert np.abs(alone.agent_proba(X) - found.agent_proba(X)).max() > 0.01
    if peers:
        np.testing.assert_allclose(found.peer_trust_, expected.peer_trust_)


def test_nobody_waits_for_a_slow_network(monkeypatch):
    simulate(monkeypatch, {"c": 10})
    seen = []

    def watch(state, step):
        seen.append({agent.name: agent.n_moves for agent in state.agents})

    model = fit(NETWORKS, Asynchronous(max_steps=100, callback=watch))
    assert next(moves for moves in seen if moves["a"] == 100) == {"a": 100, "b": 100, "c": 10}
    assert last_moves(model) == {"a": 100, "b": 100, "c": 100}
    assert model.history_.step.is_monotonic_increasing


def test_a_late_first_vote_freezes_nobody_before_it(monkeypatch):
    simulate(monkeypatch, {"late": 1000})
    agents = [("one", NaiveBayes()), ("two", NaiveBayes()), ("late", LogisticRegression())]
    model = fit(agents, Asynchronous(tol=1))
    # Alone, toward each other, and toward all three.
    assert last_moves(model) == {"one": 3, "two": 3, "late": 2}
    hasty = fit([NETWORKS[0], agents[2]], Asynchronous(max_steps=30))
    assert notes_on(hasty, "'a' took all of its steps before")


def test_other_agents_refit_as_often_as_under_steps(monkeypatch):
    simulate(monkeypatch)
    schedule = Asynchronous(max_steps=65, refit_every=20, tol=0)
    assert last_moves(fit(MIXED, schedule))["bayes"] == len([0, 20, 40, 60])
    assert last_moves(fit(MIXED, replace(schedule, burn_in=45)))["bayes"] == len([0, 60])
    unready = [("a", MLP(learning_rate=1e-9)), ("b", MLP(learning_rate=1e-9)), MIXED[2]]
    never = fit(unready, replace(schedule, burn_in="auto"))
    assert last_moves(never)["bayes"] == 1
    assert notes_on(never, "Agreement never began")
    assert last_moves(fit(MIXED, replace(schedule, burn_in="auto")))["bayes"] > 1


def test_a_lost_agent_starts_again_once_and_is_then_dropped(monkeypatch):
    schedule = Asynchronous(max_steps=60, peers="all")
    simulate(monkeypatch, losses=[(32, "b")])
    restarted = fit(NETWORKS, schedule)
    assert last_moves(restarted) == {"a": 60, "b": 60, "c": 60}
    assert len(notes_on(restarted, "'b' lost its worker, and started again")) == 1
    # The others have ended by the second loss, with trust in the agent that is dropped.
    simulate(monkeypatch, losses=[(32, "b"), (80, "b")])
    dropped = fit(NETWORKS, schedule)
    assert dropped.agent_names_ == ["a", "c"]
    assert notes_on(dropped, "'b'") == [
        "The agent 'b' was left out of the ensemble, because it lost its worker twice."
    ]
    np.testing.assert_allclose(dropped.peer_trust_, [[0, 1], [1, 0]])
    with pytest.raises(InputError, match="No agent is left"):
        fit(NETWORKS[1:2], Asynchronous())


def test_a_callback_may_freeze_but_not_train(monkeypatch):
    simulate(monkeypatch)

    def stop(state, step):
        for agent in state.agents:
            agent.frozen = agent.can_step and step >= 16

    assert last_moves(fit(MIXED, Asynchronous(callback=stop)))["a"] == 16
    with pytest.raises(InputError, match="trains on its worker"):
        fit(MIXED, Asynchronous(callback=lambda state, step: state.agents[0].refit()))


def test_sparse_rows_with_many_labels_and_a_sample(monkeypatch):
    simulate(monkeypatch)
    x, tags = tagged(120)
    sizes = set()
    schedule = Asynchronous(
        max_steps=20, max_unlabeled=50, callback=lambda state, _: sizes.add(len(state.problem))
    )
    model = fit(MIXED, schedule, x, keep(tags, 40), consensus="rbm")
    assert sizes == {40 + 50}
    assert model.transduction_.shape == tags.shape


def test_a_number_as_the_target(monkeypatch):
    simulate(monkeypatch)
    number = X[:, 0] - 2 * X[:, 1]
    schedule = Asynchronous(max_steps=60, refit_every=20, folds=2)
    model = AgreementRegressor([MLPRegressor(), Ridge()], schedule=schedule)
    model.fit(X, np.where(np.arange(len(X)) < 40, number, np.nan))
    assert np.std(model.predict(X) - number) < 0.25 * np.std(number)
    assert model.leaderboard().after.notna().all()


def test_the_option_keeps_the_recipes_settings():
    def applied(schedule, address="local"):
        apply_scheduler(model := AgreementEnsemble(schedule=schedule), address)
        return model.schedule

    assert applied("steps") == Asynchronous()
    assert applied(Steps(peers=2, max_steps=9), "a:1") == Asynchronous("a:1", peers=2, max_steps=9)
    assert (applied("rounds").folds, applied("rounds").calibrate) == ("auto", True)
    with pytest.raises(InputError, match="cannot follow"):
        applied(Rounds(n_rounds=0))
    with pytest.raises(InputError, match="needs an AgreementEnsemble"):
        apply_scheduler(NaiveBayes(), "local")
    with pytest.raises(InputError, match="Dask address"):
        Asynchronous(2000)


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as opened:
        yield opened


def write_table(path):
    pd.DataFrame(X).assign(kind=pd.Series(TRUTH).where(np.arange(len(X)) < 30)).to_csv(
        path, index=False
    )
    return str(path)


def test_the_command_uses_a_cluster_and_its_model_predicts(client, tmp_path):
    (recipe := tmp_path / "own.toml").write_text(
        'type = "AgreementEnsemble"\nschedule = {type = "Steps", max_steps = 40}\n'
        'agents = [{type = "MLP"}, {type = "NaiveBayes"}]'
    )
    table, address = write_table(tmp_path / "table.csv"), client.scheduler.address
    options = ["--target", "kind", "--recipe", str(recipe), "--out", str(tmp_path)]
    # A user's own cluster with TLS is reached through Dask's settings.
    keys = {
        "client.key": "tls_client_key",
        "client.cert": "tls_client_cert",
        "ca-file": "tls_ca_file",
    }
    settings = {
        f"distributed.comm.tls.{key}": getattr(client.security, own) for key, own in keys.items()
    }
    with dask.config.set(settings):
        assert main(["fit", table, *options, "--scheduler", address]) == 0
    model = load_model(tmp_path / "model.genens")
    assert model.schedule == Asynchronous(max_steps=40)
    assert np.mean(model.predict(pd.read_csv(table)).astype(float) == TRUTH) > 0.9


def test_a_local_cluster_accepts_only_its_own_client(client):
    def greeting(address, security):
        context = security.get_connection_args("client")["ssl_context"]
        plain = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 60)
        with context.wrap_socket(plain) as connection:
            return connection.recv(1)

    workers = client.scheduler_info()["workers"]
    worker, nanny = next((address, one["nanny"]) for address, one in workers.items())
    # This stranger trusts the cluster, so it is the cluster that refuses.
    stranger = distributed.Security.temporary()
    stranger.tls_ca_file = client.security.tls_ca_file
    for address in (client.scheduler.address, worker, nanny):
        assert greeting(address, client.security)
        with suppress(ssl.SSLError, ConnectionError):
            assert not greeting(address, stranger)
    for port in [
        client.cluster.scheduler.http_server.port,
        workers[worker]["services"]["dashboard"],
    ]:
        with closing(HTTPConnection("127.0.0.1", port)) as pages:
            pages.request("GET", "/health")
            assert pages.getresponse().status == 404


def test_an_agents_error_reaches_the_caller(client):
    with pytest.raises(InputError, match="no longer finite"):
        fit([MLP(learning_rate=1e30)], Asynchronous(client))
    wait_until(lambda: not tasks_on(client))


def test_a_fit_that_loses_a_worker_ends_well(client, tmp_path):
    def one_layer(n_features, n_outputs):
        return torch.nn.Linear(n_features, n_outputs)

    victims = [next(iter(client.run(os.getpid).values()))]

    def kill_one(state, step):
        if victims and step > 20 and len(state.agents) == 2:
            os.kill(victims.pop(), signal.SIGKILL)

    agents = [(name, TorchAgent(one_layer, learning_rate=0.05)) for name in "ab"]
    # Nothing is copied that a clone or a pickle could not hold.
    model = clone(fit_later := AgreementEnsemble(agents, schedule=Asynchronous(client)))
    assert pickle.loads(pickle.dumps(fit_later.schedule)).scheduler == client.scheduler.address
    model.set_params(schedule=replace(model.schedule, max_steps=150, callback=kill_one)).fit(X, Y)
    assert len(notes_on(model, "lost its worker, and started again")) == 1
    assert last_moves(model) == {"a": 150, "b": 150}
    assert np.mean(model.predict(X) == TRUTH) > 0.9
    save_model(model, tmp_path / "model.genens")
    loaded = load_model(tmp_path / "model.genens", functions=[one_layer])
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    wait_until(lambda: not tasks_on(client))


def test_a_fit_goes_on_when_a_worker_retires(client):
    client.wait_for_workers(2)
    retiring, leaving = [], next(iter(client.nthreads()))

    def retire_one(state, step):
        if not retiring and step > 20 and len(state.agents) == 2:
            retiring.append(
                threading.Thread(target=client.retire_workers, args=[[leaving]], daemon=True)
            )
            retiring[0].start()

    agents = [("a", MLP((3,))), ("b", MLP((3,)))]
    model = fit(agents, Asynchronous(client, max_steps=200, patience=10**6, callback=retire_one))
    assert len(notes_on(model, "lost its worker, and started again")) == 1
    assert last_moves(model) == {"a": 200, "b": 200}
    wait_until(lambda: not retiring[0].is_alive() and leaving not in client.nthreads())


def test_a_scheduler_that_goes_away_is_named():
    def serve():
        with ExitStack() as cluster:
            opened = cluster.enter_context(local_cluster(1))
            with connect(opened) as own, closing(Residents(own, [1, 2])) as residents:
                residents.start("sum", sum)
                own.cluster.close()
                wait_until(lambda: residents.answers() is None)

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),
        pytest.raises(InputError, match=r"scheduler at tls://.* went away"),
    ):
        serve()


def tasks_on(client):
    return client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))


def wait_until(condition):
    end = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.2)


SCRIPT_WITHOUT_A_MAIN_GUARD = """
import sys
from genens import MLP, AgreementEnsemble, Asynchronous
def tell(state, step):
    if step == 16:
        print("training", flush=True)
schedule = Asynchronous(max_steps=10**7, patience=10**7, callback=tell)
try:
    AgreementEnsemble([MLP()], schedule=schedule).fit([[0], [1], [2], [3]], [0, -1, -1, 1])
except KeyboardInterrupt:
    print("stopped", flush=True)
    sys.stdin.read()
"""


def test_local_processes_stay_on_loopback_and_end_with_ctrl_c(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT_WITHOUT_A_MAIN_GUARD)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with psutil.Popen(
        [sys.executable, script],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        **pipes,
    ) as fitting:
        try:
            assert fitting.stdout.readline() == "training\n"
            children = fitting.children(recursive=True)
            hosts = {c.laddr.ip for one in [fitting, *children] for c in one.net_connections()}
            os.killpg(fitting.pid, signal.SIGINT)
            assert fitting.stdout.readline() == "stopped\n"
            # The script still runs, as a notebook would.
            wait_until(lambda: not any(map(is_alive, children)))
            assert fitting.communicate() == ("", "")
        finally:
            if fitting.poll() is None:
                fitting.kill()
    assert len(children) >= 2
    assert hosts == {"127.0.0.1"}


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
