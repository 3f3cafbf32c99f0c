"""Writes the models that onnxruntime.cc times. Usage: onnx_models.py FOLDER."""

import shutil
import sys
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from torch import nn


def main(folder: Path) -> None:
    encoder = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(encoder, folder / "minilm.onnx")
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    torch.onnx.export(resnet, (torch.zeros(1, 3, 224, 224),), folder / "resnet.onnx", verbose=False)
    torch.manual_seed(0)
    layers = nn.Linear(12, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4)
    policy = nn.Sequential(*layers).eval()
    torch.onnx.export(policy, (torch.zeros(12),), folder / "policy.onnx", verbose=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
