"""The stages of the root `dvc.yaml`, which `make run` runs."""
