"""The particle filter that turns scans and motion into fixes.

Start with `localizer`, and then `Belief.observe`, which is one update. docs/architecture.md has the
equations. Nothing here uses I/O, threads or a clock.
"""
