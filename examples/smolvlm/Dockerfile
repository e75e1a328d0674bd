# The base with the bug: transformers 5.5.0 and PyTorch, but no torchvision.
FROM condaforge/miniforge3
RUN mamba install -y python=3.12 pytorch-cpu numpy pillow && mamba clean -ay
RUN pip install --no-cache-dir "transformers[serving]==5.5.0" requests
