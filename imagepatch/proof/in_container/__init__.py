"""Scripts that are sent into containers: each stands alone, on the standard library of Python 3.8."""
