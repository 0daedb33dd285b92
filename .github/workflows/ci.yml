name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.script }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        # The long searches run once a week.
        script: ${{ fromJSON(github.event_name == 'schedule' && '["tests/soak", "tests/fuzz", "tests/upgrade"]' || '[".ci/run"]') }}
    steps:
      - uses: actions/checkout@v4
        with:
          # `buf breaking` reads an earlier commit.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - name: Use the runner's conda and Chrome
        run: |
          echo "$CONDA/condabin" >>"$GITHUB_PATH"
          echo "CHROMIUM=$(command -v google-chrome)" >>"$GITHUB_ENV"
      - run: ${{ matrix.script }}
      - uses: actions/upload-artifact@v4
        if: matrix.script == '.ci/run'
        with:
          name: packages
          path: target/packages
