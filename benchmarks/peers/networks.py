"""One peer on one workload: python -m benchmarks.peers.networks LIBRARY WORKLOAD_JSON

An epoch is the library's own call, with its own loader and its quickest settings: no L2 term, fused Adam, no metrics.
Scoring gets batches that are ready on the device. Each function gives the model, its epoch, and those batches.
"""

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
    model._total_steps, model._eval_steps, model._stop_training = 0, sys.maxsize, False  # as `fit` would set them
    return model, lambda: model.train_epoch(loader), list(loader)


def fuxictr_model(job, folder, feature_map=None, **settings):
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
            gpu = 0 if DEVICE.type == "cuda" else -1
            super().__init__(feature_map, gpu=gpu, verbose=0, model_root=folder, metrics=["AUC"], **settings)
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
            self.reset_parameters()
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
    model.compile(torch.optim.Adam(model.parameters(), fused=True), "binary_crossentropy")
    by_name = {column.name: own for column, own in zip(columns, ids.T)}
    batches = torch.tensor(ids).float().split(job.batch_size)
    return model, lambda: model.fit(by_name, labels, job.batch_size, verbose=0), batches


def rechub(job, folder):
    from torch_rechub.basic.features import SparseFeature
    from torch_rechub.models import ranking
    from torch_rechub.trainers import CTRTrainer
    from torch_rechub.utils.data import TorchDataset

    features = [SparseFeature(f"f{i}", size, job.d) for i, size in enumerate(job.sizes)]
    mlp = {"dims": [job.width] * job.depth, "dropout": job.dropout}
    if job.model == "dcnv2":
        model = ranking.DCNv2(features, job.cross_depth, mlp, use_low_rank_mixture=False)
    else:
        model = ranking.AutoInt(features, [], job.attention_depth, 2, mlp_params=mlp)
    ids, labels = job.rows()
    rows = TorchDataset({feature.name: column for feature, column in zip(features, ids.T)}, labels)
    loader = data.DataLoader(rows, job.batch_size, shuffle=True)
    trainer = CTRTrainer(model, optimizer_params={"fused": True}, device=str(DEVICE), model_path=folder)
    return model, lambda: trainer.train_one_epoch(loader), [inputs for inputs, _ in loader]


def eager(job, folder):
    model = EagerNetwork(job).to(DEVICE)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    ids, labels = (torch.tensor(own, device=DEVICE) for own in job.rows())

    def epoch():
        for rows in torch.randperm(len(labels), device=DEVICE).split(job.batch_size):
            optimiser.zero_grad()
            loss = nn.functional.binary_cross_entropy(model(ids[rows]).view(-1), labels[rows])
            (loss + model.auxiliary_loss(labels[rows]) if job.model == "non" else loss).backward()
            optimiser.step()

    return model, epoch, ids.split(job.batch_size)


LIBRARIES = {"FuxiCTR": fuxictr, "DeepCTR-Torch": deepctr, "torch-rechub": rechub, "eager PyTorch": eager}


def prepare(job, folder):
    model, epoch, batches = LIBRARIES[sys.argv[1]](job, folder)
    ready = tree_map(lambda tensor: tensor.to(DEVICE), batches)

    def train():
        model.train()
        epoch()

    def score():
        model.eval()
        with torch.no_grad():
            for batch in ready:
                model(batch)

    return {"train": train, "score": score}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        workload.serve(lambda job: prepare(job, scratch))
