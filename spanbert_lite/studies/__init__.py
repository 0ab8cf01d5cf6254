"""Experiments from the papers, each run by one command."""
