from support.clients import shared_agent, stats  # noqa: F401
