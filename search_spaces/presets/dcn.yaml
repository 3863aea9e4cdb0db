# Deep & Cross (Wang et al., 2017)
architecture:
  operations:
    cross: {depth: 3, kind: vector}
