"""Tokens a second for seeded weights in SmolLM2-135M's shape, alone or beside llama.cpp.

    python benchmarks/transformer_speed.py [--streams 1 8] [--threads 2] [--device cuda]
    python benchmarks/transformer_speed.py --llama-cpp PATH/llama-batched-bench

Each stream first reads a prompt, as an encoder does, and then single tokens, as a decoder does.
kraft computes the logits of every token, and llama.cpp only the last of a prompt's. It gets the
same weights in Q8_0.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import timed

from kraft.models.llm.walk import positions_per_pass
from kraft.models.transformer.pattern import Pattern

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from language_models import SMOL_SHAPED, float_tensors, seeded_model, some_tokens

PROMPT, STEPS = 320, 64
DENSE = Pattern(16, 24, 0, 0, 24)


def kraft_speeds(transformer, count, threads):
    streams = transformer.streams(DENSE, count, PROMPT + STEPS, threads)
    rows = transformer.logits_at_once // transformer.shape.vocabulary

    def read(length, stride):
        for tokens in np.hsplit(some_tokens(count, length), range(stride, length, stride)):
            states = streams.advance(tokens).reshape(tokens.size, -1)
            for first in range(0, len(states), rows):
                streams.logits(states[first : first + rows])

    phases = (PROMPT, positions_per_pass(transformer, count)), (STEPS, 1)
    return [count * length / timed(read, length, stride)[1] for length, stride in phases]


def write_gguf(path):
    import gguf

    config, writer = SMOL_SHAPED, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in float_tensors(config).items():
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.ndim == 2 else "F32"]
        stored = gguf.quantize(tensor.numpy(), kind)
        writer.add_tensor(names.get_name(name, [".weight"]), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp_speeds(program, model, count, threads):
    sizes = {"-npp": PROMPT, "-ntg": STEPS, "-npl": count, "-c": 512 * count}
    options = sizes | {"-m": model, "-t": threads, "-tb": threads, "--output-format": "jsonl"}
    command = [program, *(str(each) for pair in options.items() for each in pair)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    result = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    return result["speed_pp"], result["speed_tg"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--llama-cpp")
    arguments = parser.parse_args()
    transformer, threads = (
        seeded_model(SMOL_SHAPED, arguments.device).transformer,
        arguments.threads,
    )
    transformer.streams(DENSE, 1, 1).advance(some_tokens(1, 1))  # This loads the kernel.
    print("| program | streams | prompt | single tokens |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        runs = {"kraft": lambda count: kraft_speeds(transformer, count, threads)}
        if program := arguments.llama_cpp:
            write_gguf(model := Path(folder, "seeded.gguf"))
            runs["llama.cpp"] = lambda count: llama_cpp_speeds(program, model, count, threads)
        for count in arguments.streams:
            for name, run in runs.items():
                print(
                    "| {} | {} | {:,.0f} | {:,.0f} |".format(name, count, *run(count)), flush=True
                )


if __name__ == "__main__":
    main()
