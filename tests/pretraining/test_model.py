import json
import shutil

import pytest
import torch
from safetensors.torch import save_file
from torch.nn.functional import cross_entropy
from transformers import (
    AutoModel,
    AutoModelForMaskedLM,
    BertForMaskedLM,
    Trainer,
    TrainingArguments,
)

import spanbert_lite as sl
from spanbert_lite.models.cards import lineage
from spanbert_lite.models.encoders import bert_config
from tests.helpers import FAMILIES, LINES, gradients, weights


def examples(tokenizer, n=6):
    return [tokenizer(line, truncation=True, max_length=40 + i) for i, line in enumerate(LINES[:n])]


def opened(folder, **options):
    tokenizer = sl.load_tokenizer(folder)
    batch = sl.SpanMaskingCollator(tokenizer, seed=0, **options)(examples(tokenizer))
    return sl.SpanBertForPreTraining.from_pretrained(folder), batch


@pytest.mark.parametrize("family", FAMILIES)
def test_the_fast_path_equals_the_plain_one_and_transformers(family_folder, family):
    folder = family_folder(family)
    model, batch = opened(folder)
    fast = model(**batch)
    model.fast = False
    plain = model(**batch)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(gradients(model, fast["loss"]), gradients(model, plain["loss"]))
    stock = AutoModelForMaskedLM.from_pretrained(folder)
    theirs = stock(batch["input_ids"], batch["attention_mask"], labels=batch["labels"]).loss
    torch.testing.assert_close(fast["mlm"] / (batch["labels"] != -100).sum(), theirs)


def test_the_loss_is_the_specified_one(bert):
    """Spans at the start, in the middle, and longer than the 20 position embeddings."""
    model, batch = opened(bert, masking=lambda starts, rng: [(0, 1), (4, 6), (9, 31)])
    model.sbo_weight = 0.5
    states = model.encoder(batch["input_ids"], batch["attention_mask"])[0]
    sbo = 0
    for x, labels in zip(states, batch["labels"], strict=True):
        for s, e in [(5, 7), (10, 32)]:  # after [CLS]
            for i in range(s, min(e + 1, s + 20)):
                y = model.sbo(x[s - 1], x[e + 1], torch.tensor(i - s))
                sbo += cross_entropy(model.embeddings @ y + model.sbo.bias, labels[i])
    result = model(**batch)
    torch.testing.assert_close(result["sbo"], sbo)
    torch.testing.assert_close(result["loss"], result["mlm"] / (6 * 28) + 0.5 * sbo / (6 * 23 + 1))


def test_an_empty_term_adds_nothing_and_stays_in_the_graph(bert):
    model, batch = opened(bert, masking=lambda starts, rng: [(0, 1)])
    result = model(**batch)
    assert result["sbo"] == 0
    assert result["loss"].isfinite()
    assert gradients(model, result["loss"])["sbo.linear1.weight"].abs().sum() == 0


def test_it_says_which_heads_are_new_and_never_saves_them_as_trained(
    family_folder, tmp_path, capsys
):
    sl.SpanBertForPreTraining.from_pretrained(family_folder("bert"))
    assert "MLM head loaded, SBO head new" in capsys.readouterr().err
    bare = sl.SpanBertForPreTraining.from_pretrained(family_folder("bert", "AutoModel"))
    assert "MLM head new, SBO head new" in capsys.readouterr().err
    bare.save_pretrained(tmp_path)
    assert sl.SpanBertForPreTraining.from_pretrained(tmp_path).new_heads == ["mlm", "sbo"]


def test_broken_checkpoints_are_refused(bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "broken")
    partial = {key: t for key, t in weights(bert).items() if "attention" not in key}
    save_file(partial, folder / "model.safetensors")
    with pytest.raises(sl.InputError, match="lacks 10 of the encoder's weights"):
        sl.SpanBertForPreTraining.from_pretrained(folder)
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(sl.InputError, match="broken: cannot be loaded"):
        sl.SpanBertForPreTraining.from_pretrained(folder)
    (folder / "spanbert_lite.json").write_text(json.dumps({"format_version": 99}), encoding="utf-8")
    with pytest.raises(sl.InputError, match="Upgrade"):
        sl.SpanBertForPreTraining.from_pretrained(folder)


