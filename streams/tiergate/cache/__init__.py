"""When an earlier answer may be given again."""
