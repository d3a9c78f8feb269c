"""Learning from traffic. The transformer and the large model teach, and the first step serves."""
