"""The masked language modelling (MLM) head (BERT, §3.1)."""

from torch import Tensor, nn


class MlmHead(nn.Module):
    """y = LayerNorm(GELU(W·x + b)) for the state x at a masked position.

    The logits are E·y + bias, where E is the encoder's word embedding matrix. The head is built
    from a checkpoint's own layers, so it fits any BERT-family model.
    """

    def __init__(
        self, dense: nn.Linear, activation: nn.Module, layer_norm: nn.LayerNorm, bias: nn.Parameter
    ):
        super().__init__()
        self.dense = dense
        self.activation = activation
        self.layer_norm = layer_norm
        self.bias = bias  # (V,)

    def forward(self, states: Tensor) -> Tensor:  # (M, H) -> (M, E)
        return self.layer_norm(self.activation(self.dense(states)))
