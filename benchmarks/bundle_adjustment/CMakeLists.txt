add_executable(bal_benchmark bal_benchmark.cc solve_as.cc)
piazzi_add_residuals(bal_benchmark own_cameras.cu)
target_link_libraries(bal_benchmark PRIVATE piazzi_commands)

find_package(Ceres QUIET)
if(Ceres_FOUND)
  add_executable(ceres_bal ceres_bal.cc)
  target_link_libraries(ceres_bal PRIVATE piazzi Ceres::ceres)
endif()
