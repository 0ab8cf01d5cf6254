"""The next sentence prediction (NSP) head (BERT, §3.1)."""

import torch
from torch import Tensor, nn


class NspHead(nn.Module):
    """Predicts from [CLS] whether segment B continues A (class 0), or is random (class 1)."""

    def __init__(self, hidden_size: int):
        super().__init__()
        self.pooler = nn.Linear(hidden_size, hidden_size)
        self.classifier = nn.Linear(hidden_size, 2)
        for layer in (self.pooler, self.classifier):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def forward(self, states: Tensor) -> Tensor:  # (B, T, H) -> (B, 2)
        return self.classifier(torch.tanh(self.pooler(states[:, 0])))
