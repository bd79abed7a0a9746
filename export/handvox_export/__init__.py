"""Torch to bundles, and back."""
