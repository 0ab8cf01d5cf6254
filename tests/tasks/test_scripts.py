"""Offsets and words are right in every script and vocabulary."""

import json
import shutil

import pytest
import transformers
from transformers import AutoTokenizer, BertTokenizer

import spanbert_lite as sl
from spanbert_lite.tasks.ner.data import NerReader
from spanbert_lite.tasks.qa.data import QuestionReader
from tests.helpers import SAMPLES, command, qa_row, tiny_stock, written

FIT = {"max_steps": 50, "learning_rate": 1e-2, "dropout": "never"}


def entity_row(text, *names):
    spans = [{"start": (k := text.index(n)), "end": k + len(n), "label": "x"} for n in names]
    return {"text": text, "entities": spans}


@pytest.fixture(scope="module")
def uncased(tmp_path_factory):
    """Like BERT's, its vocabulary drops accents, and takes Korean syllables apart."""
    letters = "abcdefghijklmnopqrstuvwxyzرميابنجء" + "".join(map(chr, range(0x1100, 0x11C3)))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "?", *"王力来了他走。"]
    tokens += [prefix + letter for letter in letters for prefix in ("", "##")]
    tokenizer = BertTokenizer(vocab={token: k for k, token in enumerate(tokens)})
    tiny_stock("bert", tokenizer).save_pretrained(folder := tmp_path_factory.mktemp("uncased"))
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("text", "name"),
    [("جَاءَ رَامِيٌ بِنَا", "رَامِيٌ"), ("부산에 갔다", "부산"), ("to Zoe\u0308 now", "Zoe\u0308")],
)
def test_a_name_is_found_with_its_marks_and_without_its_particle(tune, uncased, text, name):
    run = tune("ner", [entity_row(text, name)], model=uncased, **FIT)
    assert [entity.text for entity in sl.load(run)(text)] == [name]


def test_an_answer_keeps_its_last_accent(tune, uncased):
    row = qa_row("it is cafe\u0301 now", "cafe\u0301")
    assert (
        sl.load(tune("qa", [row], model=uncased, **FIT))("Which?", row["context"]).text
        == "cafe\u0301"
    )


def test_a_byte_level_model_reads_prose_as_it_reads_columns(tune, family_folder):
    text = "It rose (by 5%.), said Oda."
    tagger = sl.load(tune("ner", [entity_row(text, "5%")], model=family_folder("roberta"), **FIT))
    [tight], [loose] = tagger([text, "It rose ( by 5 % . ) , said Oda ."])
    assert (tight.text, loose.text, tight.score) == ("5%", "5 %", loose.score)


def test_coreference_finds_words_in_chinese(tune, uncased):
    row = {
        "sentences": [["王力", "来", "了", "他", "走", "了", "。"]],
        "clusters": [[[0, 0], [3, 3]]],
    }
    run = tune("coref", [row], model=uncased, max_steps=200, learning_rate=1e-3, dropout="never")
    assert sl.load(run)("王力来了他走了。").texts == [["王力", "他"]]


@pytest.mark.parametrize(
    ("text", "start"),
    [("🌊🌊 Oda sails far", 5), ("a\nb\nOda sails far", 6), ("a\r\nb\r\nOda sails", 4)],
)
def test_offsets_of_another_program_are_repaired_for_entities_and_answers(text, start):
    [sentence] = NerReader([{"text": text, "entities": [[start, start + 3, "x"]]}]).checked()
    [question] = QuestionReader([qa_row(text, "Oda", start)]).examples
    assert sentence.label[0][:2] == question.span == (text.index("Oda"), text.index("Oda") + 3)


def test_offsets_in_a_table_count_its_windows_line_ends(tmp_path):
    context = "a\r\n" * 5 + "x 7, y 7."
    table = f'question,context,answer,answer_start\r\nWhich?,"{context}",7,{context.index("7")}\r\n'
    file = QuestionReader(written(tmp_path, table))
    [question] = file.examples
    assert question.context[: question.span[1]].endswith("\nx 7") and not file.findings.repaired


def test_added_tokens_change_neither_the_case_nor_the_error(tune, uncased, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(uncased)
    tiny_stock("bert", tokenizer).save_pretrained(folder := tmp_path / "model")
    tokenizer.add_tokens([f"GENE{k}" for k in range(20)])
    tokenizer.save_pretrained(folder)
    assert sl.load_tokenizer(folder)("The Sea") == tokenizer("The Sea")
    with pytest.raises(sl.InputError, match=f"{len(tokenizer)} tokens.*{len(tokenizer) - 20} emb"):
        tune("classify", SAMPLES / "reviews.csv", model=folder)


def test_a_folder_of_the_authors_fine_tuning_scripts_loads(uncased, tmp_path):
    tokenizer, folder = AutoTokenizer.from_pretrained(uncased), tmp_path / "theirs"
    tiny_stock("bert", tokenizer, "AutoModelForQuestionAnswering").save_pretrained(folder)
    config = json.loads((folder / "config.json").read_bytes())
    del config["model_type"]
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    (folder / "vocab.txt").write_text("\n".join(tokens), encoding="utf-8")
    assert sl.load_tokenizer(folder).get_vocab() == tokenizer.get_vocab()


@pytest.mark.parametrize("head", ["tags", "crf"])
def test_transformers_pipeline_finds_a_name_of_many_tokens_whole(tune, head):
    rows = [{"tokens": ["the", "tarbolin", "sea"], "tags": ["O", "B-name", "O"]}]
    run = tune("ner", rows, head=head, max_steps=40, learning_rate=5e-3)
    assert len(sl.load_tokenizer(run.path).tokenize("tarbolin")) > 2
    tagger = transformers.pipeline("ner", str(run.path), aggregation_strategy="simple")
    assert [(e["start"], e["end"]) for e in tagger("the tarbolin sea")] == [(4, 12)]


def test_a_model_with_no_vocabulary_is_fine_tuned_with_a_named_one(tune, bert, tmp_path):
    (bare := tmp_path / "bare").mkdir()
    for name in ("config.json", "model.safetensors"):
        shutil.copy(bert / name, bare)
    rows = [qa_row("It is at sea.", "sea")]
    with pytest.raises(sl.InputError, match=r"no vocabulary.*--tokenizer"):
        tune("qa", rows, model=bare)
    run = tune("qa", rows, model=bare, tokenizer=bert)
    assert sl.load_tokenizer(run.path).get_vocab() == sl.load_tokenizer(bert).get_vocab()


def test_a_pronouns_offset_may_count_utf16_units(tmp_path, capsys):
    """Its offset is then nearer to the second `she` than to the first, which is meant."""
    text = "😀" * 6 + " she, she told Oda and Ilse."
    row = {"text": text, "pronoun": "she", "pronoun_start": 13, "candidates": ["Oda", "Ilse"]}
    file, fixed = written(tmp_path, json.dumps(row | {"answer": "Oda"})), tmp_path / "fixed"
    command(capsys, "check", file, "--json", "--fixed", fixed)
    assert json.loads(fixed.read_bytes())["pronoun_start"] == 7
