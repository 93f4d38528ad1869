"""Set a threshold, and find out what it lets through."""
