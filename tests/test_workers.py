import operator
import os

import pytest

from genens.parallel import start_workers


def test_one_job_runs_in_this_process():
    with start_workers(lambda value, part: (value + part, os.getpid()), {"a": 1}, 1, None) as here:
        assert here.submit("a", 2).result() == (3, os.getpid())
        assert (here.capacity(), here.crashes) == (1, ())


def test_each_part_gets_the_shared_value_that_it_names_and_errors_come_back():
    with start_workers(operator.truediv, {"six": 6, "ten": 10}, 2, None) as workers:
        parts = [("six", 2), ("ten", 2), ("six", 3)]
        assert [workers.submit(*part).result() for part in parts] == [3, 5, 2]
        with pytest.raises(ZeroDivisionError):
            workers.submit("ten", 0).result()
