"""Resolving a pronoun among given candidates, with the MLM head."""
