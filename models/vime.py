"""VIME (Yoon et al., 2020): an encoder learns to find and mend cells swapped in from other rows.

The paper trains the encoder first. Here its losses and the classifier's are trained together.

Use it as ``TorchAgent(VIME, unlabeled_loss=pretext, max_iter=500)``.
"""

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

N_HIDDEN, SWAPPED, N_COPIES = 128, 0.3, 3
# The weights of the reconstruction and of the consistency: the paper's alpha and beta.
# With an encoder that is not frozen, a beta near 1 can make the classifier constant.
RECONSTRUCTION, CONSISTENCY = 2.0, 0.02


class VIME(nn.Module):
    def __init__(self, n_features, n_outputs):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(n_features, N_HIDDEN), nn.ReLU())
        self.finder = nn.Linear(N_HIDDEN, n_features)
        self.mender = nn.Linear(N_HIDDEN, n_features)
        self.classifier = nn.Linear(N_HIDDEN, n_outputs)

    def forward(self, x):
        return self.classifier(self.encoder(x))


def corrupted(x):
    """Return copies of the rows, in which some cells are those of other rows."""
    shape = (N_COPIES, *x.shape)
    donors = x.expand(shape).gather(1, torch.randint(len(x), shape, device=x.device))
    return torch.where(torch.rand(shape, device=x.device) < SWAPPED, donors, x)


def pretext(module, x):
    copies = corrupted(x)
    codes = module.encoder(copies)
    finding = binary_cross_entropy_with_logits(module.finder(codes), (copies != x).float())
    mending = mse_loss(module.mender(codes), x.expand_as(copies))
    wavering = module.classifier(codes).var(0).mean()
    return finding + RECONSTRUCTION * mending + CONSISTENCY * wavering
