"""The ledger's records, and the pure fold that grants or denies claims."""
