# On a version tag, attaches wheels and archives to a GitHub release. Nothing goes to a registry.
# This workflow has not run yet: it has only been checked with actionlint.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Check that the tag is the version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

      - name: Install the tools
        run: |
          rustup toolchain install stable --profile minimal --no-self-update
          rustup default stable
          python3 -m venv "$RUNNER_TEMP/tools"
          "$RUNNER_TEMP/tools/bin/pip" install --constraint .ci/requirements.txt maturin uv ziglang==0.17.1
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"

      - name: Build the wheel
        run: maturin build --release --zig --compatibility manylinux2014 --out dist

      - name: Make an archive of the same program
        run: |
          name="foresight-${GITHUB_REF_NAME#v}-$ARCH-linux"
          unzip -j dist/*.whl '*.data/scripts/foresight' -d "$name"
          chmod 755 "$name/foresight"
          cp LICENSE README.md CHANGELOG.md "$name"
          tar -czf "dist/$name.tar.gz" "$name"

      - name: Install the wheel and run the demo
        run: .ci/try-wheel dist/*.whl

      - name: Run the archive's program on glibc 2.17
        run: |
          mkdir unpacked
          tar -xzf dist/*.tar.gz -C unpacked --strip-components=1
          docker run --rm --volume "$PWD/unpacked:/unpacked:ro" "quay.io/pypa/manylinux2014_$ARCH" \
            /unpacked/foresight --version

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true

      - name: Attach the files to a release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum foresight-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes foresight-* SHA256SUMS
