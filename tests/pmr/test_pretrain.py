import json
import re

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

import spanbert_lite as sl
from spanbert_lite.heads.span_matrix import SpanMatrixHead
from spanbert_lite.pmr import anchors as anchors_module
from spanbert_lite.pmr.anchors import Anchors
from spanbert_lite.pmr.model import PmrModel, target_counts
from spanbert_lite.pmr.pretrain import load_readings
from spanbert_lite.pmr.queries import NUMBER, Context, Mentions, Rarity, hide_words, hinted_query
from spanbert_lite.pretraining.settings import AnchorSettings, PretrainSettings
from spanbert_lite.tasks.qa.data import Question
from spanbert_lite.text.tokenizer import pad_inputs
from spanbert_lite.text.words import find_phrase
from spanbert_lite.training.best import BestWeights
from spanbert_lite.training.loop import Batch
from tests.helpers import (
    FAMILIES,
    QUESTIONS,
    SAMPLES,
    as_flags,
    command,
    stopped_then_resumed,
    weights,
)

DUMP = SAMPLES / "linked.xml"


@pytest.fixture
def pmr(quick):
    return quick | {"objective": "pmr", "corpus": DUMP, "max_seq_length": 64}


@pytest.mark.parametrize("length", [40, 512])
def test_every_answer_decodes_to_its_anchor(tokenizer, length):
    anchors = Anchors([DUMP], AnchorSettings())
    examples, data = list(anchors), load_readings(anchors, tokenizer, length, 128)
    assert len(data.lengths) == len(examples) and data.lengths.max() <= length
    for index, example in enumerate(examples):
        row, anchor = data[index], example.context[slice(*example.centre)]
        assert row["relevant"][0] == bool(example.answers) == row["answers"].any()
        for s, e in row["answers"].reshape(-1, 2) if example.answers else []:
            assert tokenizer.decode(row["input_ids"][s : e + 1]).strip().lower() == anchor.lower()


def test_a_cut_context_does_not_tell_where_its_answer_is(wordpiece):
    data = load_readings(Anchors([DUMP], AnchorSettings()), wordpiece, 32, 4)
    rows = [row for k in range(len(data.lengths)) if (row := data[k])["relevant"][0]]
    off_centre = [abs(row["answers"][:2].sum() + 1 - row["context"].sum()) > 2 for row in rows]
    assert np.mean(off_centre) > 0.7


