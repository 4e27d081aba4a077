"""Why TensorFlow does not see or use an NVIDIA GPU. Checks are written against `tfdoctor.plugin`."""

__version__ = "0.1.0"
