"""The kernel graph attention network (KGAT; Liu et al., 2020), as CorefBERT uses it for FEVER.

Each of N nodes is the claim with one evidence sentence. Kernels count how closely tokens match.
Those counts decide what each node reads from the others, and how much its verdict weighs.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from spanbert_lite.heads.start_end import IMPOSSIBLE

# One narrow kernel counts exact matches. Twenty more cover the cosines from 1 to -1.
MU = torch.tensor([1.0, *(0.95 - 0.1 * k for k in range(20))])
SIGMA = torch.tensor([0.001] + [0.1] * 20)


def kernel_features(cosines: Tensor, mask: Tensor) -> Tensor:
    """(…, U) -> (…, 21): the log of a soft count, near each μ, of the cosines where `mask` is 1."""
    z = (cosines[..., None] - MU.to(cosines.device)) / SIGMA.to(cosines.device)  # (…, U, 21)
    closeness = (-0.5 * z.square()).clamp(min=-50).exp()  # far smaller numbers are slow on a CPU
    return (closeness * mask[..., None]).sum(-2).clamp(min=1e-10).log()


class Graph(NamedTuple):
    log_p: Tensor  # (labels,): the verdict
    pi: Tensor  # (N,): each node's weight in it
    beta: Tensor  # (N, N): how much node p, the row, reads from node q
    node_p: Tensor  # (N, labels): each node's own verdict


class Kgat(nn.Module):
    def __init__(self, hidden_size: int, labels: int):
        super().__init__()
        H = hidden_size
        self.pooler, self.dropout = nn.Linear(H, H), nn.Dropout(0.1)
        self.select, self.attend = nn.Linear(len(MU), 1), nn.Linear(len(MU), 1)
        self.gate = nn.Sequential(nn.Linear(2 * H, 128), nn.ReLU(), nn.Linear(128, 1))
        self.classify = nn.Linear(2 * H, labels)
        for layer in (self.pooler, self.select, self.attend, self.classify):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def forward(
        self,
        states: Tensor,  # (N, T, H): the nodes of one claim
        is_claim: Tensor,  # (N, T) of bool, like `is_evidence`. [CLS] and padding are neither
        is_evidence: Tensor,
    ) -> Graph:
        h, z = self.dropout(states), self.dropout(self.pooler(states[:, 0]).tanh())  # z is (N, H)
        is_token, unit = is_claim | is_evidence, normalize(h, dim=-1)
        cosines = torch.einsum("qth,puh->pqtu", unit, unit)  # (N, N, T, T)

        # π: how well does a node's evidence match the claim?
        own = cosines.diagonal(dim1=0, dim2=1).permute(2, 0, 1)  # (N, T, T)
        phi = kernel_features(own, is_evidence[:, None]) * is_claim[..., None]  # (N, T, 21)
        log_pi = self.select(phi.sum(1) / is_claim.sum(1, keepdim=True))[:, 0].log_softmax(0)

        # α: which tokens of node q match node p? c_qp is their summary.
        scores = self.attend(kernel_features(cosines, is_token[:, None, None]))[..., 0]  # (N, N, T)
        alpha = scores.masked_fill(~is_token, IMPOSSIBLE).softmax(-1)
        c = torch.einsum("pqt,qth->pqh", alpha, h)  # (N, N, H)

        # β: how much does p read from each q? Then each node gives its own verdict.
        beta = self.gate(torch.cat([z[:, None].expand_as(c), c], dim=-1))[..., 0].softmax(1)
        read = torch.einsum("pq,pqh->ph", beta, c)  # (N, H)
        log_node_p = self.classify(torch.cat([z, read], dim=1)).log_softmax(1)  # (N, labels)
        log_p = (log_pi[:, None] + log_node_p).logsumexp(0)  # P(y) = Σ_p π_p · P_p(y)
        return Graph(log_p, log_pi.exp(), beta, log_node_p.exp())
