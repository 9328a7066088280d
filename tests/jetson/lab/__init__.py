"""A real Linux kernel with virtual Wi-Fi radios, under QEMU. The air is simulated."""
