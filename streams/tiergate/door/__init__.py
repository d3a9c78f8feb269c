"""The HTTP front door. It publishes requests and reads replies, and the workers do the rest."""
