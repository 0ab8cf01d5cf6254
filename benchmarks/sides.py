"""The training steps that benchmarks/run.py times: ours, and two peers."""

import re
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from transformers import BertForMaskedLM, BertTokenizer, DataCollatorForLanguageModeling

import spanbert_lite as sl
from spanbert_lite.models.encoders import SIZES, bert_config
from spanbert_lite.training.estimate import training_flops
from spanbert_lite.training.kernels import compile_layers, speed_up

V = 30_522  # the vocabulary of google/bert_uncased_L-2_H-128_A-2
SIDES = ("ours", "peer", "peer_masked_only")


@dataclass(frozen=True)
class Case:
    size: str
    batch_size: int
    length: int
    steps: int  # updates in one turn
    device: str = "cpu"
    precision: str = "fp32"
    compile: bool = False
    tuned_malloc: bool = False

    def flops_per_token(self, side: str) -> float:
        scored = {"ours": 0.3, "peer": 1, "peer_masked_only": 0.15}[side]
        return training_flops(*SIZES[self.size], self.length, V, scored)


class MaskedOnly(BertForMaskedLM):
    """The peer, with only its masked positions sent to the vocabulary."""

    def forward(self, input_ids: Any, attention_mask: Any, labels: Any) -> dict[str, Any]:
        masked = (labels != -100).nonzero(as_tuple=True)  # first, so that a GPU has least to finish
        states = self.bert(input_ids, attention_mask=attention_mask)[0]
        return {"loss": cross_entropy(self.cls(states[masked]), labels[masked])}


def tokenizer_and_rows(batch_size: int, length: int) -> tuple[Any, list[dict[str, list[int]]]]:
    """Full rows of random tokens. Speed does not depend on what they say, so nothing downloads."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens += [f"w{i}" if i % 10 else f"##w{i}" for i in range(V - len(tokens))]
    tokenizer = BertTokenizer(vocab={token: i for i, token in enumerate(tokens)})
    ids = np.random.default_rng(0).integers(5, V, (batch_size, length))
    ids[:, 0], ids[:, -1] = tokenizer.cls_token_id, tokenizer.sep_token_id
    special = [1, *[0] * (length - 2), 1]  # the peer's collator is faster when it is given this
    return tokenizer, [{"input_ids": row, "special_tokens_mask": special} for row in ids.tolist()]


def collator_of(side: str, tokenizer: Any) -> Any:
    if side == "ours":
        return sl.SpanMaskingCollator(tokenizer, unigram_counts=np.ones(V))
    return DataCollatorForLanguageModeling(tokenizer)


def model_of(side: str, case: Case) -> Any:
    torch.manual_seed(0)
    kind = MaskedOnly if side == "peer_masked_only" else BertForMaskedLM
    model = kind(bert_config(*SIZES[case.size], V))
    if side == "ours":
        model = sl.SpanBertForPreTraining(model)
        speed_up(model)
        if case.compile:
            compile_layers(model.encoder)
    elif case.compile:
        model.compile()  # all of it, heads and loss too
    return model.to(case.device).train()


def memory(device: str, peak: bool) -> float:
    """Bytes in use, or the most so far. NaN on a CPU outside Linux."""
    if device == "cuda":
        return torch.cuda.max_memory_allocated() if peak else torch.cuda.memory_allocated()
    if not (status := Path("/proc/self/status")).exists():
        return float("nan")
    found = re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status.read_text("ascii"))
    return 1024 * int(found[1])


def serve(side: str, case: Case, pipe: Connection) -> None:
    """Take a turn whenever asked, and answer with tokens a second and bytes above the weights."""
    tokenizer, rows = tokenizer_and_rows(case.batch_size, case.length)
    model, collator = model_of(side, case), collator_of(side, tokenizer)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    weights = memory(case.device, peak=False)
    while pipe.recv():
        started = time.perf_counter()
        for _ in range(case.steps):
            batch = dict(collator(rows))
            if case.device == "cuda":
                batch = {k: t.pin_memory().cuda(non_blocking=True) for k, t in batch.items()}
            with torch.autocast(case.device, torch.bfloat16, case.precision == "bf16"):
                loss = model(**batch)["loss"]
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        if case.device == "cuda":
            torch.cuda.synchronize()
        speed = case.steps * case.batch_size * case.length / (time.perf_counter() - started)
        pipe.send((speed, memory(case.device, peak=True) - weights))
