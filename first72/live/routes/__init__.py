"""The API routes, by the role that calls them."""
