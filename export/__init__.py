"""Turns trained networks into a bundle, and adds FP16 and INT8 graphs, on a workstation."""

from edge.inference.onnx_backend import disable_telemetry

disable_telemetry()
