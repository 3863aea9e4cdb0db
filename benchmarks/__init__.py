"""autoctr beside its peers. Run each module from the repository's top level: python -m benchmarks.NAME --help"""
