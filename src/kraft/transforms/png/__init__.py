"""PNG files as their pixels, and a note from which the same file is rebuilt."""
