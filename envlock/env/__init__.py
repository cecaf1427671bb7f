"""Making environments and entering them."""
