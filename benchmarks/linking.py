"""Does CorefBERT's pre-training teach a model to link mentions? On an invented language.

    python benchmarks/linking.py FILE [SEED …]

Each row pre-trains the same small BERT from random weights, on the same documents, with the
package's collator and heads. It is then fine-tuned to name the place in a last sentence
`PERSON from .`, which only an earlier mention of that person gives away. The test questions have
other names than the training questions. A guess among a question's three places scores 33%.

The task's head reads the hidden state of the name, or of `from`. The design was chosen with the
seed 100, which the recorded run does not use.
"""

import copy
import sys
from typing import Any

import numpy as np
import torch
from common import record
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import get_linear_schedule_with_warmup

import spanbert_lite as sl
from spanbert_lite.studies import linking_language as language
from spanbert_lite.studies.comparison import interval
from spanbert_lite.studies.shortcut import new_model
from spanbert_lite.text.tags import BEGIN

ROWS = {  # the share of the masks that goes to repeated nouns, and the weight of copying
    "mlm": (0.0, 0.0),
    "mentions": (0.7, 0.0),
    "plus-copy": (0.7, 1.0),
}
STEPS, BATCH_SIZE, LEARNING_RATE, MASK_RATE = 3000, 32, 3e-3, 0.2
TASK_QUESTIONS, TASK_STEPS, TEST_QUESTIONS = 1000, 150, 1000
FROM_THE_END = {"at_name": 4, "at_from": 3}  # in `… PERSON from . [SEP]`
TOKENIZER = language.linking_tokenizer()


def pretrained(row: str, seed: int) -> nn.Module:
    mention_share, copy_weight = ROWS[row]
    torch.manual_seed(seed)
    hf_model, rng = new_model(len(TOKENIZER)), np.random.default_rng(seed)
    model = sl.SpanBertForPreTraining(hf_model, sbo_weight=0, copy_weight=copy_weight)
    collator = sl.SpanMaskingCollator(
        TOKENIZER, masking="piece", mask_rate=MASK_RATE, mention_share=mention_share, per_piece=True
    )

    def example() -> dict[str, Any]:
        words = ["[CLS]", *language.document(rng), "[SEP]"]
        nouns = [BEGIN if word in language.NOUNS else 0 for word in words]
        return {"input_ids": TOKENIZER.convert_tokens_to_ids(words), "nouns": nouns}

    groups = [
        {"params": weights, "lr": LEARNING_RATE * (3 if name == "copy.v" else 1)}
        for name, weights in model.named_parameters()
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, STEPS // 16, STEPS)
    for _ in range(STEPS):
        model(**collator([example() for _ in range(BATCH_SIZE)]))["loss"].backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return model.encoder


def questions(names: list[str], count: int, seed: int) -> tuple[Tensor, Tensor]:
    rng = np.random.default_rng([seed, 1])
    texts, places = zip(*(language.question(names, rng) for _ in range(count)), strict=True)
    ids = TOKENIZER(list(map(" ".join, texts)), padding=True, return_tensors="pt")["input_ids"]
    return ids, torch.tensor([language.PLACES.index(place) for place in places])


def task_accuracy(start: Any, from_the_end: int, seed: int) -> float:
    """The embeddings are frozen, so the test names are not left behind by the training names."""
    torch.manual_seed(seed)
    encoder, head = copy.deepcopy(start), nn.Linear(start.config.hidden_size, len(language.PLACES))
    layers = {"params": encoder.encoder.parameters(), "lr": 1e-3}
    optimizer = torch.optim.AdamW([layers, {"params": head.parameters(), "lr": 1e-2}], fused=True)

    def logits(ids: Tensor) -> Tensor:
        states = encoder(ids, attention_mask=ids > 0)[0]  # (B, T, H)
        return head(states[torch.arange(len(ids)), (ids > 0).sum(1) - from_the_end])

    ids, places = questions(language.TRAINING_NAMES, TASK_QUESTIONS, seed)
    for _ in range(TASK_STEPS):
        chosen = torch.randint(len(ids), (BATCH_SIZE,))
        cross_entropy(logits(ids[chosen]), places[chosen]).backward()
        optimizer.step()
        optimizer.zero_grad()
    ids, places = questions(language.TEST_NAMES, TEST_QUESTIONS, seed + 1000)
    with torch.no_grad():
        return 100 * (logits(ids).argmax(1) == places).float().mean().item()


def main(file: str, *given: str) -> None:
    seeds = list(map(int, given)) or [1, 2, 3, 4]
    runs: dict[str, list[dict[str, float]]] = {row: [] for row in ROWS}
    for seed in seeds:
        for row, own in runs.items():
            encoder = pretrained(row, seed)
            own.append({name: task_accuracy(encoder, k, seed) for name, k in FROM_THE_END.items()})
            print(seed, row, own[-1], flush=True)

    def lead(row: str, other: str, name: str) -> dict[str, Any]:
        return interval([a[name] - b[name] for a, b in zip(runs[row], runs[other], strict=True)])

    pairs = [("mentions", "mlm"), ("plus-copy", "mentions"), ("plus-copy", "mlm")]
    leads = {f"{a} minus {b}": {name: lead(a, b, name) for name in FROM_THE_END} for a, b in pairs}
    record(file, "linking.py FILE", {"seeds": seeds, "runs": runs, "leads": leads})


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
