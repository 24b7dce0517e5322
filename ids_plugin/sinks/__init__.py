"""Where formatted events go."""
