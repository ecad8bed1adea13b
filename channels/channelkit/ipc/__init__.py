"""All that depends on the operating system: the connector, the socket, the lock and paths. Standard library only."""
