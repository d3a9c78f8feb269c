"""What a message says, apart from how it was typed."""
