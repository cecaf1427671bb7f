"""What the manifest says of builds, expanded over the matrix."""
