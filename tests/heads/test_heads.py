import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from spanbert_lite.heads import vocabulary_loss as module
from spanbert_lite.heads.sbo import SboHead
from spanbert_lite.heads.vocabulary_loss import plain_vocabulary_loss, vocabulary_loss

GPU = pytest.mark.gpu


def loss_and_gradients(function, device="cpu", dtype=None, rows=37, scale=1.0):
    torch.manual_seed(0)
    shapes = [(rows, 8), (50, 8), (50,)]
    inputs = [(scale * torch.randn(shape)).to(device).requires_grad_() for shape in shapes]
    targets = torch.randint(50, (rows,))
    targets[::5] = -100
    with torch.autocast(device, dtype, enabled=dtype is not None):
        loss = function(*inputs, targets.to(device))
    return loss, *torch.autograd.grad(loss * 0.3, inputs)


@pytest.mark.parametrize("chunk", [1, 7, 1000])
@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        ("cpu", None, 1e-5),
        ("cpu", torch.bfloat16, 2e-2),
        pytest.param("cuda", None, 1e-5, marks=GPU),
        pytest.param("cuda", torch.bfloat16, 2e-2, marks=GPU),
        pytest.param("cuda", torch.float16, 3e-3, marks=GPU),
    ],
)
def test_the_chunked_loss_equals_the_plain_one(monkeypatch, chunk, device, dtype, tolerance):
    monkeypatch.setattr(module, "CPU_CHUNK_LOGITS", 50 * chunk)
    monkeypatch.setattr(module, "GPU_CHUNK_LOGITS", 50 * chunk)
    fast = loss_and_gradients(vocabulary_loss, device, dtype)
    for ours, plain in zip(fast, loss_and_gradients(plain_vocabulary_loss), strict=True):
        assert (ours.cpu() - plain).norm() <= tolerance * plain.norm()


@pytest.mark.parametrize(
    "options", [{"scale": 20.0}, {"rows": 1}], ids=["huge logits", "no target"]
)
def test_they_agree_at_the_extremes(options):
    fast, plain = (
        loss_and_gradients(f, **options) for f in (vocabulary_loss, plain_vocabulary_loss)
    )
    torch.testing.assert_close(fast, plain, atol=1e-3, rtol=1e-4)


def test_all_logits_are_never_held_at_once(monkeypatch):
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if torch.is_tensor(result) else 0)
            return result

    monkeypatch.setattr(module, "CPU_CHUNK_LOGITS", 500)
    sizes = []
    for function in (vocabulary_loss, plain_vocabulary_loss):
        with Largest() as largest:
            loss_and_gradients(function)
        sizes.append(largest.size)
    assert sizes == [500, 37 * 50]


def test_the_sbo_head_is_the_papers_formula():
    torch.manual_seed(0)
    head = SboHead(hidden_size=6, vocab_size=9, embedding_size=4).double()
    for parameter in head.parameters():
        parameter.data.normal_(std=0.3)
    left, right = torch.randn(2, 6, dtype=torch.float64)
    h = torch.cat([left, right, head.position_embeddings.weight[3]])
    for linear, norm in [(head.linear1, head.layer_norm1), (head.linear2, head.layer_norm2)]:
        z = linear.weight @ h + linear.bias
        z = z * (1 + torch.erf(z / 2**0.5)) / 2
        h = (z - z.mean()) / (z.var(correction=0) + 1e-12).sqrt() * norm.weight + norm.bias
    y = head(left[None], right[None], torch.tensor([3]))[0]
    torch.testing.assert_close(y, h, atol=1e-10, rtol=0)
    assert head.linear1.weight.shape == (6, 2 * 6 + 200)
