"""An encoder with its pre-training heads: MLM, and any of SBO, copy and NSP."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import PreTrainedModel

from spanbert_lite.heads.copy import CopyHead, copy_loss, copying_ends
from spanbert_lite.heads.nsp import NspHead
from spanbert_lite.heads.sampled_softmax import SampledLoss, VocabularySampler
from spanbert_lite.heads.sbo import SboHead
from spanbert_lite.heads.vocabulary_loss import plain_vocabulary_loss, vocabulary_loss
from spanbert_lite.masking.collator import IGNORE
from spanbert_lite.models.encoders import segment_inputs
from spanbert_lite.models.families import adopt_mlm_head
from spanbert_lite.pretraining import saving
from spanbert_lite.report import InputError


class SpanBertForPreTraining(PreTrainedModel):
    """Takes the batches of `SpanMaskingCollator`. Make one with `from_pretrained`.

    `forward` returns each term's summed loss (`mlm`, `sbo`, `copy`, `nsp`) for our loop, and
    their weighted mean as `loss` for `transformers.Trainer`.
    """

    base_model_prefix = "encoder"
    supports_gradient_checkpointing = True
    _supports_sdpa = True

    def __init__(
        self,
        stock: Any,
        sbo_weight: float = 1,
        nsp: bool = False,
        sbo_positions: int = 20,
        copy_weight: float = 0,
    ):
        """`stock` is a transformers masked language model. Every head counts as new."""
        super().__init__(stock.config)
        self.mlm, self.stock_keys = adopt_mlm_head(stock)
        self.encoder = stock.base_model
        if getattr(self.encoder, "pooler", None) is not None:
            self.encoder.pooler = None  # NSP has its own, and nothing else would train it
        H, (V, E) = stock.config.hidden_size, self.embeddings.shape
        self.sbo = SboHead(H, V, E, sbo_positions) if sbo_weight else None
        self.nsp = NspHead(H) if nsp else None
        self.copy = CopyHead(H) if copy_weight else None
        self.sbo_weight, self.copy_weight = sbo_weight, copy_weight
        self.fast = True  # False takes the plain path, which tests hold the fast one equal to
        self.vocabulary_sampler: VocabularySampler | None = None  # for a sampled softmax
        self.origin: str | None = None  # what it continues, and on what terms
        self.licence: str | None = None
        self.pooler_weights: dict[str, Tensor] = {}  # only passed on, for a later classifier
        self._untrained = {name: self._fingerprint(name) for name in self.heads}

    @property
    def embeddings(self) -> Tensor:
        """(V, E): one matrix embeds the input and scores the output of both MLM and SBO."""
        return self.encoder.get_input_embeddings().weight

    @property
    def heads(self) -> list[str]:
        return [name for name in ("mlm", "sbo", "copy", "nsp") if getattr(self, name) is not None]

    def states(
        self, input_ids: Tensor, attention_mask: Tensor | None, token_type_ids: Tensor | None = None
    ) -> Tensor:  # (B, T, H)
        segments = segment_inputs(self.encoder, token_type_ids)
        return self.encoder(input_ids, attention_mask=attention_mask, **segments)[0]

    def forward(
        self,
        input_ids: Tensor,  # (B, T)
        attention_mask: Tensor | None = None,  # (B, T)
        token_type_ids: Tensor | None = None,  # (B, T)
        labels: Tensor | None = None,  # (B, T)
        masked_positions: Tensor | None = None,  # (B, M)
        boundaries: Tensor | None = None,  # (B, M, 2)
        is_random_next: Tensor | None = None,  # (B,)
        mentions: Tensor | None = None,  # (B, N, 2)
        referents: Tensor | None = None,  # (B, N, 2, T)
    ) -> dict[str, Tensor]:
        if labels is None or masked_positions is None or boundaries is None:
            raise InputError(
                "This model needs a batch from SpanMaskingCollator. For hidden states, call "
                "model.encoder."
            )
        states = self.states(input_ids, attention_mask, token_type_ids)  # (B, T, H)

        def at(positions: Tensor) -> Tensor:  # (B, M) -> (B·M, H)
            index = positions.clamp(min=0)[..., None].expand(-1, -1, states.shape[-1])
            return states.gather(1, index).flatten(0, 1)

        targets = self.targets(labels, masked_positions, boundaries, is_random_next, mentions)
        sum_loss = self._vocabulary_loss(targets["mlm"])
        if self.fast:  # only masked positions meet the vocabulary
            y, mlm_targets = self.mlm(at(masked_positions)), targets["mlm"]
        else:  # all of them do, as in BertForMaskedLM
            y, mlm_targets = self.mlm(states.flatten(0, 1)), labels.flatten()
        sums = {"mlm": sum_loss(y, self.mlm.bias, mlm_targets)}
        if self.sbo is not None:
            left, right = boundaries.unbind(-1)  # s - 1 and e + 1, each (B, M)
            offset = (masked_positions - (left + 1)).flatten()  # i - s
            y = self.sbo(at(left), at(right), offset.where(targets["sbo"] != IGNORE, 0))
            sums["sbo"] = sum_loss(y, self.sbo.bias, targets["sbo"])
        if self.copy is not None:
            assert mentions is not None and referents is not None
            ends = mentions.flatten(1).clamp(min=0)  # (B, 2N)
            log_p = self.copy(states, ends, attention_mask)  # (B, 2N, T)
            losses = copy_loss(log_p, referents.flatten(1, 2)).flatten()
            sums["copy"] = losses.where(targets["copy"] != IGNORE, 0).sum()
        if self.nsp is not None:
            sums["nsp"] = cross_entropy(self.nsp(states).float(), targets["nsp"], reduction="sum")
        counts = {name: (target != IGNORE).sum() for name, target in targets.items()}
        return {"loss": self.combine(sums, counts), **sums}

    def _vocabulary_loss(self, masked_tokens: Tensor) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        """From a head's output, bias and targets to its summed loss. Validation is always exact."""
        if self.vocabulary_sampler and torch.is_grad_enabled():
            sample = self.vocabulary_sampler(masked_tokens.device)
            sparse = self.encoder.get_input_embeddings().sparse
            sampled_loss = SampledLoss(self.embeddings, sample, masked_tokens, sparse)
            return lambda y, bias, targets: sampled_loss(y, bias, kept=targets != IGNORE)
        exact_loss = vocabulary_loss if self.fast else plain_vocabulary_loss
        return lambda y, bias, targets: exact_loss(y, self.embeddings, bias, targets)

    def targets(
        self,
        labels: Tensor,
        masked_positions: Tensor,
        boundaries: Tensor,
        is_random_next: Tensor | None = None,
        mentions: Tensor | None = None,
        **_: Tensor,
    ) -> dict[str, Tensor]:
        """What each head must predict: (B·M,) piece ids or IGNORE, and (B,) classes for NSP.

        For copying it is (B·N·2,): each position that copies, or IGNORE.
        """
        pieces = labels.gather(1, masked_positions.clamp(min=0))  # (B, M)
        targets = {"mlm": pieces.where(masked_positions >= 0, IGNORE).flatten()}
        if self.sbo is not None:
            left = boundaries[..., 0]
            has_position = masked_positions - (left + 1) < len(self.sbo.position_embeddings.weight)
            targets["sbo"] = pieces.where((left >= 0) & has_position, IGNORE).flatten()
        if self.copy is not None:
            if mentions is None:
                raise InputError("A model with a copy head needs a collator with a mention_share.")
            targets["copy"] = mentions.where(copying_ends(mentions), IGNORE).flatten()
        if self.nsp is not None:
            if is_random_next is None:
                raise InputError("A model with an NSP head needs is_random_next in its batch.")
            targets["nsp"] = is_random_next
        return targets

    def combine(self, sums: Mapping[str, Tensor], counts: Mapping[str, Any]) -> Tensor:
        """L = ΣCE_MLM / N_masked + w · ΣCE_SBO / (N_SBO + 1), plus the copy and NSP means."""
        loss = sums["mlm"] / (counts["mlm"] + (counts["mlm"] == 0))
        if self.sbo is not None:
            loss = loss + self.sbo_weight * sums["sbo"] / (counts["sbo"] + 1)
        if self.copy is not None:
            loss = loss + self.copy_weight * sums["copy"] / (counts["copy"] + (counts["copy"] == 0))
        if self.nsp is not None:
            loss = loss + sums["nsp"] / counts["nsp"]
        return loss

    @property
    def new_heads(self) -> list[str]:
        """Heads that still have their random weights. They are never saved as if trained."""
        return [
            name
            for name in self.heads
            if name in self._untrained
            and torch.equal(self._untrained[name], self._fingerprint(name))
        ]

    def mark_trained(self, heads: Sequence[str]) -> None:
        self._untrained = {name: f for name, f in self._untrained.items() if name not in heads}

    def _fingerprint(self, head: str) -> Tensor:
        weights = sorted(getattr(self, head).state_dict().items())
        rows = [w[0] for _, w in weights if w.ndim > 1] or [w for _, w in weights]
        return torch.cat(rows).to("cpu", torch.float32)

    @classmethod
    def from_pretrained(
        cls, model: str | Path, *, sbo_weight: float = 1, nsp: bool = False, copy_weight: float = 0
    ) -> "SpanBertForPreTraining":
        """Load a hub model, a folder, one of our runs, or the authors' model.pt."""
        return saving.load_model(
            cls, model, sbo_weight, nsp, announce=True, copy_weight=copy_weight
        )

    def save_pretrained(self, folder: str | Path, **trainer_arguments: Any) -> None:
        """Write a folder that `from_pretrained` and `AutoModelForMaskedLM` both load."""
        if trainer_arguments.get("is_main_process", True):
            # Trainer resumes from model.safetensors alone, so for it that file gets every head.
            saving.save_model(self, Path(folder), all_in_one=bool(trainer_arguments))

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        """Takes our own keys, or the family's keys that `save_pretrained` writes."""
        ours = {theirs: key for key, theirs in saving.stock_keys(self).items()}
        renamed = {ours.get(key, key): tensor for key, tensor in state_dict.items()}
        return super().load_state_dict(renamed, *args, **kwargs)
