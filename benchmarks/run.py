"""Time our training step against its peer's, alternating in one process.

    python benchmarks/run.py [--size base --device cuda --precision bf16] [--record FILE]

Ours computes MLM and SBO. The peer, transformers.BertForMaskedLM, computes MLM alone. They share
the encoder's shape and starting weights, the masked batches, dropout, clipping and AdamW.
"""

import copy
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
import tyro
from transformers import BertForMaskedLM, BertTokenizer

import spanbert_lite as sl
from spanbert_lite.training.encoders import SIZES, bert_config
from spanbert_lite.training.hardware import provenance

VOCAB_SIZE = 30_522  # that of google/bert_uncased_L-2_H-128_A-2


@dataclass
class Settings:
    size: Literal["tiny", "base", "large"] = "tiny"
    batch_size: int = 32
    length: int = 128
    device: Literal["cpu", "cuda"] = "cpu"
    precision: Literal["fp32", "bf16"] = "fp32"
    rounds: int = 9
    """How often the two sides take turns."""
    steps: int = 3
    """Updates in one turn."""
    record: Path | None = None
    """Also write the result to this JSON file."""


def make_batches(settings: Settings) -> list[dict[str, torch.Tensor]]:
    """Full rows of random pieces. Speed does not depend on what they say, so nothing downloads."""
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces += [f"w{i}" for i in range(VOCAB_SIZE - len(pieces))]
    tokenizer = BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)})
    shape = (settings.steps, settings.batch_size, settings.length)
    ids = np.random.default_rng(0).integers(5, VOCAB_SIZE, shape)
    ids[..., 0], ids[..., -1] = tokenizer.cls_token_id, tokenizer.sep_token_id
    collator = sl.SpanMaskingCollator(tokenizer, seed=0)
    return [{k: v.to(settings.device) for k, v in collator(list(rows)).items()} for rows in ids]


def timer(model: Any, batches: list[dict[str, Any]], settings: Settings) -> Callable[[], float]:
    """A function that makes one update on each batch and returns tokens per second."""
    model.to(settings.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    tokens = sum(int(batch["attention_mask"].sum()) for batch in batches)

    def turn() -> float:
        started = time.perf_counter()
        for batch in batches:
            with torch.autocast(settings.device, torch.bfloat16, settings.precision == "bf16"):
                loss = model(**batch)["loss"]
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        if settings.device == "cuda":
            torch.cuda.synchronize()
        return tokens / (time.perf_counter() - started)

    return turn


def main(settings: Settings) -> None:
    torch.manual_seed(0)
    peer = BertForMaskedLM(bert_config(*SIZES[settings.size], VOCAB_SIZE))
    ours = sl.SpanBertForPreTraining(copy.deepcopy(peer))
    batches = make_batches(settings)
    mlm_only = [{k: b[k] for k in ("input_ids", "attention_mask", "labels")} for b in batches]
    turns = [timer(ours, batches, settings), timer(peer, mlm_only, settings)]
    speeds = [[turn() for turn in turns] for _ in range(1 + settings.rounds)][1:]  # one warm-up
    ratios = [our_speed / peer_speed for our_speed, peer_speed in speeds]
    result = {
        "format_version": 1,
        "command": " ".join(["python benchmarks/run.py", *sys.argv[1:]]).split(" --record")[0],
        "seed": 0,
        **provenance(settings.device),
        "our_tokens_per_second": round(statistics.median(pair[0] for pair in speeds)),
        "peer_tokens_per_second": round(statistics.median(pair[1] for pair in speeds)),
        "ratio": round(statistics.median(ratios), 2),
        "ratio_range": [round(min(ratios), 2), round(max(ratios), 2)],
    }
    text = json.dumps(result, indent=1)
    print(text)
    if settings.record:
        settings.record.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
