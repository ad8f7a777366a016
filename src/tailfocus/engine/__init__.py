"""The LightningModule and what runs around it."""
