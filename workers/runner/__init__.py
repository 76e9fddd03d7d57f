"""The child process that runs one job: the only code that loads TensorRT or CUDA."""
