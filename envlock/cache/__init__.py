"""Remote stores: layout, signatures, back ends, the server and packs."""
