"""Records by their fields, adaptive prediction, and words of three bytes."""

import media
from golden.parts import compressed
from pictures import photo
from weights import matrix


def files():
    yield compressed("fields-blocks.gguf.kft", media.gguf({"q": media.q4_0(matrix(16, 128))}))
    yield compressed("fields-rows.bmp.kft", media.bmp(photo(20, 21).astype("u1")))
    yield compressed("fields-planes.dcm.kft", media.dicom(photo(20, 21).astype("u1"), planar=True))
    yield compressed("arrays-stereo.wav.kft", media.wav(media.chord(700)))
    yield compressed("arrays-24-bits.wav.kft", media.wav(media.chord(600, 1, 20) * 16, 3), 3)
    yield compressed("arrays-24-bits.aiff.kft", media.aiff(media.chord(300, 3, 24), 3), 9)
