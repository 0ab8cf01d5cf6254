"""Tokenizers, words, sentences and corpus blocks."""
