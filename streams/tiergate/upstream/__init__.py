"""Clients of models and tools."""
