"""Times one peer on one workload: python -m benchmarks.peers.networks LIBRARY WORKLOAD_JSON

Each gets its quickest settings: no L2 term, fused Adam, no metrics. `train` is with batches that are ready on the
device, and `shipped` is with the library's own data loader.
"""

import itertools
import sys
import tempfile

import numpy as np
import torch
from torch import nn
from torch.utils import data
from torch.utils._pytree import tree_map

from benchmarks import workload
from benchmarks.peers.eager import EagerNetwork
from benchmarks.workload import DEVICE


def fuxictr(job, folder):
    model, feature_map = fuxictr_model(job, folder)
    from fuxictr.pytorch.dataloaders.npz_dataloader import NpzDataLoader

    ids, labels = job.rows()
    np.savez(f"{folder}/rows.npz", label=labels, **dict(zip(feature_map.features, ids.T)))
    loader = NpzDataLoader(feature_map, f"{folder}/rows.npz", job.batch_size, shuffle=True, num_workers=0)
    return model, loader, lambda batch: model.train_step(batch).item(), model


def fuxictr_model(job, folder, feature_map=None):
    """The package has the layers and the training step. The models of its zoo wire them up like this."""
    from fuxictr.features import FeatureMap
    from fuxictr.pytorch import layers
    from fuxictr.pytorch.models import BaseModel

    if feature_map is None:
        feature_map = FeatureMap("benchmark", folder)
        for i, size in enumerate(job.sizes):
            feature_map.features[f"f{i}"] = {"type": "categorical", "vocab_size": size, "source": ""}
        feature_map.labels = ["label"]
        feature_map.set_column_index()
    n_fields = len(feature_map.features)
    d_flat = n_fields * job.d

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.projections = nn.ModuleList(nn.Linear(job.d, job.d, bias=False) for _ in "qkv")
            self.attend = layers.ScaledDotProductAttention(0)

        def forward(self, x):
            q, k, v = (p(x).view(len(x), n_fields, 2, -1).transpose(1, 2) for p in self.projections)
            return (self.attend(q, k, v, scale=q.shape[-1] ** 0.5)[0].transpose(1, 2).reshape(x.shape) + x).relu()

    class Model(BaseModel):
        def __init__(self):
            super().__init__(
                feature_map, gpu=0 if DEVICE.type == "cuda" else -1, verbose=0, model_root=folder, metrics=[]
            )
            self.embedding = layers.FeatureEmbedding(feature_map, job.d)
            units = [job.width] * job.depth
            self.dnn = layers.MLP_Block(d_flat, units, output_dim=1, dropout_rates=job.dropout, batch_norm=True)
            self.lr = layers.LogisticRegression(feature_map) if job.model == "xdeepfm" else None
            self.side = None
            if job.model == "dcnv2":
                self.side = nn.Sequential(
                    nn.Flatten(), layers.CrossNetV2(d_flat, job.cross_depth), nn.Linear(d_flat, 1)
                )
            elif job.model == "xdeepfm":
                self.side = layers.CompressedInteractionNet(n_fields, list(job.cin), output_dim=1)
            elif job.model == "autoint":
                blocks = [Attention() for _ in range(job.attention_depth)]
                self.side = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(d_flat, 1))
            self.model_to_device()
            self.compile("adam", "binary_crossentropy", 1e-3)
            self.optimizer, self._max_gradient_norm = torch.optim.Adam(self.parameters(), fused=True), 10

        def forward(self, batch):
            inputs = self.get_inputs(batch)
            fields = self.embedding(inputs)
            logits = self.dnn(fields.flatten(1))
            logits = logits + self.side(fields) if self.side else logits
            return {"y_pred": self.output_activation(logits + self.lr(inputs) if self.lr else logits)}

    return Model(), feature_map


def deepctr(job, folder):
    sys.modules["requests"] = type(sys)("requests")  # or it asks PyPI for its latest version on import
    from deepctr_torch import inputs, models

    columns = [inputs.SparseFeat(f"f{i}", size, job.d) for i, size in enumerate(job.sizes)]
    usual = {"dnn_hidden_units": [job.width] * job.depth, "dnn_dropout": job.dropout, "dnn_use_bn": True}
    usual |= {"l2_reg_embedding": 0, "device": str(DEVICE)}
    if job.model == "dnn":
        model = models.WDL([], columns, l2_reg_linear=0, **usual)
    elif job.model == "dcnv2":
        model = models.DCN([], columns, job.cross_depth, "matrix", l2_reg_linear=0, l2_reg_cross=0, **usual)
    elif job.model == "xdeepfm":
        cin = {"cin_layer_size": job.cin, "cin_split_half": False, "cin_activation": "linear"}
        model = models.xDeepFM(columns, columns, l2_reg_linear=0, **cin, **usual)
    else:
        model = models.AutoInt([], columns, job.attention_depth, 2, **usual)
    ids, labels = job.rows()
    return _plain(model, data.TensorDataset(torch.tensor(ids).float(), torch.tensor(labels)), job)


def rechub(job, folder):
    from torch_rechub.basic.features import SparseFeature
    from torch_rechub.models import ranking
    from torch_rechub.utils.data import TorchDataset

    features = [SparseFeature(f"f{i}", size, job.d) for i, size in enumerate(job.sizes)]
    mlp = {"dims": [job.width] * job.depth, "dropout": job.dropout}
    if job.model == "dcnv2":
        model = ranking.DCNv2(features, job.cross_depth, mlp, use_low_rank_mixture=False)
    else:
        model = ranking.AutoInt(features, [], job.attention_depth, 2, mlp_params=mlp)
    ids, labels = job.rows()
    return _plain(model, TorchDataset({f.name: column for f, column in zip(features, ids.T)}, labels), job)


def eager(job, folder):
    return _plain(EagerNetwork(job), data.TensorDataset(*map(torch.tensor, job.rows())), job)


def _plain(model, rows, job):
    """The loop of these libraries' `fit`."""
    optimiser = torch.optim.Adam(model.to(DEVICE).parameters(), fused=True)

    def step(batch):
        inputs, labels = _on_device(batch)
        optimiser.zero_grad()
        loss = nn.functional.binary_cross_entropy(model(inputs).view(-1), labels)
        (loss + model.auxiliary_loss(labels) if job.model == "non" else loss).backward()
        optimiser.step()
        return loss.item()

    return model, data.DataLoader(rows, job.batch_size, shuffle=True), step, lambda batch: model(_on_device(batch[0]))


def _on_device(batch):
    return tree_map(lambda tensor: tensor.to(DEVICE), batch)


LIBRARIES = {"FuxiCTR": fuxictr, "DeepCTR-Torch": deepctr, "torch-rechub": rechub, "eager PyTorch": eager}


def measure(job):
    with tempfile.TemporaryDirectory() as folder:
        model, loader, step, score = LIBRARIES[sys.argv[1]](job, folder)
        ready = itertools.cycle(list(map(_on_device, itertools.islice(loader, 4))))
        seconds = {"train": workload.seconds_each(step, ready)}
        seconds["shipped"] = workload.seconds_each(step, workload.endless(loader))
        with torch.no_grad():
            model.eval()
            return seconds | {"score": workload.seconds_each(score, ready)}


if __name__ == "__main__":
    workload.main(measure)
