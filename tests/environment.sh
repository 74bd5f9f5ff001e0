# Sourced from the repository's root. `prepare GROUP` installs a dependency group of pyproject.toml
# into a virtual environment, so the system's Python is never changed.
venv=${VENV:-$PWD/build/venv}
python=$venv/bin/python

prepare() {
    local base=${PYTHON:-python3} stamp=$venv/prepared-$1
    if ! "$python" -m pip --version >/dev/null 2>&1; then
        # Debian and Ubuntu ship the part of venv that brings pip as a separate package.
        "$base" -m venv "$venv" >/dev/null 2>&1 ||
            { "$base" -m venv --without-pip "$venv" && "$base" -m pip --python "$python" install --quiet pip; } ||
            { echo "Cannot make a virtual environment. On Debian or Ubuntu: apt install python3-venv python3-dev" >&2; exit 1; }
    fi
    if ! cmp -s pyproject.toml "$stamp"; then
        "$python" -m pip install --quiet 'pip>=25.1'
        "$python" -m pip install --quiet --group "$1"
        cp pyproject.toml "$stamp"
    fi
}

# The tests start thousands of interpreters, and each would otherwise compile gpuprobe anew.
unset PYTHONDONTWRITEBYTECODE

# Builds the wheel into build/wheel, and installs it into build/site.
build_real() {
    rm -rf build/wheel build/site build/lib.* build/temp.*
    "$python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build/wheel .
    "$python" -m pip install --quiet --no-deps --target build/site build/wheel/*.whl
}
