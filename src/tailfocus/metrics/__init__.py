"""Logits and labels to scores, and the prior correction."""
