"""Answers a prompt with SmolLM2-135M-Instruct, which is written here in plain JAX, on the generated Verilog.

    pip install '.[examples]'
    python examples/chat.py [PROMPT] [--bits 4] [--tokens 8] [--on hls] [--target kv260]
    python examples/chat.py --perplexity FILE

The weights (Apache-2.0) are downloaded from Hugging Face, rounded to 8 or 4 bits, and sent to the device once. The
cache of keys and values stays there. JAX runs each step too, and the exit code is 1 if it clearly prefers other tokens.
"""

import argparse
import json
import sys
from functools import partial
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import hlocc

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
GROUP = 64
"""Weights of 4 bits that share a scale."""
BLOCK = 256
"""Attention reads the cache in blocks of so many positions, and only those blocks that are in use."""
NEAR_TIE = 0.1
"""Logits that are closer than this may change places through the rounding of the cache."""


def quantized(matrix, bits):
    """Integers [outputs, groups, inputs in a group], and a scale for each group. With 8 bits, a row is one group."""
    groups = matrix.astype(np.float32).reshape(len(matrix), -1, GROUP if bits == 4 else matrix.shape[1])
    if bits == 16:
        return groups.astype(jnp.bfloat16), np.ones(groups.shape[:2], jnp.bfloat16)
    peak = np.take_along_axis(groups, abs(groups).argmax(-1, keepdims=True), -1)
    scales = (peak / -8 if bits == 4 else abs(peak) / 127).astype(jnp.bfloat16)
    steps = np.rint(groups / scales.astype(np.float32)).clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    return steps.astype(np.int8).astype(jnp.int4 if bits == 4 else np.int8), scales[..., 0]


def load(bits):
    """The configuration and the weights. Matrices that take the same input are joined."""
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    stored = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))

    def layer(number):
        def joined(*names):
            return np.concatenate([stored[f"model.layers.{number}.{name}.weight"] for name in names])

        return {
            "attention_norm": joined("input_layernorm"),
            "qkv": quantized(joined("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"), bits),
            "out": quantized(joined("self_attn.o_proj"), bits),
            "mlp_norm": joined("post_attention_layernorm"),
            "gate_up": quantized(joined("mlp.gate_proj", "mlp.up_proj"), bits),
            "down": quantized(joined("mlp.down_proj"), bits),
        }

    layers = [layer(number) for number in range(config["num_hidden_layers"])]
    embedding = quantized(stored["model.embed_tokens.weight"], bits)
    return config, {"embedding": embedding, "layers": layers, "norm": stored["model.norm.weight"]}


def empty_cache(config, context):
    """Each layer's keys and values, as [head, position, feature]."""
    shape = config["num_key_value_heads"], context, config["hidden_size"] // config["num_attention_heads"]
    return [[np.zeros(shape, jnp.bfloat16) for _ in "kv"] for _ in range(config["num_hidden_layers"])]


def dequantized(steps, scales):
    weights = steps.astype(jnp.float32) * scales.astype(jnp.float32)[..., None]
    return weights.reshape(*steps.shape[:-2], -1)


def normalized(x, gain, epsilon):
    return x * jax.lax.rsqrt(jnp.mean(x * x) + epsilon) * gain


def rotated(heads, angles):
    first, second = jnp.split(heads, 2, axis=-1)
    cosine, sine = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cosine - second * sine, second * cosine + first * sine], axis=-1)


def attend(queries, keys, values, position):
    """Attention of [head, query, feature] over the positions so far."""
    product = partial(jnp.einsum, preferred_element_type=jnp.float32)
    context, queries = keys.shape[1], (queries / np.sqrt(queries.shape[-1])).astype(keys.dtype)
    blocks = 1 if context == BLOCK else position // BLOCK + 1

    def block_of(array, number, axis):
        return jax.lax.dynamic_slice_in_dim(array, number * BLOCK, BLOCK, axis, allow_negative_indices=False)

    def score(number, scores):
        found = product("hqd,htd->hqt", queries, block_of(keys, number, 1))
        found = jnp.where(number * BLOCK + jnp.arange(BLOCK) <= position, found, -jnp.inf)
        return jax.lax.dynamic_update_slice_in_dim(scores, found, number * BLOCK, 2, allow_negative_indices=False)

    scores = jax.lax.fori_loop(0, blocks, score, jnp.full((*queries.shape[:2], context), -jnp.inf))
    shares = jax.nn.softmax(scores).astype(values.dtype)

    def mix(number, total):
        return total + product("hqt,htd->hqd", block_of(shares, number, 2), block_of(values, number, 1))

    return jax.lax.fori_loop(0, blocks, mix, jnp.zeros(queries.shape))


