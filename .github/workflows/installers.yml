name: Installers

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Linux on offer: a frozen application needs the C library that it was built with, or newer.
        os: [ubuntu-22.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Install Qt's system libraries
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          xargs -a packaging/linux/build-packages.txt sudo apt-get install -y --no-install-recommends
      - name: Install NSIS
        if: runner.os == 'Windows'
        run: choco install nsis --no-progress -y
      - run: pip install -e ".[package]" -c packaging/constraints.txt
      - run: python packaging/build.py
      - run: dist/recs-desktop/recs-desktop self-test
      - name: Try the Windows installer
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $installDirectory = "$env:RUNNER_TEMP\Installed here"
          $setup = Start-Process (Get-Item dist/*-setup.exe).FullName "/S /D=$installDirectory" -Wait -PassThru
          if ($setup.ExitCode) { exit $setup.ExitCode }
          # Without the runner's own directories, whose DLLs could mask one that the installer lacks.
          $env:PATH = "$env:SystemRoot\System32"
          & "$installDirectory\recs-desktop.exe" self-test
      - uses: actions/upload-artifact@v7
        with:
          name: recs-desktop-${{ runner.os }}
          if-no-files-found: error
          path: |
            dist/*.deb
            dist/*.tar.xz
            dist/*-setup.exe
            dist/*.zip
            dist/*.dmg
