"""How to launch a kernel, and what a binary or a compiler log holds."""
