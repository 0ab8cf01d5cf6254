"""Plots, and escaped HTML for results."""
