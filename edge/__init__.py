"""The runtime of every device. Runs on Python 3.6 with numpy and one inference runtime."""
