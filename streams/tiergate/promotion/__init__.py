"""Simulate, replay, shadow and gate: the evidence that a policy may ship."""
