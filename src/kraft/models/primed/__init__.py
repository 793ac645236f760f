"""A mixing engine that was primed on samples, for records and small files."""
