"""A Kivy app on the bridge. On a desktop it runs from a replay."""
