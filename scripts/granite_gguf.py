"""Convert Granite 4.0 350M from Hugging Face's files to one Q8_0 GGUF file, which Ollama's importer cannot do.

scripts/stack.py runs this, in an environment that has gguf and safetensors: granite_gguf.py FOLDER OUTPUT
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import safetensors

# The checkpoint calls itself a hybrid with experts, but has only attention layers and no experts.
ARCHITECTURE = gguf.MODEL_ARCH.GRANITE
Q8_0 = gguf.GGMLQuantizationType.Q8_0


def describe(writer: gguf.GGUFWriter, config: dict) -> None:
    setters = {
        "vocab_size": writer.add_vocab_size,
        "max_position_embeddings": writer.add_context_length,
        "num_hidden_layers": writer.add_block_count,
        "hidden_size": writer.add_embedding_length,
        "shared_intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rope_theta": writer.add_rope_freq_base,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "embedding_multiplier": writer.add_embedding_scale,
        "attention_multiplier": writer.add_attention_scale,
        "residual_multiplier": writer.add_residual_scale,
        "logits_scaling": writer.add_logit_scale,
    }
    for key, setter in setters.items():
        setter(config[key])
    writer.add_name("Granite 4.0 350M")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = [gguf.TokenType.NORMAL] * len(ids)
    for token in added:
        # Servers hide control tokens, and <tool_call> must reach their parsers.
        kinds[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(kinds)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")  # llama.cpp's name for the way that Granite splits words
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)  # also adds the chat template


def read_tensors(file: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Gives float32 tensors, under the names and in the parts that a Llama checkpoint has."""
    for name, stored in sorted(safetensors.deserialize(file.read_bytes())):
        raw = np.frombuffer(stored["data"], np.uint8)
        tensor = gguf.dequantize(raw, gguf.GGMLQuantizationType[stored["dtype"]]).reshape(stored["shape"])
        if "shared_mlp.input_linear" in name:
            middle = len(tensor) // 2
            yield name.replace("shared_mlp.input_linear", "mlp.gate_proj"), tensor[:middle]
            yield name.replace("shared_mlp.input_linear", "mlp.up_proj"), tensor[middle:]
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), tensor


def interleaved(matrix: np.ndarray, head_size: int) -> np.ndarray:
    """Puts row i of each head next to row i + head_size / 2, as llama.cpp's rotary embedding expects."""
    order = np.arange(head_size).reshape(2, -1).T.ravel()
    return matrix.reshape(-1, head_size, matrix.shape[1])[:, order].reshape(matrix.shape)


def convert(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    describe(writer, config)
    add_tokenizer(writer, folder)
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for source, tensor in read_tensors(folder / "model.safetensors"):
        name = names[source.removesuffix(".weight")] + ".weight"
        rows = interleaved(tensor, head_size) if name.endswith(("attn_q.weight", "attn_k.weight")) else tensor
        if rows.ndim == 2:
            writer.add_tensor(name, gguf.quantize(rows, Q8_0), raw_dtype=Q8_0)
        else:
            writer.add_tensor(name, rows)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
