"""The demo agent's plugin folder."""
