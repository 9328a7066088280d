"""The site bundle, and what it holds."""