@pytest.fixture
def authors(wordpiece, tmp_path):
    """A folder with a model.pt under the authors' key names, and the weights that went into it."""
    torch.manual_seed(0)
    d, V, T = 64, len(wordpiece), 15
    stock = BertForMaskedLM(bert_config(2, d, V)).eval()
    shapes = {"position_embeddings.weight": (T, 200), "bias": (V,)}
    shapes |= {
        "mlp_layer_norm.linear1.weight": (d, 2 * d + 200),
        "mlp_layer_norm.linear1.bias": (d,),
    }
    shapes |= {"mlp_layer_norm.linear2.weight": (d, d), "mlp_layer_norm.linear2.bias": (d,)}
    shapes |= {f"mlp_layer_norm.layer_norm{i}.{k}": (d,) for i in "12" for k in ("gamma", "beta")}
    sbo = {key: torch.randn(shape) for key, shape in shapes.items()}
    sbo["decoder.weight"] = stock.get_input_embeddings().weight.detach()
    state = {f"decoder.cls.pair_target_predictions.{key}": tensor for key, tensor in sbo.items()}
    for key, tensor in stock.state_dict().items():
        if key != "cls.predictions.decoder.bias":
            tensor.add_(0.05 * torch.randn_like(tensor))
            key = key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
            state[f"decoder.{key}"] = tensor
    folder = tmp_path / "with_head"
    wordpiece.save_pretrained(folder)
    torch.save(state, folder / "model.pt")
    return folder, stock, sbo


def test_the_authors_state_dict_loads_whole(authors, quick):
    folder, stock, sbo = authors
    model, batch = opened(folder)
    assert model.new_heads == []
    assert torch.equal(model.sbo.position_embeddings.weight, sbo["position_embeddings.weight"])
    assert torch.equal(model.sbo.layer_norm2.weight, sbo["mlp_layer_norm.layer_norm2.gamma"])
    assert torch.equal(model.sbo.bias, sbo["bias"])
    theirs = stock(batch["input_ids"], batch["attention_mask"], labels=batch["labels"]).loss
    torch.testing.assert_close(model(**batch)["mlm"] / (batch["labels"] != -100).sum(), theirs)

    run = sl.pretrain(**quick | {"model": folder / "model.pt"})
    assert len(sl.load(run).model.sbo.position_embeddings.weight) == 15
    assert "license: cc-by-nc-4.0" in (run.path / "README.md").read_text(encoding="utf-8")


def test_a_pickle_that_is_not_weights_is_not_run(tmp_path):
    class Writer:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"x": Writer()}, tmp_path / "model.pt")
    with pytest.raises(sl.InputError, match="not the authors'"):
        sl.SpanBertForPreTraining.from_pretrained(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_trainer_trains_evaluates_saves_and_resumes(bert, wordpiece, tmp_path):
    data = [{"input_ids": row["input_ids"]} for row in examples(wordpiece, 16)]

    def trainer():
        arguments = TrainingArguments(
            tmp_path,
            max_steps=30,
            save_steps=20,
            learning_rate=5e-3,
            use_cpu=True,
            disable_tqdm=True,
            report_to=[],
        )
        model = sl.SpanBertForPreTraining.from_pretrained(bert)
        collator = sl.SpanMaskingCollator(wordpiece, seed=0)
        return Trainer(model, arguments, collator, train_dataset=data, eval_dataset=data)

    first = trainer()
    before = first.evaluate()["eval_loss"]
    first.train()
    assert first.evaluate()["eval_loss"] < before - 1
    first.save_model(tmp_path / "final")
    reopened = sl.load(tmp_path / "final").model.cpu()
    torch.testing.assert_close(reopened.state_dict(), first.model.state_dict(), atol=0, rtol=0)
    assert type(AutoModel.from_pretrained(tmp_path / "final")).__name__ == "BertModel"

    second = trainer()
    second.train(resume_from_checkpoint=str(tmp_path / "checkpoint-20"))
    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict())


def test_a_card_names_a_folder_under_the_home_without_its_path(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "private" / "mine").mkdir(parents=True)
    assert lineage("~/private/mine", tmp_path) == "`mine`"
    assert lineage("google-bert/bert-base-cased", tmp_path) == "`google-bert/bert-base-cased`"


def test_a_card_names_every_model_before_it(quick, bert, tmp_path):
    model = bert
    for name in ("first", "second", "third"):
        run = sl.pretrain(**quick | {"model": model, "output_dir": tmp_path / name, "max_steps": 1})
        model = run.path
    wanted = f"It continues `second`, which continues `first`, which continues `{bert.name}`, "
    assert wanted in (model / "README.md").read_text(encoding="utf-8")
