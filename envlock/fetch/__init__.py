"""Getting files into the store, from a cache or their origin, and unpacking them."""
