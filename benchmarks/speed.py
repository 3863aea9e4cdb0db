"""Training and scoring speed beside the peers, on synthetic rows. It uses the GPU if there is one."""

import argparse
import json
import statistics
import sys

from benchmarks import common
from benchmarks.workload import MODELS, SHAPES

PEERS = {
    "dnn": ["FuxiCTR", "DeepCTR-Torch"],
    "dcnv2": ["FuxiCTR", "DeepCTR-Torch", "torch-rechub"],
    "xdeepfm": ["FuxiCTR", "DeepCTR-Torch"],
    "autoint": ["FuxiCTR", "DeepCTR-Torch", "torch-rechub"],
    "fgcnn": ["eager PyTorch"],
    "non": ["eager PyTorch"],
}


def compare(shapes, models, python):
    common.header(
        *("Shape", "Model", "Train rows/s", "Fastest peer", "Its rows/s", "Ratio", "Ratio, batches ready"),
        *("Matmul share", "Score rows/s", "Ratio", "Peak GB", "Peer's GB"),
    )
    ratios = []
    for shape in shapes:
        for model in models:
            job = json.dumps(SHAPES[shape] | {"model": model})
            own = common.call(sys.executable, "benchmarks.own_step", job)
            peers = {name: common.call(python, "benchmarks.peers.networks", name, job) for name in PEERS[model]}
            print(shape, model, peers, file=sys.stderr)
            fastest = max(peers, key=lambda name: peers[name]["shipped"])
            best = {key: max(peer[key] for peer in peers.values()) for key in ("shipped", "train", "score")}
            ratios.append(own["train"] / best["shipped"])
            common.row(
                *(shape, model, f"{own['train']:,.0f}", fastest, f"{best['shipped']:,.0f}", f"{ratios[-1]:.1f}×"),
                *(f"{own['train'] / best['train']:.1f}×", f"{own['train'] / own['matmuls']:.0%}"),
                *(f"{own['score']:,.0f}", f"{own['score'] / best['score']:.1f}×"),
                *(f"{figures['peak_bytes'] / 1e9:.1f}" for figures in (own, peers[fastest])),
            )
    print(f"\nGeometric mean of the training ratios: {statistics.geometric_mean(ratios):.1f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    compare(arguments.shapes, arguments.models, common.peers_python())
