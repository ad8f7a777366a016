"""From the config to objects, and what is checked before any work. Nothing below this package sees a config."""
