"""Config to objects. The only caller of `instantiate`, and the place where combinations are checked."""
