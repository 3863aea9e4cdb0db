# Cross layers of every depth and kind beside the DNN.
architecture:
  fieldwise: false
  fgcnn: false
  operations:
    lr: false
    bi_interaction: false
    inner_product: false
    attention: false
    cin: false
    cross:
      enabled: true
      depth: {low: 0, high: 6}
  fusion:
    depth: 0
