"""Random weights under which every layer matters to the outputs, and values stay as large as in a trained model.

The libraries' own are made for training: they silence residual branches and heads, make attention uniform, and leave
batch norms with statistics that fit no data.
"""

import math
from collections.abc import Callable

import torch
from torch import nn
from torch.nn.utils import parametrize

_PRODUCTS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.ConvTranspose1d, nn.ConvTranspose2d)
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
# Of a layer's mean variance, added to each channel's so that a nearly dead channel gets no huge gain.
_VARIANCE_FLOOR = 0.3


def randomise(net: nn.Module, run: Callable[[], object]) -> None:
    """`run` passes a batch of typical inputs through `net`."""
    net.eval()
    for module in list(net.modules()):
        if parametrize.is_parametrized(module, "weight"):
            parametrize.remove_parametrizations(module, "weight")
    with torch.no_grad():
        for module in net.modules():
            for name, parameter in module.named_parameters(recurse=False):
                _draw(module, name, parameter)
        outputs: dict[nn.Module, torch.Tensor] = {}
        for module in net.modules():
            if isinstance(module, _BATCH_NORMS):
                _fit_statistics(module)
            elif isinstance(module, _PRODUCTS):
                _fit_scale(module, outputs)
        run()
        head, logits = outputs.popitem()
        # Pooled features are much the same for every input, and that part of the logits would drown the rest.
        if logits.ndim == 2 and head.bias is not None:
            head.bias.sub_(logits.mean(0))


def _draw(module: nn.Module, name: str, parameter: torch.Tensor) -> None:
    is_constant = bool(parameter.min() == parameter.max())
    if isinstance(module, _BATCH_NORMS) and name == "bias":
        parameter.normal_(0.2, 0.2)
    elif isinstance(module, _BATCH_NORMS):
        parameter.uniform_(0.4, 0.8)
    elif isinstance(module, _PRODUCTS) and name == "weight":
        parameter.normal_(0, 1 / math.sqrt(parameter[0].numel()))
    elif isinstance(module, _PRODUCTS):
        parameter.normal_(0, 0.1)
    elif is_constant and parameter.max() > 0.1:  # A gain, a slope or a temperature.
        parameter.mul_(torch.empty_like(parameter).uniform_(0.6, 1.2))
    elif not isinstance(module, nn.RNNBase) and parameter.abs().max() < 0.2:  # A table, an offset or a layer scale.
        parameter.normal_(0, 0.3)


def _fit_statistics(norm: nn.Module) -> None:
    def fit(_: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        hook.remove()
        variance, mean = torch.var_mean(inputs[0].transpose(0, 1).flatten(1), dim=1)
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance + _VARIANCE_FLOOR * variance.mean())

    hook = norm.register_forward_pre_hook(fit)


def _fit_scale(layer: nn.Module, latest: dict[nn.Module, torch.Tensor]) -> None:
    """To outputs of unit size. `latest` receives the layer that ran last, with its output."""

    def fit(_: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        hook.remove()
        size = output.square().mean().sqrt()
        for parameter in layer.parameters():
            parameter.div_(size)
        latest.clear()
        latest[layer] = output / size
        return latest[layer]

    hook = layer.register_forward_hook(fit)
