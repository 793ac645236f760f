"""Sound beside FLAC, image files beside PNM, and GGUF and ONNX beside safetensors.

    python benchmarks/media.py sound FILE.wav...
    python benchmarks/media.py images FILE.png...
    python benchmarks/media.py gguf MODEL.safetensors
    python benchmarks/media.py onnx MODEL.onnx...

Sound needs the `flac` command, images need Pillow, and GGUF needs gguf, safetensors and PyTorch.
Every result is decoded again. Speeds are in MB/s, on one thread.
"""

import io
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import measured, print_table


def sound(paths):
    flac = ["flac", "-8", "--totally-silent", "--no-padding", "--no-seektable", "--stdout"]
    peers = [len(subprocess.check_output([*flac, path])) for path in paths]
    files, rows = [path.read_bytes() for path in paths], []
    for level in 1, 3, 6:
        measured(max(files, key=len), level)
        sizes, there, back = zip(*(measured(each, level) for each in files), strict=True)
        mean = statistics.mean(size / peer for size, peer in zip(sizes, peers, strict=True))
        speeds = [f"{sum(map(len, files)) / sum(each) / 1e6:.0f}" for each in (there, back)]
        rows.append([str(level), f"{mean:.3f}", f"{sum(sizes) / sum(peers):.3f}", *speeds])
    print_table(["level", "mean over flac -8", "total", "compress", "decompress"], rows)


def images(paths):
    from PIL import Image

    kinds, rows = ["TIFF", "BMP", "TGA"], []
    for path in paths:
        image, sizes = Image.open(path), []
        # An odd width makes BMP pad its rows.
        image = image.convert("L" if image.mode == "L" else "RGB")
        image = image.crop((0, 0, image.width - 1 | 1, image.height))
        image.info = {}
        for kind in ["PPM", *kinds]:
            image.save(file := io.BytesIO(), kind)
            sizes.append(measured(file.getvalue())[0])
        rows.append([path.name, f"{sizes[0]:,}", *(f"{each / sizes[0]:.3f}" for each in sizes[1:])])
    print_table(["image", "PNM, bytes", *kinds], rows)


def _print_models(files):
    rows = []
    for name, data in files:
        size, there, back = measured(data, runs=2)
        speeds = [f"{len(data) / each / 1e6:.0f}" for each in (there, back)]
        rows.append([name, f"{len(data) / 1e6:.1f}", f"{size / len(data):.2%}", *speeds])
    print_table(["file", "MB", "size", "compress", "decompress"], rows)


def _as_gguf(tensors, kind):
    import gguf

    kind = gguf.GGMLQuantizationType[kind]
    with tempfile.TemporaryDirectory() as folder:
        writer = gguf.GGUFWriter(path := Path(folder, "model.gguf"), "llama")
        for name, tensor in tensors.items():
            values = tensor.float().numpy()
            if values.ndim == 2 and not values.shape[1] % 32:
                writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
            else:
                writer.add_tensor(name, values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path.read_bytes()


def gguf(paths):
    from safetensors.torch import load_file

    for path in paths:
        tensors = load_file(path)
        files = ((f"GGUF, {kind}", _as_gguf(tensors, kind)) for kind in ("BF16", "Q8_0", "Q4_0"))
        _print_models([("safetensors", path.read_bytes()), *files])


def onnx(paths):
    _print_models((path.name, path.read_bytes()) for path in paths)


if __name__ == "__main__":
    {each.__name__: each for each in (sound, images, gguf, onnx)}[sys.argv[1]](
        list(map(Path, sys.argv[2:]))
    )
