"""The commands of the SpanBERT authors, translated to our settings."""
