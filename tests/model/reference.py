"""The network's equations as slow loops over one row. They read a module's parameters and nothing else of it.

A row's fields are a list of vectors.
"""

from itertools import combinations

import torch
from torch import cat, stack


def linears(module):
    return [m for m in module.modules() if hasattr(m, "weight")]


def dense(layer, x):
    return layer.weight @ x + (0 if layer.bias is None else layer.bias)


def own_dense(layer, field, x):
    return x @ layer.weight[field] + layer.bias[field, 0]


def normalised(norm, x):
    return (x - norm.mean) / (norm.variance + 1e-5).sqrt() * norm.weight + norm.bias


def lr(module, settings, weights):
    return sum(weights)


def bi_interaction(module, settings, e):
    return sum((a * b for a, b in combinations(e, 2)), 0 * e[0]) / len(e)


def inner_product(module, settings, e):
    return stack([a @ b for a, b in combinations(e, 2)] or [e[0] @ e[0]])


def cross(module, settings, e):
    x = x0 = cat(e)
    for depth in range(settings.depth):
        if settings.kind == "vector":
            x = x0 * (module.weight[depth] @ x) + module.bias[depth] + x
        elif settings.kind == "matrix":
            x = x0 * dense(module.layers[depth], x) + x
        elif settings.kind == "gated":
            value, gate = dense(module.layers[depth], x).view(2, -1)
            x = x0 * value / (1 + (-gate).exp()) + x
        elif settings.kind == "qnn":
            x = x * sum(term.relu() for term in dense(module.layers[depth], x).view(2, -1)) + x
        else:
            down, up = module.layers[depth]
            x = x0 * (up.weight @ down.weight @ x + up.bias) + x
    return x


def cin(module, settings, e):
    maps, pooled = e, []
    for layer in module.layers:
        weights = layer.weight.view(settings.n_maps, len(maps), len(e))
        maps = [sum(w[i, j] * a * b for i, a in enumerate(maps) for j, b in enumerate(e)) for w in weights]
        pooled += [one.sum() for one in maps]
    return stack(pooled)


def attention(module, settings, e):
    for layer in module.layers:
        query, key, value, residual = layer.weight.view(4, settings.n_heads, settings.d_head, -1)
        attended = []
        for own in e:
            heads = []
            for h in range(settings.n_heads):
                affinities = [((query[h] @ own) @ (key[h] @ other) / settings.d_head**0.5).exp() for other in e]
                mixed = sum(a * (value[h] @ other) for a, other in zip(affinities, e)) / sum(affinities)
                heads.append(mixed + residual[h] @ own)
            attended.append(cat(heads).relu())
        e = attended
    return stack(e).T.flatten()


OPERATIONS = {f.__name__: f for f in (lr, bi_interaction, inner_product, cross, cin, attention)}


def fieldwise(module, settings, fields):
    gated = []
    for i, e in enumerate(fields):
        *hidden, last = linears(module.mlp)
        h = e
        for layer in hidden:
            h = own_dense(layer, i, h).relu()
        h = own_dense(last, i, h)
        if settings.gate == "learned":
            g = own_dense(module.chooser, i, cat([h, e])).sigmoid()
            gated.append(g * h + (1 - g) * e)
        else:
            gated.append({"concat": cat([h, e]), "product": h * e, "sum": h + e}[settings.gate])
    return gated


def fgcnn(module, settings, e):
    maps, new = [field.unsqueeze(1) for field in e], []  # each [D, maps]
    for convolution, recombination in zip(module.convolutions, module.recombinations):
        convolved = []
        for centre in range(len(maps)):
            reads = [(k, centre + k - (settings.kernel - 1) // 2) for k in range(settings.kernel)]
            total = sum(maps[i] @ convolution.weight[k] for k, i in reads if 0 <= i < len(maps))
            convolved.append((total + convolution.bias).tanh())
        maps = [stack(convolved[i : i + 2]).amax(0) for i in range(0, len(convolved), 2)]
        x = cat(maps, dim=1).flatten()
        for layer in linears(recombination):
            x = dense(layer, x).tanh()
        new += list(x.view(len(e[0]), -1).T)
    return new


def mlp(module, x):
    hidden = []
    for linear, *norm, _ in module.layers:
        x = dense(linear, x)
        hidden.append(x := (normalised(norm[0], x) if norm else x).relu())
    return hidden


def target_attention(module, query, items):
    def scaled(row):
        return row / (row.square().mean() + 1e-6).sqrt()

    first = cat([module.from_query.weight, module.from_item.weight, module.from_product.weight], dim=1)
    total = 0
    for item in items:
        q, k = scaled(query), scaled(item)
        weight = dense(module.output, (first @ cat([q, k, q * k]) + module.from_query.bias).relu())
        total = total + weight * (item + module.offset)
    return total


def embedding(module, architecture, shapes, ids, numbers):
    fields, rest, numbers = [], ids.tolist(), numbers.flatten()
    for place, shape in enumerate(shapes):
        own, rest = [module.table[i] for i in rest[: shape.width] if i], rest[shape.width :]
        vector = sum(own) / (len(own) if architecture.pooling == "mean" else 1)
        if size := len(shape.numbers):
            first, second = linears(module.from_numbers if size == 2 else module.from_histories)
            index = sum(len(earlier.numbers) == size for earlier in shapes[:place])
            vector = vector + own_dense(second, index, own_dense(first, index, numbers[:size]).relu())
            numbers = numbers[size:]
        if architecture.target_attention and shape.candidate is not None:
            index = sum(earlier.width > 1 for earlier in shapes[:place])
            vector = vector + target_attention(module.attentions[str(index)], module.table[ids[shape.candidate]], own)
        fields.append(vector)
    return fields


def network(module, architecture, shapes, ids, numbers):
    """The logit and the hidden layers."""
    wide = stack(embedding(module.embedding, architecture, shapes, ids, numbers))
    tables = {name: list(part) for name, part in zip(module.blocks, wide.split(list(module.blocks.values()), dim=1))}
    e = tables["fields"]
    if architecture.embedding_norm:
        e = list(normalised(module.norm, cat(e)).view(len(e), -1))
    if architecture.fieldwise:
        e = fieldwise(module.fieldwise, architecture.fieldwise, e)
    if architecture.fgcnn:
        e = e + fgcnn(module.fgcnn, architecture.fgcnn, tables["fgcnn"] if architecture.fgcnn.own_table else e)
    outputs = {
        name: OPERATIONS[name](module.operations[name], settings, tables["lr"] if name == "lr" else e)
        for name, settings in architecture.operations.items()
    }
    hidden = mlp(module.dnn, cat([*e, outputs.pop("inner_product", torch.empty(0))]))
    fused = cat([hidden[-1], *outputs.values()])
    more = mlp(module.fusion, fused)
    return dense(module.head, more[-1] if more else fused)[0], hidden + more
