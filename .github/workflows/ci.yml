# Runs the tests on real Linux, macOS and Windows, and builds the release files. It publishes nothing.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0
  # The TLS library would otherwise need NASM on Windows.
  AWS_LC_SYS_PREBUILT_NASM: 1

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked --no-fail-fast
      - if: ${{ !cancelled() }}
        run: tests/platforms/run

  dist:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-24.04
            targets: x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu
          - os: macos-15
          - os: windows-2025
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .ci/dist target/packages ${{ matrix.targets }}
      - uses: actions/upload-artifact@v4
        with:
          name: mcpdepot-${{ runner.os }}
          path: target/packages

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: docker build --file .ci/Dockerfile --tag mcpdepot .
      - run: docker run --detach --publish 127.0.0.1:15750:5750 mcpdepot
      - run: curl --fail --retry 10 --retry-all-errors http://127.0.0.1:15750/healthz
