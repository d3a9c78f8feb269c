"""Answers customer chat by the cheapest path that is good enough."""
