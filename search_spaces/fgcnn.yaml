# Generated fields in front of the classifiers that the FGCNN paper tried: DNN, DeepFM and IPNN.
architecture:
  fieldwise: false
  fgcnn:
    enabled: true
    depth: {low: 0, high: 4}
  operations:
    attention: false
    cin: false
    cross: false
  fusion:
    depth: 0
