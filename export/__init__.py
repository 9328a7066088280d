"""From trained networks to a bundle, on a workstation."""

from edge.inference.onnx_backend import disable_telemetry

disable_telemetry()
