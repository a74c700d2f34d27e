#!/usr/bin/env python3
"""Writes a workload's model with random bfloat16 weights, as a published one is stored: random_weights.py WORKLOAD OUT."""
import sys

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM

transformers.logging.disable_progress_bar()
torch.manual_seed(0)
AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(sys.argv[1]), dtype=torch.bfloat16).save_pretrained(sys.argv[2])
