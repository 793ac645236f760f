"""What every package may use: stored fields, threads, safe output files and printable text."""
