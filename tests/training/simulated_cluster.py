"""Residents in this process, on a clock of their own, so that an asynchronous fit repeats."""

from contextlib import nullcontext

from genens.parallel import Lost
from genens.training import asynchronous


class SimulatedResidents:
    """A move of agent ``name`` takes ``costs[name]``, or 1. ``losses`` lists (time, name)."""

    def __init__(self, plan, costs, losses):
        self.plan, self.costs, self.losses = plan, costs, sorted(losses)
        self.now, self.residents, self.coming = 0, {}, {}

    def start(self, key, make, *arguments):
        self.residents[key] = make(self.plan, *arguments)
        self.coming[key] = (self.now, None)
        return True

    def call(self, key, method, *arguments):
        assert key not in self.coming
        (agent,) = self.residents[key].agents
        before = agent.n_moves
        answer = method(self.residents[key], *arguments)
        self.coming[key] = (
            self.now + (agent.n_moves - before) * self.costs.get(key.name, 1),
            answer,
        )

    def answers(self):
        assert self.coming, "Every agent rests, so the fit would never end."
        soonest = min(time for time, _ in self.coming.values())
        if self.losses and self.losses[0][0] < soonest:
            self.now, name = self.losses.pop(0)
            (key,) = (key for key in self.residents if key.name == name)
            self.end(key)
            return {key: Lost}
        self.now = soonest
        due = [key for key, (time, _) in self.coming.items() if time == soonest]
        return {key: self.coming.pop(key)[1] for key in due}

    def end(self, key):
        del self.residents[key]
        self.coming.pop(key, None)

    def close(self):
        pass


def simulate(monkeypatch, costs=None, losses=()):
    monkeypatch.setattr(asynchronous, "_TURN_SECONDS", 1e9)
    monkeypatch.setattr(asynchronous, "local_cluster", nullcontext)
    monkeypatch.setattr(asynchronous, "connect", lambda *_: nullcontext())
    monkeypatch.setattr(
        asynchronous, "Residents", lambda _, plan: SimulatedResidents(plan, costs or {}, losses)
    )
