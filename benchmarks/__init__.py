"""Side-by-side timings (`make bench`) and the accuracy table (`make results`)."""