def step(config, weights, cache, token, position):
    """The logits of the token after this one, and the cache with this one in it."""
    heads, shared, epsilon = config["num_attention_heads"], config["num_key_value_heads"], config["rms_norm_eps"]
    width = config["hidden_size"] // heads
    angles = position * config["rope_theta"] ** -(np.arange(0, width, 2) / width)
    x, updated = dequantized(*(jnp.asarray(part)[token] for part in weights["embedding"])), []
    for layer, old in zip(weights["layers"], cache, strict=True):
        qkv = (dequantized(*layer["qkv"]) @ normalized(x, layer["attention_norm"], epsilon)).reshape(-1, width)
        turned = rotated(qkv[: heads + shared], angles)
        rows = (row[:, None].astype(jnp.bfloat16) for row in (turned[heads:], qkv[heads + shared :]))
        updated.append(
            [
                jax.lax.dynamic_update_slice(a, row, (0, position, 0), allow_negative_indices=False)
                for a, row in zip(old, rows, strict=True)
            ]
        )
        attended = attend(turned[:heads].reshape(shared, -1, width), *updated[-1], position)
        x = x + dequantized(*layer["out"]) @ attended.reshape(-1)
        gate, up = jnp.split(dequantized(*layer["gate_up"]) @ normalized(x, layer["mlp_norm"], epsilon), 2)
        x = x + dequantized(*layer["down"]) @ (jax.nn.silu(gate) * up)
    return dequantized(*weights["embedding"]) @ normalized(x, weights["norm"], epsilon), updated


def perplexity(config, weights, tokens):
    """Of a text, in JAX."""
    run, cache = jax.jit(partial(step, config), donate_argnums=1), empty_cache(config, -(-len(tokens) // BLOCK) * BLOCK)
    losses = []
    for position, (token, following) in enumerate(pairwise(tokens)):
        logits, cache = run(weights, cache, token, position)
        losses.append(-jax.nn.log_softmax(logits)[following])
    return float(np.exp(np.mean(losses)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt", nargs="?", default="What is an FPGA?")
    parser.add_argument("--bits", type=int, default=8, choices=[16, 8, 4], help="of a weight; 16 leaves them bf16")
    parser.add_argument("--tokens", type=int, default=8, help="the most to write")
    parser.add_argument("--context", type=int, default=BLOCK, help=f"the cache's positions, a multiple of {BLOCK}")
    parser.add_argument("--plain", action="store_true", help="continue the prompt's text, with no chat template")
    parser.add_argument("--on", default="rtl", choices=["rtl", "hls", "reference"])
    parser.add_argument("--target", default="fpga")
    parser.add_argument("--perplexity", type=Path, metavar="FILE", help="only measure that of a text, in JAX")
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    config, weights = load(options.bits)
    weights = jax.device_put(weights)
    if options.perplexity:
        tokens = tokenizer.encode(options.perplexity.read_text()).ids
        print(f"{len(tokens)} tokens at {options.bits} bits: perplexity {perplexity(config, weights, tokens):.2f}")
        return 0

    chat = f"<|im_start|>user\n{options.prompt}<|im_end|>\n<|im_start|>assistant\n"
    tokens = tokenizer.encode(options.prompt if options.plain else chat).ids
    given = len(tokens)
    if options.context % BLOCK or not 0 < given <= options.context - options.tokens:
        parser.error(f"the prompt needs a token, and the context must be a multiple of {BLOCK} that holds all tokens")
    model = partial(step, config)
    on_device = hlocc.jit(model, on=options.on, target=options.target, donate_argnums=1, keep=True, host_fallback=False)
    in_jax, cache = jax.jit(model), empty_cache(config, options.context)
    jax_cache, agrees = cache, True
    for position in range(given + options.tokens - 1):
        before, arguments = on_device.stats, (np.int32(tokens[position]), np.int32(position))
        logits, cache = on_device(weights, cache, *arguments)
        expected, jax_cache = in_jax(weights, jax_cache, *arguments)
        logits, expected, after = np.asarray(logits), np.asarray(expected), on_device.stats
        if position + 1 >= given:
            tokens.append(int(logits.argmax()))
            agrees &= bool(expected.max() - expected[tokens[-1]] <= NEAR_TIE)
        print(
            f"{tokenizer.id_to_token(tokens[position + 1]):16} {after.cycles - before.cycles:,} cycles, "
            f"{after.bytes_to_device - before.bytes_to_device:,} bytes sent, "
            f"logits within {abs(logits - expected).max():.4f} of JAX's, "
            f"{'the same' if logits.argmax() == expected.argmax() else 'another'} best token",
            flush=True,
        )
        if position + 1 >= given and tokens[-1] == config["eos_token_id"]:
            break
    print(tokenizer.decode(tokens[given:]))
    return int(not agrees)


if __name__ == "__main__":
    sys.exit(main())
