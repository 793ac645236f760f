"""Planning finds repeats and chooses the model that gives each piece the fewest bits."""
