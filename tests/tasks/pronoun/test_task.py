import pytest
import torch
import transformers

import spanbert_lite as sl
from spanbert_lite.tasks.pronoun.data import PronounReader
from spanbert_lite.tasks.pronoun.task import in_place, pronoun_loss
from tests.helpers import FAMILIES, SAMPLES, command, through_the_commands

DPR, GAP = SAMPLES / "pronouns.txt", SAMPLES / "pronouns.gap.tsv"


@pytest.mark.parametrize("family", FAMILIES)
def test_a_score_is_the_mean_log_probability_of_the_candidates_pieces(family_folder, family):
    folder = family_folder(family)
    tokenizer = sl.load_tokenizer(folder)
    stock = transformers.AutoModelForMaskedLM.from_pretrained(folder).eval()
    found = sl.load(folder, task="pronoun")("Oda said that she won", "she", ["Ilse Maddern", "Oda"])
    for name, score in found.scores.items():
        ids = torch.tensor(tokenizer(f"Oda said that {name} won")["input_ids"])
        s = len(tokenizer("Oda said that")["input_ids"]) - 1
        own = torch.arange(s, s + len(tokenizer.tokenize(f" {name}")))
        log_p = (
            stock(ids.index_fill(0, own, tokenizer.mask_token_id)[None]).logits[0].log_softmax(1)
        )
        assert score == pytest.approx(log_p[own, ids[own]].mean().item(), abs=1e-4)


def test_the_hinge_is_for_each_wrong_candidate_that_is_present():
    s, present = (
        torch.tensor([[-2.0, -1.0, -2.1, -9.0, 0.0]]),
        torch.tensor([[1, 1, 1, 1, 0]]).bool(),
    )
    assert pronoun_loss(s, present, torch.tensor([0]), 10, 0.2).item() == pytest.approx(2 + 13)


@pytest.mark.parametrize(
    ("text", "candidate", "wanted"),
    [
        ("It fell, as [it] was old.", "The bridge", "It fell, as the bridge was old."),
        ("It fell. [It] was old.", "the bridge", "It fell. The bridge was old."),
        ("They liked [it].", "The Hague", "They liked The Hague."),
        ("I took [his] boat.", "Piet", "I took Piet's boat."),
        ("I took [her] boat.", "Oda", "I took Oda's boat."),
        ("I gave [her] a boat.", "Oda", "I gave Oda a boat."),
    ],
)
def test_a_candidate_is_worded_for_its_place(text, candidate, wanted):
    span, bare = (text.index("["), text.index("]") - 1), text.replace("[", "").replace("]", "")
    assert "".join(in_place(bare, span, candidate)) == wanted


def test_it_fits_a_few_examples_and_stays_a_masked_language_model(tune, capsys):
    fit = {"max_steps": 150, "learning_rate": 1e-2, "word_embeddings": "trained", "hinge_weight": 1}
    run = tune("pronoun", PronounReader(DPR).checked()[::3], **fit)
    assert run.metrics["accuracy"] == 100
    through_the_commands(capsys, run, DPR, "winograd")
    transformers.AutoModelForMaskedLM.from_pretrained(run.path)


def test_gap_saves_a_threshold_for_neither(tune, capsys):
    run = tune("pronoun", GAP)
    found = through_the_commands(capsys, run, GAP, "gap")
    assert {"masculine_f1", "feminine_f1", "bias"} <= found.keys()
    given = ["evaluate", "--model", run.path, "--input", GAP, "--threshold"]
    assert command(capsys, *given, "-99")["f1"] <= found["f1"]
    assert command(capsys, *given, "0")["accuracy"] == pytest.approx(100 * 2 / 12)

    task, examples = sl.load(run).task, PronounReader(GAP).checked()
    sure = [torch.tensor([-1.0 - 4 * (k != e.label) for k in (0, 1)]).numpy() for e in examples]
    task.calibrate(examples, sure)
    assert task.learned["threshold"] == -3 and task.score(examples, sure)["f1"] == 100


@pytest.mark.parametrize("name", ["txt", "gap.tsv", "csv", "winograd.xml", "winogender.tsv"])
def test_evaluate_needs_no_fine_tuning(bert, capsys, name):
    found = command(capsys, "evaluate", "--model", bert, "--input", SAMPLES / f"pronouns.{name}")
    assert found["total"] == len(PronounReader(SAMPLES / f"pronouns.{name}").checked())
    assert ("neutral_accuracy" in found) == ("winogender" in name)


def test_a_model_with_no_trained_mlm_head_is_refused(family_folder, tune, capsys):
    bare = family_folder("bert", "AutoModel")
    with pytest.raises(sl.InputError, match="no trained MLM head"):
        tune("pronoun", DPR, model=bare)
    with pytest.raises(SystemExit, match="no trained MLM head"):
        command(capsys, "evaluate", "--model", bare, "--input", DPR)
    classifier = tune("classify", SAMPLES / "reviews.csv").path
    with pytest.raises(SystemExit, match="a file for pronoun, and the model is for classify"):
        command(capsys, "evaluate", "--model", classifier, "--input", DPR)


def test_a_classifier_is_scored_on_its_own_file_though_that_names_pronouns(tune, tmp_path, capsys):
    file = tmp_path / "clarity.csv"
    rows = ["Oda told Ilse she won,she,Oda|Ilse,vague", "Oda told Tom he won,he,Oda|Tom,clear"]
    file.write_text("\n".join(["text,pronoun,candidates,label", *rows]), encoding="utf-8")
    run = tune("classify", file)
    found = command(capsys, "evaluate", "--model", run.path, "--input", file)
    assert found["accuracy"] == run.metrics["accuracy"]


def test_evaluate_can_read_more_or_less_of_a_text(bert, capsys):
    given = ["evaluate", "--model", bert, "--input", GAP, "--max-seq-length"]
    said = [command(capsys, *given, length, errors=True)[1] for length in (16, 128)]
    assert ["shortened" in text for text in said] == [True, False] and "neither" in said[1]


def test_a_long_text_is_read_around_its_pronoun(bert):
    resolve, middle = sl.load(bert, task="pronoun"), "the sea " * 99 + "she " + "the town " * 99
    a, b = (resolve(edge + middle + edge, "she", ["Oda", "Ilse"]) for edge in ("", "fog " * 300))
    assert a.scores == b.scores
    with pytest.raises(sl.InputError, match="too long for this model"):
        resolve("Oda saw " + middle, "she", ["Oda", "Ilse"])
    with pytest.raises(sl.InputError, match=r"occurs 2 times.*\(0, 3\) or \(9, 12\)"):
        resolve("she said she won", "she", ["Oda", "Ilse"])
