"""The settings of `spanbert-lite pretrain` and `sl.pretrain`."""

from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Literal

from spanbert_lite.pmr.settings import DEFAULT_EXAMPLES, AnchorSettings
from spanbert_lite.report import InputError
from spanbert_lite.training.settings import BUDGETS, MatrixLoss, TrainingSettings, flag

TINY_MODEL = "google/bert_uncased_L-2_H-128_A-2"
BASE_MODEL = "google-bert/bert-base-cased"
LARGE_MODEL = "google-bert/bert-large-cased"
_FILES = ("corpus", "dev_corpus", "definitions")
_RATES = ("learning_rate", "head_learning_rate")
_COREFBERT = {
    "objective": "corefbert",
    "max_seq_length": 512,
    "batch_size": 256,
    "micro_batch_size": 8,
    "max_steps": 33_000,
    "warmup": 0.2,
    "evaluations": 33,
}
_PMR = {
    "objective": "pmr",
    "matrix_loss": "bce",
    "max_seq_length": 512,
    "epochs": 3,
    "micro_batch_size": 8,
    "weight_decay": 0,
    "min_anchors": 10,
    "min_page_length": 500,
    **dict.fromkeys(_RATES, 1e-5),
}
_ONLY_FOR_PMR = {*(f.name for f in fields(AnchorSettings)), "matrix_loss", "max_query_length"}
_NOT_FOR_PMR = {"dev_corpus", "text_field", "from_scratch", "masking", "mask_rate"}
_NOT_FOR_PMR |= {"sbo_weight", "copy_weight", "mention_share"}
_NOT_FOR_PMR |= {"softmax_samples", "embedding_learning_rate", "new_words"}
# For continuing a trained model on a small budget. docs/pretraining.md has the reasons.
_ADAPT = {
    "masking": "mixed",
    "mask_rate": 0.3,
    "sbo_weight": 0.1,
    "softmax_samples": 1500,
    "new_words": None,
    "batch_size": 16,
    "dropout": "never",
    "dev_blocks": 128,
    "evaluations": 5,
    "keep": "average",
}
_READ = DEFAULT_EXAMPLES | {"batch_size": 16, "dropout": "never", "evaluations": 5, "keep": "best"}
_PAPER = {
    "tokenizer": BASE_MODEL,
    "max_seq_length": 512,
    "batch_size": 256,
    "micro_batch_size": 8,  # the paper's 4,096 tokens on each GPU
    "max_steps": 2_400_000,
    "warmup": 10_000 / 2_400_000,  # a share, so that it suits a shorter budget too
    "learning_rate": 1e-4,
    "evaluations": 240,
}


