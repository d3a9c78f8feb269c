"""The steps from the small model up to the large one, and back down."""
