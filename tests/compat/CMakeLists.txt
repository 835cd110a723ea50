# differential/ is one C++14 program that prints what it computes. It is built against the compatibility layer
# and against a real Ceres, and test_differential.py compares the two.
function(add_differential name library)
  add_executable(${name} differential/parts.cc differential/random_problems.cc)
  set_target_properties(${name} PROPERTIES CXX_STANDARD 14)
  target_link_libraries(${name} PRIVATE ${library} Eigen3::Eigen glog::glog)
  target_compile_options(${name} PRIVATE ${ARGN})
endfunction()

add_differential(differential_piazzi piazzi_ceres -O1)
find_package(Ceres 2.1.0 EXACT QUIET)
if(Ceres_FOUND)
  add_differential(differential_ceres Ceres::ceres -O0 -Wno-deprecated-declarations)
  # One analysis of these sources is enough.
  set_target_properties(differential_ceres PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

# The same for a visual-inertial window, which test_inertial_window.py judges.
function(add_inertial_window name library)
  add_executable(${name} differential/inertial_window.cc)
  target_link_libraries(${name} PRIVATE ${library} Eigen3::Eigen glog::glog)
  target_compile_options(${name} PRIVATE -O1)
endfunction()

if(Ceres_FOUND)
  add_inertial_window(inertial_window_piazzi piazzi_ceres)
  add_inertial_window(inertial_window_ceres Ceres::ceres)
  set_target_properties(inertial_window_ceres PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
