"""Python source packages, built by their own backends."""
