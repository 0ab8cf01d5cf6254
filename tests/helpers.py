import json
import os
import re
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from spanbert_lite.cli.main import main
from spanbert_lite.storage import bundled
from spanbert_lite.tasks.coref.data import CorefReader
from spanbert_lite.text.tags import piece_tags
from spanbert_lite.text.tokenizer import Frame, TextTokenizer
from spanbert_lite.training.checkpoints import Checkpoints, Stopped

ROOT = Path(__file__).parent.parent
SAMPLES = bundled("data", "samples")
ARTICLES = bundled("data", "samples", "articles.txt")
QUESTIONS = bundled("data", "samples", "questions.squad.json")
LINES = [line for line in ARTICLES.read_text(encoding="utf-8").splitlines() if line]
FAMILIES = ["bert", "roberta", "distilbert", "albert", "electra"]


def byte_level(size):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train([str(ARTICLES)], trainer)
    merges = [tuple(pair) for pair in json.loads(backend.to_str())["model"]["merges"]]
    return transformers.RobertaTokenizer(vocab=backend.get_vocab(), merges=merges)


def tiny_stock(family, tokenizer, head="AutoModelForMaskedLM", dropout=0.1, positions=130, **sizes):
    sizes |= {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    if family == "distilbert":
        sizes |= {"hidden_dim": 64, "dropout": dropout, "attention_dropout": dropout}
    else:
        sizes |= {"intermediate_size": 64, "hidden_dropout_prob": dropout}
        sizes |= {"attention_probs_dropout_prob": dropout}
    if family in ("albert", "electra"):
        sizes["embedding_size"] = 16
    if family == "modernbert":
        sizes["num_hidden_layers"] = 2  # one with global attention, and one with local
        sizes |= dict.fromkeys(["bos_token_id", "cls_token_id"], tokenizer.cls_token_id)
        sizes |= dict.fromkeys(["eos_token_id", "sep_token_id"], tokenizer.sep_token_id)
    if family == "roberta":
        sizes["type_vocab_size"] = 1
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        max_position_embeddings=positions,
        **sizes,
    )
    torch.manual_seed(0)
    model = getattr(transformers, head).from_config(config)
    with torch.no_grad():  # biases and LayerNorm too, so that a weight left unloaded shows
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model


def weights(folder):
    files = [Path(folder) / name for name in ("model.safetensors", "heads.safetensors")]
    return {key: t.clone() for file in files if file.exists() for key, t in load_file(file).items()}


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {name: parameter.grad.clone() for name, parameter in model.named_parameters()}


def as_flags(keywords):
    return [
        str(x) for key, value in keywords.items() for x in (f"--{key.replace('_', '-')}", value)
    ]


def without_network(folder):
    """An environment with no model hub, no cached model and no data."""
    paths = ("HF_HOME", "HF_HUB_CACHE", "SPANBERT_LITE_DATA")
    return {"HF_HUB_OFFLINE": "1", **{name: str(folder / "nothing") for name in paths}}


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def unavailable(reason):
    """Skip a test that needs real data or a hub model, unless they are meant to be here."""
    (pytest.fail if os.environ.get("SPANBERT_LITE_REQUIRE_REAL") else pytest.skip)(reason)


def qa_row(context, answer, start="found", id="q", question="Which?"):
    """One question in the Hugging Face layout. With no answer it is unanswerable."""
    starts = [context.index(answer) if start == "found" else start] if answer else []
    answers = {"text": [answer] if answer else [], "answer_start": starts}
    return {"id": id, "context": context, "question": question, "answers": answers}


def written(folder, text):
    """A new file, whose name says nothing of its format."""
    path = folder / f"file-{len(list(folder.iterdir()))}"
    path.write_bytes(text.encode())
    return path


def command(capsys, *words, errors=False):
    """Run the program, and return the JSON that it prints; with `errors`, its stderr too."""
    capsys.readouterr()
    exact = ["--precision", "fp32"] if words[0] in ("evaluate", "predict") else []  # on any CPU
    main([*map(str, words), *exact])
    out, err = capsys.readouterr()
    return (json.loads(out or "null"), err) if errors else json.loads(out or "null")


