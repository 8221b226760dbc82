name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last one is the default.
          python-version: |
            3.15
            3.11
      - name: Make room for PyTorch and TensorFlow
        run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android
      # Tests and experiments on real data need GPCAL_DATA, which a hosted runner lacks.
      - run: bash .ci/run
