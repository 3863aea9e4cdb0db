"""FGCNN and NON as their papers describe them, in plain PyTorch, for want of a peer with the same networks."""

import torch
from torch import nn

FGCNN_DEPTH, KERNEL, N_FILTERS, N_NEW_MAPS = 3, 7, 6, 1
D_FIELDWISE, D_FUSION = 32, 128


def _mlp(d_in, width, depth, dropout):
    return nn.ModuleList(
        nn.Sequential(nn.Linear(d, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(dropout))
        for d in [d_in] + [width] * (depth - 1)
    )


class EagerNetwork(nn.Module):
    def __init__(self, job):
        super().__init__()
        self.is_non, n, d = job.model == "non", len(job.sizes), job.d
        self.register_buffer("offsets", torch.tensor([0, *job.sizes[:-1]]).cumsum(0))
        self.table = nn.Embedding(sum(job.sizes), d)
        self.second_table = nn.Embedding(sum(job.sizes), 1 if self.is_non else d)
        for table in (self.table, self.second_table):
            nn.init.normal_(table.weight, std=0.01)
        if self.is_non:
            shapes = [(d, D_FIELDWISE), (D_FIELDWISE, d), (2 * d, d)]
            self.weights = nn.ParameterList(0.1 * torch.randn(n, *shape) for shape in shapes)
            self.biases = nn.ParameterList(torch.zeros(n, 1, d_out) for _, d_out in shapes)
            self.projections = nn.ModuleList(nn.Linear(d, d, bias=False) for _ in range(4))
            self.dnn = _mlp(n * d, job.width, job.depth, job.dropout)
            self.fusion = _mlp(job.width + 1 + d + n * d, D_FUSION, 1, job.dropout)
            self.heads = nn.ModuleList(nn.Linear(width, 1) for width in [job.width] * job.depth + [D_FUSION])
        else:
            self.convolutions, self.recombinations, n_all = nn.ModuleList(), nn.ModuleList(), n
            for n_in in [1] + [N_FILTERS] * (FGCNN_DEPTH - 1):
                convolution = nn.Conv2d(n_in, N_FILTERS, (KERNEL, 1), padding=(KERNEL // 2, 0))
                self.convolutions.append(nn.Sequential(convolution, nn.Tanh(), nn.MaxPool2d((2, 1), ceil_mode=True)))
                n = -(-n // 2)
                self.recombinations.append(nn.Linear(n * d * N_FILTERS, n * d * N_NEW_MAPS))
                n_all += n * N_NEW_MAPS
            self.register_buffer("pairs", torch.triu_indices(n_all, n_all, 1))
            self.dnn = _mlp(n_all * d + self.pairs.shape[1], job.width, job.depth, job.dropout)
        self.head = nn.Linear(D_FUSION if self.is_non else job.width, 1)

    def forward(self, ids):
        fields, second = self.table(ids + self.offsets), self.second_table(ids + self.offsets)
        return self.head(self._non(fields, second) if self.is_non else self._fgcnn(fields, second)).sigmoid()

    def auxiliary_loss(self, labels):
        guesses = (head(hidden).view(-1) for head, hidden in zip(self.heads, self.hidden))
        return 0.1 * sum(nn.functional.binary_cross_entropy_with_logits(guess, labels) for guess in guesses)

    def _fgcnn(self, fields, second):
        maps, new = second.unsqueeze(1), []
        for convolution, recombination in zip(self.convolutions, self.recombinations):
            maps = convolution(maps)
            new.append(recombination(maps.flatten(1)).tanh().view(len(fields), -1, fields.shape[2]))
        fields = torch.cat([fields, *new], dim=1)
        x = torch.cat([fields.flatten(1), (fields @ fields.mT)[:, self.pairs[0], self.pairs[1]]], dim=1)
        return [x := layer(x) for layer in self.dnn][-1]

    def _non(self, fields, weights):
        e = fields.transpose(0, 1)
        h = (e @ self.weights[0] + self.biases[0]).relu() @ self.weights[1] + self.biases[1]
        gate = (torch.cat([h, e], dim=2) @ self.weights[2] + self.biases[2]).sigmoid()
        fields = (gate * h + (1 - gate) * e).transpose(0, 1)
        q, k, v, residual = (p(fields).unflatten(2, (2, -1)).transpose(1, 2) for p in self.projections)
        attended = ((q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v + residual).relu().flatten(1)
        x = fields.flatten(1)
        self.hidden = [x := layer(x) for layer in self.dnn]
        pairs = (fields.sum(1) ** 2 - (fields**2).sum(1)) / 2
        self.hidden.append(self.fusion[0](torch.cat([x, weights.sum(1), pairs, attended], dim=1)))
        return self.hidden[-1]
