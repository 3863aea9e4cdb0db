# DCNv2, parallel (Wang et al., 2021)
architecture:
  operations:
    cross: {depth: 2, kind: matrix}
