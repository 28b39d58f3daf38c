import threading

import torch

from genens.data.devices import in_threads


def test_results_come_in_order_though_the_first_part_ends_last():
    second_done = threading.Event()

    def work(part):
        if part == 0:
            assert second_done.wait(30)
        second_done.set()
        return 10 * part

    with in_threads(work, [0, 1, 2], 2) as results:
        assert list(results) == [0, 10, 20]


def test_torch_uses_one_core_in_each_thread_and_as_many_as_before_afterwards():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with in_threads(lambda _: torch.get_num_threads(), [0, 1], 2) as results:
            assert list(results) == [1, 1]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_one_thread_is_the_callers_and_does_only_the_parts_asked_for():
    done = []
    with in_threads(lambda part: done.append((part, threading.get_ident())), [0, 1], 1) as results:
        next(results)
    assert done == [(0, threading.get_ident())]
