"""Write files without losing a user's."""
