"""Objects that stay on a Dask worker, on a cluster of one process on loopback."""

import operator
from contextlib import closing

import pytest

from genens import InputError
from genens.parallel import Residents, connect

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=1,
            processes=True,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        connect(cluster.scheduler_address) as client,
    ):
        yield client


def answer(residents, key):
    for _ in range(120):
        if answers := residents.answers():
            return answers[key]
    pytest.fail("The resident did not answer.")


def test_a_resident_keeps_its_state_and_gives_back_the_callers_own_function(client):
    def own():
        pass

    with closing(Residents(client, [own, 1])) as residents:
        assert residents.start("copy", list)
        assert answer(residents, "copy") is None
        residents.call("copy", list.append, 2)
        answer(residents, "copy")
        residents.call("copy", operator.getitem, slice(None))
        assert answer(residents, "copy") == [own, 1, 2]


def test_a_users_client_stays_open(client):
    with connect(client) as same:
        assert same is client
    assert client.status == "running"


@pytest.mark.parametrize("scheduler", [8786, " "])
def test_a_scheduler_that_is_no_address_is_refused(scheduler):
    with pytest.raises(InputError, match="must be a Dask address or client"), connect(scheduler):
        pass