def through_the_commands(capsys, run, file, metric):
    """What `evaluate` prints, having checked that `predict` and then `score` agree with it."""
    given, output = ["--model", run.path, "--input", file], run.path.parent / "predicted"
    evaluated = command(capsys, "evaluate", *given)
    command(capsys, "predict", *given, "--output", output)
    scored = command(capsys, "score", metric, file, output)
    assert scored == pytest.approx({name: evaluated[name] for name in scored})
    return evaluated


def tagged_row(text, tokenizer, nouns=r"\w{4,}"):
    """An example in which every word that matches counts as a noun."""
    (ids, offsets), frame = TextTokenizer(tokenizer).with_offsets(text), Frame(tokenizer)
    tags = piece_tags(offsets, [match.span() for match in re.finditer(nouns, text)])
    return frame.single(ids) | {"nouns": frame.aligned(tags)}


_NLI = ["entailment", "not_entailment"]
GLUE = {  # each task's header, a row, and its labels
    "CoLA": ("", "src\t{y}\t\t{a}", "01"),
    "SST-2": ("sentence\tlabel", "{a}\t{y}", "01"),
    "MRPC": ("Quality\t#1 ID\t#2 ID\t#1 String\t#2 String", "{y}\t1\t2\t{a}\t{b}", "01"),
    "QQP": ("id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate", "{n}\t1\t2\t{a}\t{b}\t{y}", "01"),
    "STS-B": (
        "index\tgenre\tfilename\tyear\told_index\tsource1\tsource2\tsentence1\tsentence2\tscore",
        "{n}\tg\tf\t2012\t1\tnone\tnone\t{a}\t{b}\t{y}",
        ["0", "1.25", "2"],
    ),
    "MNLI": (
        "index\tpromptID\tpairID\tgenre\tb1\tb2\tp1\tp2\tsentence1\tsentence2\tlabel1\tgold_label",
        "{n}\t1\t1n\tg\t(\t(\t(\t(\t{a}\t{b}\tother\t{y}",
        ["contradiction", "entailment", "neutral"],
    ),
    "QNLI": ("index\tquestion\tsentence\tlabel", "{n}\t{a}\t{b}\t{y}", _NLI),
    "RTE": ("index\tsentence1\tsentence2\tlabel", "{n}\t{a}\t{b}\t{y}", _NLI),
    "WNLI": ("index\tsentence1\tsentence2\tlabel", "{n}\t{a}\t{b}\t{y}", "01"),
}


def glue_file(task):
    """The first text gives the label away."""
    header, row, labels = GLUE[task]
    pairs = list(zip(["the sea", "a bridge", "in Skerrow"], labels, strict=False)) * 2
    rows = [row.format(n=n, a=a, b="It is.", y=y) for n, (a, y) in enumerate(pairs)]
    return "\n".join([header, *rows]).strip("\n")


def random_document(rng):
    """Its mentions nest but do not cross, as in every corpus."""
    sentences = [
        rng.choices(LINES[0].split(), k=rng.randint(1, 14)) for _ in range(rng.randint(2, 6))
    ]
    clusters, first = [[], [], []], 0
    for sentence in sentences:
        s, e = first, first + len(sentence) - 1
        while s <= e and rng.random() < 0.8:
            rng.choice(clusters).append([s, e])
            s, e = rng.choice([(s + 1, e), (s, e - 1), (s + 2, e - 2)])
        first += len(sentence)
    return CorefReader([{"sentences": sentences, "clusters": clusters}]).checked()[0]


@contextmanager
def stopping_at_a_checkpoint(monkeypatch):
    save = Checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise Stopped

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Checkpoints, "save", save_and_stop)
        yield


def stopped_then_resumed(train, monkeypatch, **settings):
    """The run that `train(name, …)` gives when it is stopped at its first checkpoint."""
    with stopping_at_a_checkpoint(monkeypatch):
        train("broken", **settings)
    return train("broken", resume=True, **settings)


def tag_the_samples(tokenizer):
    """Put the nouns that spaCy found in the sample articles in the cache, so no test needs it."""
    from spanbert_lite.text.corpus import load_corpus
    from spanbert_lite.text.tags import with_tags

    files = [ROOT / "data" / "samples" / "articles.txt"]
    stored = json.loads((ROOT / "tests" / "sample_nouns.json").read_bytes())

    def tagger(sentences):
        return stored["tagger"], ((text, stored["nouns"][text]) for text in sentences)

    with_tags("noun", load_corpus(files, tokenizer), files, tokenizer, tagger=tagger)
