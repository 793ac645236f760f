"""JPEG files to their DCT coefficients and back, after ITU-T T.81. See docs/format/jpeg.md."""
