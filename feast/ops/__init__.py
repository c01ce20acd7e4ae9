"""Operators, each with a plain reference beside its fast version."""
