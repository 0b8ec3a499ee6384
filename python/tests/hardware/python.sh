#!/bin/sh
# Runs the Python package's tests on a real GPU. A test is skipped, by name, if python3 lacks its library.
cd "$(dirname "$0")/python" || exit
if ! python3 -c 'import pytest' 2>/dev/null; then
	echo "SKIPPED: the Python tests need python3 with pytest"
	exit 0
fi
PYTHONPATH=$PWD:$PWD/tests${PYTHONPATH:+:$PYTHONPATH} PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
	exec python3 -m pytest -v -rs --tb=short -p no:cacheprovider tests/hardware "$@"
