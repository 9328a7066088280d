"""Counts a network's parameters."""

from torch import nn


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
