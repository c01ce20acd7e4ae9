"""Operators, each with a plain reference beside its fast versions.

An operator's package holds its interface in __init__.py, and an `on_*` module for each back end.
"""
