"""Figures read back from the topics. No worker imports this."""