@dataclass(kw_only=True)
class PretrainSettings(AnchorSettings, TrainingSettings):
    """Pre-train an encoder on your own text, as SpanBERT, CorefBERT, PMR or BERT."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "spanbert-base": {"from_scratch": "base", **_PAPER},
        "spanbert-large": {"from_scratch": "large", **_PAPER},
        "corefbert-base": {"model": BASE_MODEL, **_COREFBERT, **dict.fromkeys(_RATES, 5e-5)},
        "corefbert-large": {"model": LARGE_MODEL, **_COREFBERT, **dict.fromkeys(_RATES, 1e-5)},
        "pmr-base": {"model": "FacebookAI/roberta-base", "batch_size": 160, **_PMR},
        "pmr-large": {"model": "FacebookAI/roberta-large", "batch_size": 96, **_PMR},
        "continue": {
            "model": BASE_MODEL,
            "max_seq_length": 512,
            "batch_size": 128,
            "micro_batch_size": 8,
            "learning_rate": 5e-5,
            "head_warmup": 0.05,
        },
    }

    preset: (
        Literal[
            "adapt",
            "paper",
            "spanbert-base",
            "spanbert-large",
            "corefbert-base",
            "corefbert-large",
            "pmr-base",
            "pmr-large",
            "continue",
        ]
        | None
    ) = None
    """Sets the defaults. Those shown are for continuing SpanBERT; the docs have the others."""
    corpus: list[Path]
    """Files or folders of text, WikiExtractor output, JSONL or wiki dumps; gzip or bzip2 too."""
    dev_corpus: list[Path] = field(default_factory=list)
    """Text to measure on. Without it, about 5 percent of the corpus is held out by document."""
    text_field: str = "text"
    """The field of a JSONL record that holds its text."""
    model: str | None = None
    """A hub name or folder to continue from. None is google/bert_uncased_L-2_H-128_A-2."""
    from_scratch: Literal["tiny", "base", "large"] | None = None
    """Start a new BERT of this size instead."""
    tokenizer: str | None = None
    """A hub name, folder or vocab.txt. None is the model's own, or from scratch a new one."""
    vocab_size: int | None = None
    """The most pieces in a newly trained vocabulary. None is 8,000 for tiny, otherwise 28,996."""
    objective: Literal["spanbert", "bert", "corefbert", "pmr"] = "spanbert"
    """To MLM, spanbert adds SBO, corefbert copying, and bert NSP. pmr reads links instead."""
    masking: (
        Literal["span", "span-whole-words", "mixed", "word", "piece", "entity", "noun-phrase"]
        | None
    ) = None
    """What to mask. The paper has span; the objective bert has piece, and corefbert has word."""
    mask_rate: float = 0.15
    """The share of tokens to mask. The paper masks 0.15."""
    sbo_weight: float | None = None
    """The weight of SBO; 0 turns it off. The paper has 1, and the other objectives have 0."""
    copy_weight: float | None = None
    """The weight of the copy objective. None is 1 for corefbert with mentions, otherwise 0."""
    mention_share: float | None = None
    """Of hidden pieces, the most that are repeated nouns. None is 0.2 for corefbert or copying."""
    max_seq_length: int = 128
    """Tokens in a block, special tokens included. The paper uses 512."""
    max_query_length: int = 128
    """For pmr, the most pieces in a query. It never takes more than half of the input."""
    matrix_loss: MatrixLoss = "softmax"
    """For pmr. bce is the authors' mean over all cells, which is slow to find any answer."""
    head_learning_rate: float | None = None
    """The peak rate of new heads on a trained encoder. None is 10 times the rest, or 1 for pmr."""
    embedding_learning_rate: float | None = None
    """The peak rate of the word embeddings. None is 3 times the encoder's, or 1 for the paper."""
    softmax_samples: int = 0
    """Train against this many sampled tokens; 0 is the whole vocabulary, as in the paper."""
    new_words: int | None = 0
    """The most words to add to the vocabulary. None adds up to 3,000, where they help."""
    keep: Literal["last", "best", "average"] = "last"
    """The weights to end with. average mixes the best with the starting ones. pmr has best."""
    head_warmup: float = 0
    """The share of the budget in which only new heads learn, so that they do not upset the rest."""
    dev_blocks: int = 1024
    """The most dev blocks to measure."""

    @classmethod
    def recipe_defaults(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        preset = keywords.get("preset")
        objective = keywords.get("objective", "spanbert")
        continues_spanbert = objective == "spanbert" and not keywords.get("from_scratch")
        if preset == "adapt" and not continues_spanbert:
            raise InputError("--preset adapt continues a model, with --objective spanbert.")
        if preset in (None, "adapt") and continues_spanbert:
            return _ADAPT | {"preset": "adapt"}
        if preset is None and objective == "pmr":
            has_budget = any(keywords.get(name) for name in BUDGETS)
            return _READ | ({} if has_budget else {"epochs": 1})
        return {"keep": "best"} if preset is None else {}

    def __post_init__(self) -> None:
        for name in _FILES:
            paths = getattr(self, name) or []
            setattr(self, name, list(paths) if isinstance(paths, list | tuple) else [paths])
        super().__post_init__()
        self.require_positive("mask_rate", "head_learning_rate", "dev_blocks", "max_query_length")
        self.require_positive("embedding_learning_rate")
        self.require_zero_or_more("softmax_samples")
        self._refuse_other_objectives_flags()
        if self.new_words:
            self.require_zero_or_more("new_words")
        if self.from_scratch and self.new_words != 0:
            self.refuse("new_words", "0 for a model that starts from scratch")
        if self.keep == "average" and (self.from_scratch or self.objective == "pmr"):
            self.refuse("keep", "last or best for pmr, or for a model that starts from scratch")
        if not self.corpus:
            self.refuse("corpus", "one or more paths")
        if self.mask_rate >= 1:
            self.refuse("mask_rate", "a share below 1, such as 0.15")
        if not 0 <= self.head_warmup < 1:
            self.refuse("head_warmup", "a share of the run, from 0 to below 1")
        if self.preset in self.PRESETS and self.model and self.from_scratch:
            raise InputError(
                "The spanbert presets go with --from-scratch, and the others with --model."
            )
        if self.max_seq_length < 8:
            self.refuse("max_seq_length", "8 or more")
        if self.from_scratch and self.model:
            raise InputError(
                "Give --model or --from-scratch, not both. To start from scratch with a model's "
                "vocabulary, name that model as --tokenizer."
            )
        if self.from_scratch and not self.tokenizer:
            if self.vocab_size is None:
                self.vocab_size = 8_000 if self.from_scratch == "tiny" else 28_996
            if self.vocab_size < 300:
                self.refuse("vocab_size", "300 or more")
        elif self.vocab_size is not None:
            raise InputError("--vocab-size needs --from-scratch, and no --tokenizer or --preset.")
        if not self.from_scratch:
            self.model = self.model or TINY_MODEL
        if self.objective != "pmr":
            self._fill_in_the_objective()

    def _refuse_other_objectives_flags(self) -> None:
        self.anchor_options()
        for each in fields(self):
            default = [] if each.default is MISSING else each.default
            is_foreign = each.name in (_NOT_FOR_PMR if self.objective == "pmr" else _ONLY_FOR_PMR)
            if is_foreign and getattr(self, each.name) != default:
                raise InputError(
                    f"{flag(each.name)} does not go with --objective {self.objective}."
                )

    def _fill_in_the_objective(self) -> None:
        schemes: Any = {"spanbert": "span", "bert": "piece", "corefbert": "word"}
        self.masking = self.masking or schemes[self.objective]
        corefbert = self.objective == "corefbert"
        if self.sbo_weight is None:
            self.sbo_weight = float(self.objective == "spanbert")
        if self.mention_share is None:
            self.mention_share = 0.2 if corefbert or self.copy_weight else 0.0
        if self.copy_weight is None:
            self.copy_weight = float(corefbert and self.mention_share > 0)
        self.require_zero_or_more("sbo_weight", "copy_weight")
        if not 0 <= self.mention_share <= 1:
            self.refuse("mention_share", "a share from 0 to 1")
        if self.copy_weight and not self.mention_share:
            self.refuse("mention_share", "above 0 for there to be anything to copy")

    def choose_rates(self, hidden_size: int) -> None:
        """The paper's 1e-4 at width 768, and more for a narrower model."""
        adapts = self.preset == "adapt"
        if self.learning_rate is None:
            growth = max(1, 768 / hidden_size) ** (1.3 if adapts else 1)  # 1e-3 or 6e-4 at 128
            self.learning_rate = float(f"{1e-4 * growth:.1g}")
        if self.embedding_learning_rate is None and adapts:
            self.embedding_learning_rate = float(f"{self.learning_rate * 3:.6g}")
        if self.head_learning_rate is None:
            factor = 3 if adapts else 10
            if self.from_scratch or self.objective == "pmr":
                factor = 1
            self.head_learning_rate = float(f"{self.learning_rate * factor:.6g}")

    def identity(self) -> dict[str, Any]:
        # The text is compared by content, so its files may move. A preset is only its values.
        ignored = (*_FILES, "preset")
        return {name: value for name, value in super().identity().items() if name not in ignored}
