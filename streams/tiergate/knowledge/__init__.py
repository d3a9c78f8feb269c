"""A pack's help pages: reading, splitting, indexing and searching them."""
