import time


def wait_for(condition, timeout=30, what=None):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(
                f"timed out after {timeout}s waiting for {what() if callable(what) else what or condition}"
            )
        time.sleep(0.03)
    return result
