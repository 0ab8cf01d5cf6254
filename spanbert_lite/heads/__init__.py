"""Small networks on top of the encoder, one idea each."""
