"""Where measures live. Each space applies its own kernel."""
