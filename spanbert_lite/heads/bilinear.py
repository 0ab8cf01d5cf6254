"""Relations between a document's entities (CorefBERT, §4.3): a bilinear score for each pair."""

import torch
from torch import Tensor, nn

ENTITY_SIZE, DISTANCE_SIZE = 128, 20


def distance_bucket(offset: Tensor) -> Tensor:
    """A bucket from -9 to 9: the sign, times 1 for 1 token, 2 for 2-3, 3 for 4-7, and so on."""
    edges = 2 ** torch.arange(9, device=offset.device)
    return offset.sign() * (offset.abs()[..., None] >= edges).sum(-1)


def entity_states(states: Tensor, mentions: Tensor, entities: int) -> Tensor:
    """(T, H) -> (entities, H). Average the tokens of each mention, and then the mentions.

    `mentions` is (M, 3): each one's entity, and its inclusive (s, e).
    """
    entity, s, e = mentions[:, :, None].unbind(1)  # each (M, 1)
    t = torch.arange(len(states), device=states.device)
    of_tokens = ((t >= s) & (t <= e)) / (e - s + 1)  # (M, T)
    owns = (entity == torch.arange(entities, device=states.device)).T.float()  # (entities, M)
    weights = (owns / owns.sum(1, keepdim=True).clamp(min=1)) @ of_tokens  # (entities, T)
    return weights.to(states.dtype) @ states


class BilinearHead(nn.Module):
    """logit_r(h, t) = [h; d(b)] · W_r · [t; d(-b)] + bias_r, where b buckets their distance."""

    def __init__(self, hidden_size: int, classes: int):
        super().__init__()
        size = ENTITY_SIZE + DISTANCE_SIZE
        self.project = nn.Linear(hidden_size, ENTITY_SIZE)
        self.distance = nn.Embedding(20, DISTANCE_SIZE, padding_idx=10)  # b = 0 stays at zero
        self.bilinear = nn.Bilinear(size, size, classes)
        # Nearly every relation is absent from nearly every pair. A low bias saves many updates.
        nn.init.normal_(self.bilinear.weight, std=0.002)
        nn.init.constant_(self.bilinear.bias, -5.0)

    def forward(
        self,
        entities: Tensor,  # (N, H)
        first: Tensor,  # (N,): the position of each one's first mention
        pairs: Tensor,  # (P, 2): head and tail
    ) -> Tensor:  # (P, classes)
        x, (h, t), W = self.project(entities), pairs.unbind(1), self.bilinear.weight
        b = distance_bucket(first[h] - first[t])
        # nn.Bilinear multiplies W by every pair. Once for each entity and bucket is enough.
        by_entity = torch.einsum("ni,rij->nrj", x, W[:, :ENTITY_SIZE])
        by_bucket = torch.einsum("ni,rij->nrj", self.distance.weight, W[:, ENTITY_SIZE:])
        left = by_entity.index_select(0, h) + by_bucket.index_select(0, 10 + b)  # (P, classes, 148)
        right = torch.cat([x.index_select(0, t), self.distance(10 - b)], dim=1)  # (P, 148)
        return (left @ right[..., None])[..., 0].float() + self.bilinear.bias
