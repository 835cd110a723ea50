# Programs that measure speed and memory.
add_subdirectory(cholesky)
