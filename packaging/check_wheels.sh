#!/bin/bash
# Installs the last commit as a wheel and from its git URL, each in a new environment for each interpreter,
# and runs the main job with both engines.
#
#   [RECS_BUILD_CACHE=DIRECTORY] packaging/check_wheels.sh [PYTHON...]
#
# The interpreters default to python3.14 and python3.15. If RECS_BUILD_CACHE is set, its compiled programs
# are reused and it is kept. Otherwise Stan is compiled in a temporary cache, which is deleted before the runs.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
[ $# -gt 0 ] || set -- python3.14 python3.15
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
temporary_cache=$work_directory/cache
RECS_BUILD_CACHE=$(realpath -m "${RECS_BUILD_CACHE:-$temporary_cache}")
export RECS_BUILD_CACHE PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONPATH
cd "$work_directory"

report_failure() {
    cat log >&2
    echo "Failed: $description: $1" >&2
    exit 1
}

check_file() {
    test -s "$1" || report_failure "$1 is missing or empty"
}

check_run() {
    local environment=$1 engine=$2
    local output_directory=$environment/$engine
    description="$(cat "$environment/description"), $engine engine"
    timeout 1800 "$environment/bin/recs-desktop" run --models I,II --engine "$engine" --posterior \
        --out "$output_directory" 2>log || report_failure "exit status $?"
    check_file "$output_directory/national.csv"
    check_file "$output_directory/posterior-II.csv"
    grep -q "\"engine\": *\"$engine\"" "$output_directory/run.json" ||
        report_failure "run.json does not name the engine"
    # pyproject.toml requires h5py only before Python 3.15.
    if "$environment/bin/python" -c 'import sys; sys.exit(sys.version_info >= (3, 15))'; then
        check_file "$output_directory/posterior-II.nc"
    else
        grep -q h5py log || report_failure "stderr does not name h5py"
        test ! -e "$output_directory/posterior-II.nc" || report_failure "posterior-II.nc exists without h5py"
    fi
    echo "Passed: $description"
}

"$1" -m venv builder
builder/bin/pip wheel --quiet --no-deps --wheel-dir wheel "git+file://$checkout"
ls -l wheel
environment_count=0
for python in "$@"; do
    for source in wheel/*.whl "git+file://$checkout"; do
        environment=environment-$((++environment_count))
        "$python" -m venv $environment
        $environment/bin/pip install --quiet --no-compile "$source"
        echo "$("$python" --version), $source" >$environment/description
    done
done
rm -rf "$temporary_cache"

for environment in environment-*; do
    check_run "$environment" builtin
    check_run "$environment" stan
done
