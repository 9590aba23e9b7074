"""Low rank plus sparse: corrupted cells."""
