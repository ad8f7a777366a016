"""Tables, charts and pages. This package needs no torch."""
