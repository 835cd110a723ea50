find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(piazzi_test_support STATIC ${support})
target_include_directories(piazzi_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(piazzi_test_support PUBLIC piazzi piazzi_private GTest::gmock GTest::gtest_main)
# Tests are mostly macros, on which optimisation spends minutes for nothing.
target_compile_options(piazzi_test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O1>)

# piazzi_add_tests(FOLDER [TARGET...]) makes one program, test_NAME, of the files in FOLDER, and links
# it with the targets. Its .cu files opt residuals in.
function(piazzi_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  file(GLOB residuals CONFIGURE_DEPENDS ${folder}/*.cu)
  if(NOT sources)
    return()
  endif()
  get_filename_component(name ${folder} NAME)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE piazzi_test_support ${ARGN})
  piazzi_add_residuals(test_${name} ${residuals})
  gtest_discover_tests(test_${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

piazzi_add_tests(base)
piazzi_add_tests(math)
piazzi_add_tests(evaluation)
piazzi_add_tests(linear_solvers)
piazzi_add_tests(solver)
piazzi_add_tests(problems/bundle_adjustment)
piazzi_add_tests(problems/pose_graph)
if(PIAZZI_IMAGING)
  piazzi_add_tests(problems/image_files piazzi_imaging)
  piazzi_add_tests(problems/tomography piazzi_imaging)
endif()
