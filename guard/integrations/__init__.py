"""Thin translations from other programs and protocols onto the one gate."""
