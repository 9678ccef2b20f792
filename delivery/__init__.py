"""From a recorder to any sink, losing nothing: the spool, the journal and the retries."""
