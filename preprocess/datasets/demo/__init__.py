"""Simulated streets in SemanticKITTI's layout."""
