"""From trained networks to a bundle, on a workstation."""

from edge.onnx_backend import disable_telemetry

disable_telemetry()
