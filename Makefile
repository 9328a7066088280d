PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PY36 := .venv36
PY27 := .venv27
ROS2 := .venvros2
DEVICE_TESTS := tests/edge tests/test_released.py tests/wifiloc/commands/test_device.py tests/jetson \
	tests/wifiloc/commands/test_check.py tests/wifiloc/commands/test_motion.py tests/wifiloc/page/device \
	tests/wifiloc/commands/test_bench.py tests/wifiloc/commands/test_track.py \
	--ignore=tests/jetson/ros/test_ros2.py \
	$(addprefix --ignore=,$(wildcard $(addprefix tests/jetson/,*/*lab.py */*rtx.py */*ros_master.py *boards.py */*bindings.py)))

# Users run without it, and it would hide a missing flush.
unexport PYTHONUNBUFFERED

.PHONY: setup demo wheel test test-slow test-seeds lint test-py36 benchmarks

setup: $(VENV)/.installed

$(VENV)/.installed: setup.cfg constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	  "Training needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[train]'
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[train,jetson,android,dev]'
	touch $@

demo: setup
	$(BIN)/wifiloc demo

# The file that a device installs. Modules left in build/lib by an earlier build would get into it.
wheel:
	rm -rf build/lib dist/wifiloc-*.whl
	$(PYTHON) -m venv build/wheel-env
	build/wheel-env/bin/pip wheel --quiet --no-deps --wheel-dir dist .

test: $(VENV)/.dev
	$(BIN)/python -m tests.trained
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

# Training differs a little between machines, so the quick tests must pass from any seed.
test-seeds: $(VENV)/.dev
	for seed in 1 2; do export WIFILOC_TEST_SEED=$$seed; $(BIN)/python -m tests.trained && \
	  $(BIN)/pytest -n 2 --dist loadfile -m 'not slow' $(SEEDED_TESTS) || exit 1; done

# All the other tests: installs, emulated boards, ROS, browsers, and training on public data.
test-slow: $(VENV)/.dev
	$(BIN)/python -m tests.trained
	$(BIN)/pytest -n 2 --dist loadfile -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs the public data in WIFILOC_DATA, and about three hours. Run it again to resume.
benchmarks: $(VENV)/.dev
	$(BIN)/python -m benchmarks.run

# The Jetson Nano's Python, numpy and ONNX Runtime. Needs micromamba.
$(PY36)/.installed:
	micromamba create --quiet -y -p $(CURDIR)/$(PY36) -c conda-forge python=3.6 'numpy=1.19' pip
	$(PY36)/bin/python -m pip install --quiet onnxruntime==1.10.0 pytest pytest-xdist hypothesis \
	  pywifi==1.1.12 scapy==2.5.0
	touch $@

# ROS Melodic's Python and rospy. `make test-slow` uses them where they are present.
$(PY27)/.installed:
	micromamba create --quiet -y -p $(CURDIR)/$(PY27) -c conda-forge python=2.7 ros-rospy
	touch $@

# ROS 2's rclpy and colcon, likewise.
$(ROS2)/.installed: tests/jetson/ros/ros2-requirements.txt
	$(PYTHON) -m venv $(ROS2)
	$(ROS2)/bin/pip install --quiet -r $<
	touch $@

test-py36: setup $(PY36)/.installed
	$(BIN)/python -m tests.trained
	$(PY36)/bin/python -m pytest -p no:cacheprovider -n 2 --dist loadfile $(DEVICE_TESTS)
