# The settings and functions that the scripts in this folder share.
set -euo pipefail
cd -P "$(dirname "$0")/.."
checkout=$PWD
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ingest-ci
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The checks of other environments and builds run the thorough tests too.
quick="not (slow or frameworks or tensorflow)"
parallel=(-n 2 --dist worksteal)
export AWS_EC2_METADATA_DISABLED=true PIP_DISABLE_PIP_VERSION_CHECK=1

# Most installed modules are never imported, so bytecode is written at the first import and not by pip.
export PIP_COMPILE=0
unset PYTHONDONTWRITEBYTECODE

# For ccache to recognise a compile, every build must use the same nanobind and the same CMake (whose versions order the
# flags differently), from a build folder at the same depth.
export CMAKE_CXX_COMPILER_LAUNCHER=$checkout/.ci/compile CCACHE_DIR=$cache/ccache SKBUILD_BUILD_DIR=build/cmake
site_packages=$checkout/.venv/$(python3 -c 'import sys; print("lib/python%d.%d/site-packages" % sys.version_info[:2])')
export CMAKE_EXECUTABLE=$site_packages/cmake/data/bin/cmake nanobind_ROOT=$site_packages/nanobind

# Where a test finds `weed` on the path, it gets SeaweedFS for its S3 server, and otherwise moto.
with_seaweedfs() { PATH=$checkout/build/tools:$PATH "$@"; }

# new_environment NAME ARGUMENT...: makes $scratch/NAME, and has pip install the arguments there.
new_environment() {
    python3 -m venv "$scratch/$1"
    "$scratch/$1/bin/pip" install --quiet "${@:2}"
}

# use_environment NAME: converts and streams on both engines with the package installed there, outside the checkout.
use_environment() (
    bin=$scratch/$1/bin
    mkdir -p "$scratch/$1-work/alone"
    cd "$scratch/$1-work"
    export XDG_CACHE_HOME=$PWD/cache
    "$bin/python" "$checkout/examples/make_sample.py" data
    "$bin/ingest" convert data parquet-local --engine local
    cp "$checkout/ingest.py" alone/
    (cd alone && "$bin/python" ingest.py convert ../data ../parquet-ray --engine ray)
    "$bin/python" - <<'END'
import importlib.resources

import pyarrow.parquet

import ingest

assert "site-packages" in ingest.__file__ and importlib.resources.files("ingest").joinpath("py.typed").is_file()
local, on_ray = (ingest.stream("data", engine=engine).shuffle().to_table() for engine in ("local", "ray"))
assert local == on_ray and local.num_rows == 1000
for folder in "parquet-local", "parquet-ray":
    assert pyarrow.parquet.read_table(folder).sort_by("id").to_pylist() == local.sort_by("id").to_pylist()
END
    # These environments have no PyTorch. The tests of the manual run the example as it stands.
    sed -n '/^```python/,/^```$/{/^```/d;s/\.torch()/.numpy()/;p}' "$checkout/README.md" >readme.py
    echo 'assert train.stats.rows == 2000' >>readme.py
    "$bin/python" readme.py
    echo "Installed from $1: it runs the README's example, and converts and streams on both engines"
)
