"""Which intent and tier a message belongs to."""
