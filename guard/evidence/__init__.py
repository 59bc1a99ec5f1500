"""Fetches the claims that a decision lacks, from routes and providers."""
