"""What is known of GPU stacks, and this machine's GPUs."""
