"""Scripts that run inside the examined interpreter: Python 2.7 to 3.14, and nothing of tfdoctor."""
