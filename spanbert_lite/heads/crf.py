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
    """Any number of spans. An I may follow only a B or an I of its own type.

    There are K tags: O, then a B and an I for each type. With one type, K is 3.
    """

    def __init__(self, types: int = 1):
        super().__init__()
        K = 1 + 2 * types
        self.start = nn.Parameter(torch.zeros(K))
        self.transitions = nn.Parameter(torch.zeros(K, K))  # [from, to]
        self.end = nn.Parameter(torch.zeros(K))

    def _constrained(self) -> tuple[Tensor, Tensor]:
        """Transition scores (K + 1, K) and end scores (K + 1,). The extra tag K is the start."""
        moves = torch.cat([self.transitions, self.start[None]]).float()
        tags = torch.arange(len(moves), device=moves.device)
        source, target = tags[:, None], tags[:-1]
        # The I tags are 2, 4, …. Each may follow only itself, or the B that is numbered before it.
        forbidden = (target > 0) & (target % 2 == 0) & (source != target) & (source != target - 1)
        return moves.masked_fill(forbidden, IMPOSSIBLE), pad(self.end.float(), (0, 1))

    def loss(self, emissions: Tensor, mask: Tensor, tags: Tensor) -> Tensor:
        """(B,): log Z minus the score of `tags`. emissions is (B, T, K); the rest are (B, T)."""
        moves, ends = self._constrained()
        emissions, rows = emissions.float(), torch.arange(len(tags), device=tags.device)
        alpha = _at_the_start(emissions)  # (B, K + 1): log Σ of paths so far, by their last tag
        gold, previous = emissions.new_zeros(len(tags)), torch.full_like(rows, len(self.start))
        shift = moves.detach().amax(0)  # (K,)
        weights = (moves - shift).exp()  # (K + 1, K), each at most 1
        for t in range(emissions.shape[1]):  # the forward algorithm
            on, tag = mask[:, t], tags[:, t].clamp(min=0)
            stepped = _log_product(alpha, weights, shift) + emissions[:, t]  # (B, K)
            alpha = pad(stepped, (0, 1), value=IMPOSSIBLE).where(on[:, None], alpha)
            gold = gold + (moves[previous, tag] + emissions[rows, t, tag]).where(on, 0)
            previous = tag.where(on, previous)
        return (alpha + ends).logsumexp(1) - (gold + ends[previous])

    @torch.no_grad()
    def viterbi(self, emissions: Tensor, mask: Tensor) -> Tensor:
        """(B, T): the tags of the best path. Positions outside `mask` get O."""
        moves, ends = self._constrained()
        best, earlier = _at_the_start(emissions.float()), []  # (B, K + 1): by the last tag
        for t in range(emissions.shape[1]):
            earlier.append(best)
            stepped = (best[:, :, None] + moves).amax(1) + emissions[:, t]  # (B, K)
            best = pad(stepped, (0, 1), value=IMPOSSIBLE).where(mask[:, t, None], best)
        tag, path = (best + ends).argmax(1), torch.zeros_like(mask, dtype=torch.long)
        into = pad(moves, (0, 1)).T  # [to, from]
        for t in reversed(range(emissions.shape[1])):
            path[:, t] = tag.where(mask[:, t], O)
            tag = (earlier[t] + into[tag]).argmax(1).where(mask[:, t], tag)
        return path


def _log_product(alpha: Tensor, weights: Tensor, shift: Tensor) -> Tensor:
    """(alpha[:, :, None] + moves).logsumexp(1), as a matrix product, which saves memory."""
    top = alpha.detach().amax(1, keepdim=True)  # (B, 1)
    with torch.autocast(alpha.device.type, enabled=False):
        total = (alpha - top).exp() @ weights  # (B, K)
    is_possible = total > 1e-30
    return torch.where(is_possible, total.clamp(min=1e-30).log() + top + shift, IMPOSSIBLE)


def _at_the_start(emissions: Tensor) -> Tensor:
    return pad(emissions.new_zeros(len(emissions), 1), (emissions.shape[2], 0), value=IMPOSSIBLE)


class OneAnswerCrf(Crf):
    """At most one span: the paths are O… B I… O… and all-O. `mask` must be one unbroken run.

    Each path is measured by its margin over all-O. A margin splits into a part that depends on
    the span's start and a part that depends on its end, so no loop over positions is needed.
    """

    def __init__(self) -> None:
        super().__init__(types=1)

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
        """(B,): log Z minus the gold margin. `spans` is (B, 2), with (0, 0) for no answer."""
        start, end, single, null = scores
        longer = start.logcumsumexp(1)[:, :-1] + end[:, 1:]  # all spans that end at e, from s < e
        log_z = torch.cat([null[:, None], single, longer], dim=1).logsumexp(1)
        s, e = spans[:, :1], spans[:, 1:]
        gold = torch.where(s == e, single.gather(1, s), start.gather(1, s) + end.gather(1, e))
        return log_z - gold.where(e > 0, 0)[:, 0]
