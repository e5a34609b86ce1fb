"""`python -m benchmarks [GROUP ...]` times us and a peer on the same work, and checks that the results agree."""

import sys
from importlib import import_module
from itertools import chain

import torch
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table

GROUPS = ("experiment", "training", "optimisers", "restoration", "counts", "transport", "guidance", "planning")

if unknown := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"Unknown group {unknown.pop()!r}. Available: {', '.join(GROUPS)}.")
torch.set_num_threads(1)
groups = [import_module(f"benchmarks.{group}") for group in sys.argv[1:] or GROUPS]
# Idle threads spin on after a product outside `best_of`, and the next timed call would be charged for them.
# The limit reaches only libraries that are loaded, so it follows the imports.
with threadpool_limits(1):
    print_table(chain.from_iterable(group.rows() for group in groups))
