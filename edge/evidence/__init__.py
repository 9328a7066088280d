"""One account of what readings show: expected and observed, by place, AP, device and time."""
