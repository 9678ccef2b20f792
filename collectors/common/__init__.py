"""What several collectors need. It holds no collector, and any plugin may use it."""
