"""The part of the fault run in which tasks fix failing branches, while workers, hubs and pushes are killed."""
