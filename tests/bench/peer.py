#!/usr/bin/env python3
"""Times PyTorch training a workload on two cores, and prints tokens/s and peak memory as one line of JSON.

Modes: `threads` (one process, two threads), `grouped` (the same, with a mixture's experts in `grouped_mm`), `ddp`
(two replicas) and `1f1b` (torch.distributed.pipelining on two
ranks). All use fused attention, fused AdamW, a fused GELU and gradient clipping. The pipeline leaves tied
embeddings untied and clips stage by stage: less work than a correct run, so any error is in PyTorch's favour. With
--lora-rank, `peft` adapts every linear layer of the blocks, on a base that has the precision's type.
"""
import argparse
import json
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import transformers
from peft import LoraConfig, get_peft_model
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from transformers import AutoConfig, AutoModelForCausalLM

transformers.logging.set_verbosity_error()
# The first step makes the optimizer's state after its activations are freed, so the second still takes new pages.
WARM_UP_STEPS = 2
ONE_PROCESS = ("threads", "grouped")


class Gpt2Slice(torch.nn.Module):
    """Blocks `own`, with the embedding or the head where they belong."""

    def __init__(self, model: torch.nn.Module, own: range, first: bool, last: bool) -> None:
        super().__init__()
        body = model.base_model
        self.blocks = body.h[own.start : own.stop]
        self.embed, self.positions = (body.wte, body.wpe) if first else (None, None)
        self.head = torch.nn.Sequential(body.ln_f, model.lm_head) if last else torch.nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.embed is not None:
            x = self.embed(x) + self.positions(torch.arange(x.shape[1])[None])
        for block in self.blocks:
            x = block(x)
        return self.head(x)


class Skipped(torch.nn.Module):
    def forward(self, x: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return x


class Slice(torch.nn.Module):
    """The same for Llama and its relatives, whose body makes each block's mask and rotation."""

    def __init__(self, model: torch.nn.Module, own: range, first: bool, last: bool) -> None:
        super().__init__()
        self.body, self.head = model.base_model, model.lm_head if last else Skipped()
        self.body.layers = torch.nn.ModuleList(block if index in own else Skipped() for index, block in enumerate(self.body.layers))
        self.input = "input_ids" if first else "inputs_embeds"
        if not first:
            self.body.embed_tokens = None
        if not last:
            self.body.norm = Skipped()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(**{self.input: x}, use_cache=False).last_hidden_state)


def adamw(params: list[torch.nn.Parameter]) -> torch.optim.AdamW:
    groups = [
        {"params": [p for p in params if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in params if p.dim() < 2], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=1e-4, betas=(0.9, 0.95), eps=1e-8, fused=True)


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def model_of(a: argparse.Namespace, config: transformers.PretrainedConfig) -> torch.nn.Module:
    if not a.lora_rank:
        return AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")
    dtype = torch.bfloat16 if a.precision == "bf16" else torch.float32
    # Only the plain attention has gpt-oss's sinks.
    attention, experts = "eager" if config.model_type == "gpt_oss" else "sdpa", "grouped_mm" if a.mode == "grouped" else "eager"
    base = AutoModelForCausalLM.from_pretrained(a.workload, dtype=dtype, attn_implementation=attention, experts_implementation=experts)
    return get_peft_model(base, LoraConfig(r=a.lora_rank, lora_alpha=2 * a.lora_rank, target_modules="all-linear")).get_base_model()


def run(rank: int, a: argparse.Namespace, scratch: str) -> None:
    torch.set_num_threads(2 if a.mode in ONE_PROCESS else 1)
    if a.mode not in ONE_PROCESS:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", init_method=f"file://{scratch}/store", rank=rank, world_size=2)
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(a.workload)
    config.activation_function = "gelu_pytorch_tanh"
    layers, pipelined = config.num_hidden_layers, a.mode == "1f1b"
    part = [(range(a.split), True, False), (range(a.split, layers), False, True)][rank] if pipelined else (range(layers), True, True)
    module = (Gpt2Slice if config.model_type == "gpt2" else Slice)(model_of(a, config), *part)
    params = [p for p in module.parameters() if p.requires_grad]
    optimizer, count = adamw(params), a.batch_size // a.microbatch_size
    tokens = torch.frombuffer(bytearray(a.data.read_bytes()), dtype=torch.int16).long()
    samples = tokens.unfold(0, a.seq_len + 1, a.seq_len)
    if pipelined:
        schedule = Schedule1F1B(PipelineStage(module, rank, 2, torch.device("cpu")), count, loss_fn=cross_entropy)
    elif a.mode == "ddp":
        module = torch.nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True)

    seconds = []
    for batch in samples.split(a.batch_size)[: WARM_UP_STEPS + a.steps]:
        inputs, labels = batch[:, :-1].contiguous(), batch[:, 1:].contiguous()
        start = time.perf_counter()
        # Autocast keeps its copies of the weights for as long as the region lasts.
        with torch.autocast("cpu", torch.bfloat16, enabled=a.precision == "bf16"):
            if pipelined:
                schedule.step(inputs) if rank == 0 else schedule.step(target=labels, return_outputs=False)
            else:
                pairs = list(zip(inputs.chunk(count), labels.chunk(count)))[rank :: 2 if a.mode == "ddp" else 1]
                for i, (x, y) in enumerate(pairs):
                    module.require_backward_grad_sync = i == len(pairs) - 1
                    (cross_entropy(module(x), y) / len(pairs)).backward()
        torch.nn.utils.clip_grad_norm_(params, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if a.mode not in ONE_PROCESS:
            dist.barrier()
        seconds.append(time.perf_counter() - start)
    result = {"seconds": statistics.median(seconds[WARM_UP_STEPS:]), "rss": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}
    Path(scratch, f"{rank}.json").write_text(json.dumps(result))
    if a.mode not in ONE_PROCESS:
        dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", type=Path, help="a folder with a config.json")
    parser.add_argument("data", type=Path, help="a file of uint16 token ids")
    parser.add_argument("--mode", choices=[*ONE_PROCESS, "ddp", "1f1b"], required=True)
    parser.add_argument("--precision", choices=["f32", "bf16"], required=True)
    for name in ("batch-size", "microbatch-size", "seq-len"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--split", type=int, required=True, help="blocks on the pipeline's first rank")
    parser.add_argument("--steps", type=int, required=True, help="timed steps, after those that warm up")
    parser.add_argument("--lora-rank", type=int, default=0, help="the folder must then have weights")
    a = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        mp.spawn(run, (a, scratch), nprocs=1 if a.mode in ONE_PROCESS else 2)
        ranks = [json.loads(p.read_text()) for p in sorted(Path(scratch).glob("*.json"))]
    rate = a.batch_size * a.seq_len / max(r["seconds"] for r in ranks)
    print(json.dumps({"speed": rate, "peak_bytes": max(r["rss"] for r in ranks)}))


if __name__ == "__main__":
    main()
