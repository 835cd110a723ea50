add_executable(benchmark_planner planner.cc tasks.cc)
target_link_libraries(benchmark_planner PRIVATE piazzi piazzi_private)

add_executable(benchmark_outliers outliers.cc)
target_link_libraries(benchmark_outliers PRIVATE piazzi piazzi_private)

add_executable(benchmark_incremental incremental.cc)
target_link_libraries(benchmark_incremental PRIVATE piazzi piazzi_private)

find_package(Ceres QUIET)
if(Ceres_FOUND)
  add_library(piazzi_ceres_graph STATIC ceres_graph.cc)
    target_link_libraries(piazzi_ceres_graph PUBLIC piazzi piazzi_private Ceres::ceres)

  add_executable(benchmark_robotics main.cc tasks.cc with_ceres.cc with_piazzi.cc)
  target_link_libraries(benchmark_robotics PRIVATE piazzi_ceres_graph)
endif()
