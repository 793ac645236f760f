"""The fast model for what another compressor has left: JPEG, video, sound, PDF."""
