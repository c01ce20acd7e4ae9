"""What the CPU kernels are built from: vectors, their arithmetic, aligned buffers and threads."""
