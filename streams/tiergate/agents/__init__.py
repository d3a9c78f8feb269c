"""The Faust agents, one for each stage. topology.py draws how they are joined."""

STAGES = ("normalise", "embed", "lookup", "dispatch", "tally", "helpdesk")
READY = "Worker is ready"
