"""Reads and writes scan logs. `reader.py` lists the steps of reading one."""
