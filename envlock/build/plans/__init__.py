"""How each kind of output becomes steps."""
