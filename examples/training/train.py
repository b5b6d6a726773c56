"""Fits a small network with Ray Train, and goes on from its last checkpoint after a lost machine."""

import argparse
import hashlib
import os
import tempfile
from pathlib import Path

import ray.train
import torch
from ray.train.torch import TorchTrainer, prepare_model


def batch(step, rank):
    """The data depends only on the step, so a resumed run sees what an undisturbed one would."""
    inputs = torch.randn(32, 8, generator=torch.Generator().manual_seed(step * 1000 + rank))
    return inputs, inputs.sum(dim=1, keepdim=True).sin()


def train(config):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
    model, done = prepare_model(network), 0
    optimizer = torch.optim.Adam(model.parameters(), lr=config["lr"])
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            state = torch.load(Path(folder, "state.pt"))
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]

    rank, device = ray.train.get_context().get_world_rank(), ray.train.torch.get_device()
    for step in range(done + 1, config["steps"] + 1):
        inputs, targets = (tensor.to(device) for tensor in batch(step, rank))
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        if step % config["every"] == 0 or step == config["steps"]:
            with tempfile.TemporaryDirectory() as folder:
                state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
                torch.save(state, Path(folder, "state.pt"))
                checkpoint = ray.train.Checkpoint.from_directory(folder) if rank == 0 else None
                ray.train.report({"step": step, "loss": loss.item()}, checkpoint)


def main():
    parser = argparse.ArgumentParser()
    for name, default in {"steps": 1000, "every": 100, "lr": 0.01, "workers": 2, "gpus": 0}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    result = TorchTrainer(
        train,
        train_loop_config=vars(options),
        scaling_config=ray.train.ScalingConfig(num_workers=options.workers, use_gpu=bool(options.gpus)),
        run_config=ray.train.RunConfig(
            name=os.environ["RAYFORM_RUN_ID"],
            storage_path=os.environ["RAYFORM_CHECKPOINTS"],
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=2),
        ),
    ).fit()
    with result.checkpoint.as_directory() as folder:
        weights = torch.load(Path(folder, "state.pt"), map_location="cpu")["network"].values()
    digest = hashlib.sha256(str([tensor.tolist() for tensor in weights]).encode()).hexdigest()[:16]
    print(
        f"Trained to step {result.metrics['step']}, with loss {result.metrics['loss']:.4f}. Weights: {digest}"
    )


if __name__ == "__main__":
    main()
