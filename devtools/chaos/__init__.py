"""The fault run: real hubs and connectors under injected failures, judged by a ledger of our own."""
