"""Ranks and what runs on them. Nothing here knows about transport."""
