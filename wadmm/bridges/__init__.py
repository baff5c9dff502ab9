"""Steering one measure into another."""
