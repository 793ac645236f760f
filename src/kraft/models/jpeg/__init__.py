"""The model of the quantised DCT coefficients of JPEG images. See docs/format/jpeg.md."""
