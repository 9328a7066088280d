"""What the page and the app both show: plain words, and shapes in metres."""
