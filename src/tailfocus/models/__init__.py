"""Backbones, heads, and the `Network` that joins them."""
