"""Find the columns in tables and logs, and a plan for each. None of this is part of the format."""
