"""The particle filter that turns scans and motion into fixes.

Start with `localizer`, and then `Belief.observe`, which is one update. docs/architecture.md has the
equations. Only `profile` does I/O, and nothing here uses threads or a clock.
"""
