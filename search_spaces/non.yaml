# The choices of the NON paper: the gate, the set of operations, the fusion network and the auxiliary losses.
architecture:
  fieldwise: true
  fgcnn: false
  operations:
    inner_product: false
    cin: false
    cross: false
  fusion:
    depth: {low: 1, high: 2}
