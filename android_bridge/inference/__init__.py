"""ONNX Runtime on the phone, on its CPU and on NNAPI."""
