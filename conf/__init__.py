"""The Hydra configs, installed as `tailfocus.conf`."""
