"""The robot: TensorRT, Linux radios and ROS. Runs on Python 3.6."""

from pkgutil import extend_path

# NVIDIA's jetson.inference and jetson.utils live in a package of the same name.
__path__ = extend_path(__path__, __name__)
