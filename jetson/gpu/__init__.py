"""Inference through TensorRT. Naming this package tensorrt would hide NVIDIA's own."""
