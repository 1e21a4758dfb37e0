"""Compiled parts that several families use."""
