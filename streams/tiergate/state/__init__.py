"""What is known beyond the message in hand: conversations, holds, invalidations and erasures."""
