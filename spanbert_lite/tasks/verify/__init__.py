"""Checking a claim against given evidence."""
