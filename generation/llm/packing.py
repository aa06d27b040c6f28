"""Speeds up float32 inference on the CPU, with the same results.

PyTorch's usual product, through MKL, lays a weight out anew at every call, which is most of the work for
a few rows, and it leaves AVX-512 unused on AMD's processors. oneDNN can lay each weight out once.
"""

from typing import Any

import torch
from torch import Tensor, nn


class _PackedLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


def for_inference(model: Any) -> Any:
    """The model can then be neither trained nor saved."""
    has_avx512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    if has_avx512 and model.device.type == "cpu" and model.dtype == torch.float32:
        for layer in model.modules():
            if type(layer) is nn.Linear:
                packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), None)
                layer.weight, layer.__class__ = nn.Parameter(packed, requires_grad=False), _PackedLinear
    return model.eval()
