"""Mean Teacher (Tarvainen and Valpola, 2017): under noise, a network agrees with its own average.

Use it as ``TorchAgent(MeanTeacher, unlabeled_loss=consistency, max_iter=500)``.
"""

from copy import deepcopy

import torch
from torch import nn

N_HIDDEN, NOISE = 128, 0.5
# The loss rises to its WEIGHT over RAMP steps, since an untrained teacher has nothing to teach.
WEIGHT, RAMP, DECAY = 10.0, 200, 0.95


class MeanTeacher(nn.Module):
    def __init__(self, n_features, n_outputs):
        super().__init__()
        self.student = nn.Sequential(
            nn.Linear(n_features, N_HIDDEN), nn.ReLU(), nn.Linear(N_HIDDEN, n_outputs)
        )
        self.teacher = deepcopy(self.student).requires_grad_(False)
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        return self.student(noisy(x) if self.training else x)


def noisy(x):
    return x + NOISE * torch.randn_like(x)


def consistency(module, x):
    with torch.no_grad():
        module.steps += 1
        pairs = zip(module.teacher.parameters(), module.student.parameters(), strict=True)
        for averaged, own in pairs:
            averaged.lerp_(own, 1 - DECAY)
        target = module.teacher(x).softmax(1)
    ramp = torch.exp(-5 * (1 - module.steps / RAMP).clamp_min(0) ** 2)
    return WEIGHT * ramp * (module(x).softmax(1) - target).square().sum(1).mean()
