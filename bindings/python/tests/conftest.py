"""Keeps the tests on the CPU. Only the jobs of `test_gpu.py` are shown any GPU."""

import os

import launching  # noqa: F401 (it notes which GPUs are visible)

os.environ["CUDA_VISIBLE_DEVICES"] = ""
