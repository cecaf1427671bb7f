"""What channels and indexes offer, cached in the store."""
