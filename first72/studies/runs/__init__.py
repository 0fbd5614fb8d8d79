"""Infrastructure for all studies: executing runs in parallel, storing them and summarising them."""
