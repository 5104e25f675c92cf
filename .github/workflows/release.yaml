name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  chart:
    runs-on: ubuntu-24.04
    outputs:
      image: ${{ steps.names.outputs.repository }}:${{ steps.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - id: names
        name: Check that the tag, the crates and the manifests agree
        run: |
          version=${GITHUB_REF_NAME#v}
          expect() { grep -qF -- "$1" "$2" || { echo "::error file=$2::expected $1"; exit 1; }; }
          expect "version = \"$version\"" <(sed -n '/^\[workspace.package\]/,/^$/p' Cargo.toml)
          expect "appVersion: $version" charts/descheduler/Chart.yaml
          for kind in job cronjob deployment; do
            expect "image: descheduler:$version" "deploy/$kind/$kind.yaml"
          done
          echo "version=$version" >> "$GITHUB_OUTPUT"
          # Registries take lower case only.
          echo "repository=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"
      - name: Package the chart with the released image as its default
        env:
          REPOSITORY: ${{ steps.names.outputs.repository }}
          VERSION: ${{ steps.names.outputs.version }}
        run: |
          sed -i "s|^  repository: descheduler$|  repository: $REPOSITORY|" charts/descheduler/values.yaml
          for values in charts/descheduler/ci/*-values.yaml; do
            helm lint --strict charts/descheduler --values "$values"
          done
          helm package charts/descheduler --version "$VERSION" --app-version "$VERSION"
      - uses: actions/upload-artifact@v4
        with:
          name: chart
          path: descheduler-*.tgz
          if-no-files-found: error

  image:
    needs: chart
    strategy:
      matrix:
        # Native runners, because rustc is slow under emulation.
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.chart.outputs.image }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - name: Build
        run: docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$IMAGE" .
      - name: Check that it starts with a read-only root
        run: docker run --rm --read-only --network none "$IMAGE" /bin/descheduler plan --demo
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: docker push "$IMAGE"

  publish:
    needs: [chart, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.chart.outputs.image }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: chart
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join both architectures under one tag
        run: docker buildx imagetools create --tag "$IMAGE" "$IMAGE-amd64" "$IMAGE-arm64"
      - name: Create the release with the chart attached
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          flags=(--repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes --notes "Image: $IMAGE")
          if [[ $GITHUB_REF_NAME == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" descheduler-*.tgz
