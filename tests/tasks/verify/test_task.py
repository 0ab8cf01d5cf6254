import pytest

import spanbert_lite as sl
from spanbert_lite.tasks.verify.data import ClaimReader
from tests.helpers import SAMPLES, command, through_the_commands

CLIMATE, FEVER = SAMPLES / "claims.climate-fever.jsonl", SAMPLES / "claims.fever.jsonl"
PAGES = SAMPLES / "claims.wiki-pages.jsonl"
both_heads = pytest.mark.parametrize("head", ["concat", "kgat"])


@both_heads
def test_it_fits_a_few_claims(tune, capsys, head):
    claims = ClaimReader(CLIMATE).checked()[:3]
    run = tune("verify", claims, head=head, max_steps=200, learning_rate=3e-3, max_seq_length=128)
    assert run.metrics["fever_score"] == run.metrics["accuracy"] == 100
    verdict = sl.load(run)(claims[1].text, [(e.page, e.text) for e in claims[1].evidence])
    assert verdict.label == "REFUTES" and (verdict.weights is None) == (head == "concat")
    through_the_commands(capsys, run, CLIMATE, "fever")


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_kgat_depends_on_neither_its_batch_nor_the_order_of_evidence(tune, family_folder, family):
    verify = sl.load(tune("verify", CLIMATE, head="kgat", model=family_folder(family)))
    call = "The sea is cold.", ["Fog comes in spring.", ("Marrow Sea", "It is <b>cold</b>.")]
    alone, turned = verify(*call), verify(call[0], call[1][::-1])
    together = verify.many([call, ("The sea is warm.", ["The tide rises six metres."] * 5)])[0]
    assert together.scores == pytest.approx(alone.scores, abs=1e-4)
    assert turned.weights[::-1] == pytest.approx(alone.weights, abs=1e-4)
    mixed = sum(
        w * p[alone.label] for w, p in zip(alone.weights, alone.evidence_scores, strict=True)
    )
    assert mixed == pytest.approx(alone.score, abs=1e-4) and "<b>" not in alone._repr_html_()


@both_heads
def test_a_claim_with_no_evidence_is_kept_and_reported(tune, capsys, head):
    labels = ["SUPPORTS", "NEI"]
    rows = [{"claim": "It is.", "evidence": ["So."] * (y != "NEI"), "label": y} for y in labels]
    run = tune("verify", rows, head=head)
    assert (
        "row 2: id 1 has no evidence" in capsys.readouterr().err and run.metrics["label_loss"] > 0
    )
    verdict = sl.load(run)("It is.", [])
    assert (verdict.label, verdict.score) == ("NOT ENOUGH INFO", 1)
    with pytest.raises(sl.InputError, match="sentence 1 is empty"):
        sl.load(run)("It is.", ["So.", " ", "Yes."])


def test_every_layout_gives_the_same_verdicts(tune, capsys):
    run = tune("verify", FEVER, pages=PAGES, head="kgat")
    files = [[SAMPLES / f"claims.{name}"] for name in ("jsonl", "kgat.jsonl")]
    files += [[CLIMATE], [FEVER, "--pages", PAGES]]
    found = [command(capsys, "evaluate", "--model", run.path, "--input", *file) for file in files]
    assert len({figures["accuracy"] for figures in found}) == 1
    assert ["fever_score" in figures for figures in found] == [False, False, True, True]
    with pytest.raises(sl.InputError, match=r"line 1.*--pages"):
        tune("verify", FEVER, "other")
    with pytest.raises(sl.InputError, match="lacks line 0 of the page Gannet"):
        tune("verify", FEVER, "other", pages=CLIMATE)
