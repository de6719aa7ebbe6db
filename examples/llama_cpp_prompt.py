"""Answers a prompt with a GGUF model. Nothing here names primlet: llama-cpp-python uses it if it was built with it."""

import argparse
import os

from llama_cpp import Llama

parser = argparse.ArgumentParser("scripts/llama-cpp", description=__doc__)
parser.add_argument("model", help="a GGUF file")
parser.add_argument("prompt")
parser.add_argument("--tokens", type=int, default=256, help="the most that the answer may have")
parser.add_argument("--verbose", action="store_true", help="shows llama.cpp's log, with its timings")
chosen = parser.parse_args()

threads = len(os.sched_getaffinity(0))
model = Llama(
    chosen.model, n_ctx=4096, flash_attn=True, n_threads=threads, n_threads_batch=threads, verbose=chosen.verbose
)
messages = [{"role": "user", "content": chosen.prompt}]
for piece in model.create_chat_completion(messages, max_tokens=chosen.tokens, temperature=0, stream=True):
    print(piece["choices"][0]["delta"].get("content", ""), end="", flush=True)
print()
model.close()
