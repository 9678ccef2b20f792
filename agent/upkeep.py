"""Background work on the database."""

from spystats.agent.runtime import Agent


async def keep_up(agent: Agent) -> None:
    """Runs from when the agent is ready until it is cancelled."""
