"""A broker, simulated providers and a sample shop, for trying Tiergate with no keys."""
