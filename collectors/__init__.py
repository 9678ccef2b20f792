"""The built-in collectors. They use nothing that an outside plugin can't."""
