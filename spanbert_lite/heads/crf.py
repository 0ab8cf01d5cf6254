"""A linear-chain conditional random field (CRF) over the tags O (outside), B (begin), I (inside).

A path scores start[first tag] + emissions + transitions + end[last tag], and its probability is
exp(score) / Z. Only positions where `mask` is True are on the chain.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from spanbert_lite.heads.start_end import IMPOSSIBLE, SpanScores

O, B, I = 0, 1, 2  # noqa: E741


class Crf(nn.Module):
    """Any number of spans. A path may not start with I, nor go from O to I."""

    def __init__(self) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.zeros(3))
        self.transitions = nn.Parameter(torch.zeros(3, 3))  # [from, to]
        self.end = nn.Parameter(torch.zeros(3))

    def _constrained(self) -> tuple[Tensor, Tensor]:
        """(4, 3) moves, from O, B, I and the start; and (4,) ends, the last for an empty chain."""
        moves = torch.cat([self.transitions, self.start[None]]).float()
        forbidden = torch.zeros_like(moves, dtype=torch.bool)
        forbidden[[O, 3], I] = True
        return moves.masked_fill(forbidden, IMPOSSIBLE), pad(self.end.float(), (0, 1))

    def loss(self, emissions: Tensor, mask: Tensor, tags: Tensor) -> Tensor:
        """(B,): log Z - the score of `tags`. emissions is (B, T, 3); mask and tags are (B, T)."""
        moves, ends = self._constrained()
        emissions, rows = emissions.float(), torch.arange(len(tags), device=tags.device)
        alpha = _at_the_start(emissions)  # (B, 4): log Σ over paths so far that end in each tag
        gold, previous = emissions.new_zeros(len(tags)), torch.full_like(rows, 3)
        for t in range(emissions.shape[1]):
            on, tag = mask[:, t], tags[:, t].clamp(min=0)
            stepped = (alpha[:, :, None] + moves).logsumexp(1) + emissions[:, t]  # (B, 3)
            alpha = pad(stepped, (0, 1), value=IMPOSSIBLE).where(on[:, None], alpha)
            gold = gold + (moves[previous, tag] + emissions[rows, t, tag]).where(on, 0)
            previous = tag.where(on, previous)
        return (alpha + ends).logsumexp(1) - (gold + ends[previous])

    @torch.no_grad()
    def viterbi(self, emissions: Tensor, mask: Tensor) -> Tensor:
        """(B, T): the best path, with O off the chain."""
        moves, ends = self._constrained()
        best, pointers = _at_the_start(emissions.float()), []
        for t in range(emissions.shape[1]):
            stepped, came_from = (best[:, :, None] + moves).max(1)
            stepped = pad(stepped + emissions[:, t], (0, 1), value=IMPOSSIBLE)
            best = stepped.where(mask[:, t, None], best)
            pointers.append(pad(came_from, (0, 1)))
        tag, path = (best + ends).argmax(1), torch.zeros_like(mask, dtype=torch.long)
        for t in reversed(range(emissions.shape[1])):
            path[:, t] = tag.where(mask[:, t], O)
            tag = pointers[t].gather(1, tag[:, None])[:, 0].where(mask[:, t], tag)
        return path


def _at_the_start(emissions: Tensor) -> Tensor:
    return pad(emissions.new_zeros(len(emissions), 1), (3, 0), value=IMPOSSIBLE)


class OneAnswerCrf(Crf):
    """At most one span: the paths are O… B I… O… and all-O. `mask` must be one unbroken run.

    Each path is measured by its margin over all-O. A margin splits into a part that depends on
    the span's start and a part that depends on its end, so no loop over positions is needed.
    """

    def margins(self, emissions: Tensor, mask: Tensor) -> SpanScores:
        emissions, move = emissions.float(), self.transitions.float() - self.transitions[O, O]
        gain = emissions - emissions[..., O, None]  # (B, T, 3): each tag's emission over O's
        is_first = mask & ~pad(mask, (1, 0))[:, :-1]
        is_last = mask & ~pad(mask, (0, 1))[:, 1:]

        def closing(tag: int) -> Tensor:
            return torch.where(is_last, self.end[tag] - self.end[O], move[tag, O])

        opening = torch.where(is_first, self.start[B] - self.start[O], move[O, B]) + gain[..., B]
        inside = ((gain[..., I] + move[I, I]) * mask).cumsum(1)  # prefix sums of "one more I"
        start = opening + move[B, I] - move[I, I] - inside
        parts = (start, inside + closing(I), opening + closing(B))
        start, end, single = (part.masked_fill(~mask, IMPOSSIBLE) for part in parts)
        return SpanScores(start, end, single, null=emissions.new_zeros(len(mask)))

    @staticmethod
    def span_loss(scores: SpanScores, spans: Tensor) -> Tensor:
        """(B,): log Z - the gold margin. `spans` is (B, 2), with (0, 0) for no answer."""
        start, end, single, null = scores
        longer = start.logcumsumexp(1)[:, :-1] + end[:, 1:]  # all spans that end at e, from s < e
        log_z = torch.cat([null[:, None], single, longer], dim=1).logsumexp(1)
        s, e = spans[:, :1], spans[:, 1:]
        gold = torch.where(s == e, single.gather(1, s), start.gather(1, s) + end.gather(1, e))
        return log_z - gold.where(e > 0, 0)[:, 0]
