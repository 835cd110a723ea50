# One program for each example.
