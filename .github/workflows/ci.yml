name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.10
            3.11
            3.13
            3.12
      - name: Leave the sanitizers room in the address space
        run: sudo sysctl vm.mmap_rnd_bits=28
      - run: .ci/run

  # The wheel to publish is built on an old glibc, so that it installs on old clusters.
  wheel:
    runs-on: ubuntu-24.04
    container: quay.io/pypa/manylinux_2_28_x86_64
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: PYTHON=python3.13 .ci/package
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