def test_the_reference_loss_is_one_mean_over_the_batchs_cells(bert, wordpiece):
    data, model = (
        load_readings(Anchors([DUMP], AnchorSettings()), wordpiece, 40, 9),
        PmrModel(bert, "bce"),
    )
    rows = [data[0], data[len(data.lengths) - 1]]
    counts = [target_counts(row, "bce") for row in rows]
    batch = Batch.of_rows(pad_inputs(rows, wordpiece.pad_token_id, 48), counts)
    logits = model.eval().logits(
        *(batch.inputs[n] for n in ("input_ids", "attention_mask", "context"))
    )
    cells, labels = [], []
    for row, own in zip(rows, logits, strict=True):
        on, answers = [0, *range(*row["context"])], row["answers"].reshape(-1, 2).tolist()
        for cell in ([i, j] for i in on for j in on if i <= j):
            cells.append(own[tuple(cell)])
            labels.append(bool(row["relevant"][0]) and cell in [[0, 0], *answers])
    wanted = torch.nn.functional.binary_cross_entropy_with_logits(
        torch.stack(cells), torch.tensor(labels).float()
    )
    assert any(labels) and batch.counts == {"span": len(cells), "relevance": 0}
    assert (model(**batch.inputs)["span"] / len(cells)).item() == pytest.approx(
        wanted.item(), rel=1e-4
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_run_does_every_task_with_no_fine_tuning(pmr, family_folder, family):
    run = sl.pretrain(**pmr | {"model": family_folder(family), "max_steps": 2})
    assert not transformers.AutoModel.from_pretrained(run.path).training
    text = "Oda sailed the Petrel."
    answer = sl.load(run)("Who sailed?", text)
    assert answer.text and answer.text == text[answer.start : answer.end]
    found = sl.load(run, task="ner", labels={"ship": "a boat"})(text, threshold=-99)
    assert found and {e.label for e in found} == {"ship"}
    label = sl.load(run, task="classify")(text, labels={"sea": "of boats", "land": "of roads"})
    assert label.rationale.text == text[label.rationale.start : label.rationale.end] != ""
    assert sl.load(run, task="choice")("Who?", text, ["Oda", "Ilse"]).index in (0, 1)
    with pytest.raises(sl.InputError, match="no labels for this task"):
        sl.load(run, task="ner")(text)


def test_the_commands_take_the_task_from_the_file(pmr, capsys):
    metrics = command(capsys, "pretrain", *as_flags(pmr))
    assert metrics["span_loss"] < metrics["initial_span_loss"]
    given = ["evaluate", "--model", pmr["output_dir"], "--input"]
    assert "exact_match" in command(capsys, *given, QUESTIONS)
    assert "f1_place" in command(capsys, *given, SAMPLES / "entities.mrc.json")
    assert "accuracy" in command(capsys, *given, SAMPLES / "choices.csv")
    assert "macro_f1" in command(
        capsys, *given, SAMPLES / "reviews.csv", "--labels", SAMPLES / "reviews.labels.txt"
    )


@pytest.mark.parametrize("loss", ["softmax", "bce"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_trains_in_16_bits(pmr, loss, device):
    run = sl.pretrain(**pmr | {"matrix_loss": loss, "device": device, "precision": "bf16"})
    assert np.isfinite(list(run.metrics.values())).all()


def test_it_resumes_exactly(pmr, tmp_path, monkeypatch):
    def train(name, **more):
        return sl.pretrain(**pmr | {"output_dir": tmp_path / name, "save_steps": 2} | more)

    a, b = weights(train("whole").path), weights(stopped_then_resumed(train, monkeypatch).path)
    assert a.keys() == b.keys() and all(a[key].equal(b[key]) for key in a)


@pytest.mark.parametrize("file", ["pytorch_model.bin", "model.safetensors"])
def test_the_released_layout_loads(family_folder, file):
    folder, head = family_folder("roberta", "AutoModelForQuestionAnswering"), SpanMatrixHead(32, 24)
    state = {key: t for key, t in weights(folder).items() if key.startswith("roberta.")}
    state |= head.state_dict(prefix="span_transfer.")
    assert "span_transfer.classifier2.bias" in state
    (folder / "model.safetensors").unlink()
    (torch.save if file.endswith("bin") else save_file)(state, folder / file)
    config = json.loads((folder / "config.json").read_text("utf-8"))
    config |= {"architectures": ["RoBERTa_PMR"], "projection_intermediate_hidden_size": 24}
    (folder / "config.json").write_text(json.dumps(config), "utf-8")
    reader = sl.load(folder)
    assert reader.task.model.extractor.classifier1.weight.equal(head.classifier1.weight)
    [feature] = reader.task.features(Question("0", "Who?", "Oda left"))
    assert (
        reader.task.hf_tokenizer.decode(feature.inputs["input_ids"])
        == "<s>Who?</s></s> Oda left</s>"
    )


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ({"masking": "word"}, "--masking does not go"),
        ({"objective": "spanbert", "min_anchors": 2}, "--min-anchors does not go"),
        ({"anchors_per_entity": 0}, "--anchors-per-entity must be greater than 0"),
        ({"negatives": -1}, "--negatives must be greater than or equal to 0"),
        ({"min_anchors": 99}, "Fewer than two"),
        ({"corpus": SAMPLES / "articles.jsonl"}, "has no links|needs a title"),
    ],
)
def test_mistakes(pmr, flags, problem):
    with pytest.raises(sl.InputError, match=problem):
        sl.pretrain(**pmr | flags)


def test_the_papers_minimum_belongs_to_the_preset():
    plain, preset = (
        PretrainSettings.from_keywords({"corpus": DUMP, "output_dir": "x"} | more)
        for more in ({"objective": "pmr"}, {"preset": "pmr-base"})
    )
    assert (plain.min_anchors, preset.min_anchors, preset.matrix_loss) == (1, 10, "bce")


@pytest.mark.parametrize(
    ("text", "names", "hidden"),
    [
        ("The Marrow Sea has Marrowish seals.", ["Marrow Sea"], "it has it seals."),
        ("German is spoken in Germany.", ["Germany"], "it is spoken in it."),
        ("An art of war, or the UK.", ["Art of Rome", "UK"], "An art of war, or it."),
    ],
)
def test_hiding_words(text, names, hidden):
    assert hide_words(text, names) == hidden


def test_the_closest_query_shares_rare_words_and_comes_from_another_page():
    def link(article, text):
        return Context(article, text, find_phrase(text, "Skerrow")[0], (0, len(text)))

    links = [link(1, "The herring fleet of Skerrow sank."), link(2, "Monks left Skerrow in May.")]
    own = ["Skerrow is the town of the north.", "It rains.", "The fleet left Skerrow."]
    mentions = Mentions("Skerrow (town)", own, links, Rarity(["the cat of the town"] * 50))
    assert mentions.query(link(3, "Herring made Skerrow rich.")) == "The herring fleet of it sank."
    assert mentions.query(links[0]) == "The fleet left it."
    assert Mentions("Eel", ["A long fish."], [], Rarity([])).query(links[0]) == "A long fish."


@pytest.mark.parametrize("queries", ["definition", "closest"])
@pytest.mark.parametrize("negatives", [0, 0.3, 2])
def test_the_share_of_negatives(queries, negatives):
    anchors = Anchors([DUMP], AnchorSettings(queries=queries, negatives=negatives))
    examples, summary = list(anchors), anchors.summary
    positives = [e for e in examples if e.answers]
    lost = summary["dropped"].get("negative that could not be found", 0)
    assert len(examples) - len(positives) + lost == pytest.approx(negatives * len(positives), abs=1)
    assert examples == list(anchors) and all(e.query for e in examples)
    if queries == "closest":
        assert not any(find_phrase(e.query, e.context[slice(*e.centre)]) for e in positives)


def test_it_keeps_its_best_weights(pmr, monkeypatch, tmp_path):
    scores, note = iter([0, 9, 1]), BestWeights.note
    monkeypatch.setattr(BestWeights, "note", lambda self, _: note(self, next(scores)))
    best = sl.pretrain(**pmr | {"preset": None})
    last = sl.pretrain(**pmr | {"preset": None, "keep": "last", "output_dir": tmp_path / "last"})
    assert best.metrics["best_step"] == 3
    assert best.metrics["span_loss"] == last.history["dev"][1]["span_loss"]
    a, b = weights(best.path), weights(last.path)
    assert not all(a[key].equal(b[key]) for key in a)


def test_a_hint_has_words_of_the_links_own_sentence_but_never_the_answer():
    text = "Fog came. Otters hunt salmon here in salmon season. Rain fell."
    link, seen = Context(1, text, (22, 28), (10, 51)), set()
    for seed in range(30):
        definition, rng = (
            "The salmon (Salmo) is a large fish that swims.",
            np.random.default_rng(seed),
        )
        query = hinted_query(definition, "Salmon", link, rng)
        assert query.startswith("what is a large fish")
        seen |= set(re.findall(r"\w+", query)[5:])
    assert seen == {"Otters", "hunt", "here", "in", "it", "season"}


def test_dates_and_amounts_are_told_apart():
    text = "On 4 May 1851, two of the 1,200 B-52 crews met; by June 3, 1900 or the 1920s, 3rd-rate."
    found = [(match[0], bool(match["date"])) for match in NUMBER.finditer(text)]
    dates = [("June 3, 1900", True), ("1920s", True)]
    assert found == [("4 May 1851", True), ("two", False), ("1,200", False), *dates]


def test_hints_use_links_with_no_definition_and_numbers_only_for_training(tmp_path):
    text = 'In 1851 the <a href="Gull">gulls</a> left <a href="Ey">Ey</a> for good.'
    pages = (json.dumps({"title": f"Page {k}", "text": text}) for k in range(4))
    (tmp_path / "pages.jsonl").write_text("\n".join(pages))
    examples = list(Anchors([tmp_path / "pages.jsonl"], AnchorSettings(queries="hinted")))
    assert [e.entity for e in examples] == ["Ey"] * 4 + ["Gull"] * 4 + ["1851"] * 2
    for e in examples[-2:]:
        assert e.context[slice(*e.answers[0])] == "1851" not in e.query and not e.is_dev
    assert not list(Anchors([tmp_path / "pages.jsonl"], AnchorSettings(queries="definition")))


def test_the_default_queries_suit_the_size_of_the_corpus(monkeypatch):
    flags = {"objective": "pmr", "corpus": DUMP, "output_dir": "unused"}
    default = PretrainSettings.from_keywords(flags)
    assert (Anchors([DUMP], default).queries, default.epochs) == ("hinted", 1)
    assert PretrainSettings.from_keywords(flags | {"max_steps": 10**6}).epochs is None
    for preset in ("paper", "pmr-base"):
        papers = PretrainSettings.from_keywords(flags | {"preset": preset})
        assert (papers.queries, papers.negatives, papers.context_sentences) == ("definition", 1, 2)
    monkeypatch.setattr(anchors_module, "ENOUGH_FOR_DEFINITIONS", 70)
    assert Anchors([DUMP], default).queries == "definition"
