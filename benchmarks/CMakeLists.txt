# Programs that measure speed and memory.
add_subdirectory(cholesky)
add_subdirectory(bundle_adjustment)
if(PIAZZI_IMAGING)
  add_subdirectory(deconvolution)
  add_subdirectory(tomography)
endif()
add_subdirectory(python)
add_subdirectory(robotics)
