"""Tables that an engine holds: databases, Spark frames and files too large for memory."""
