# The Python package. In the build tree it is build/python/piazzi; pip installs it by the rules below.

if(NOT PIAZZI_PROGRAMS OR NOT PIAZZI_IMAGING OR NOT BUILD_SHARED_LIBS)
  message(FATAL_ERROR "PIAZZI_PYTHON needs PIAZZI_PROGRAMS, PIAZZI_IMAGING and BUILD_SHARED_LIBS")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

# pip puts nanobind in a new folder for each build. From a copy, the compiler's cache still serves.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE installed
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
get_filename_component(installed ${installed} DIRECTORY)
file(COPY ${installed}/ DESTINATION ${PROJECT_BINARY_DIR}/nanobind PATTERN __pycache__ EXCLUDE)
find_package(nanobind 3 CONFIG REQUIRED PATHS ${PROJECT_BINARY_DIR}/nanobind/cmake NO_DEFAULT_PATH)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cc)
list(FILTER sources EXCLUDE REGEX /ready_residuals.cc$)
nanobind_add_module(piazzi_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN piazzi ${sources})
set_source_files_properties(bindings/pose_graph.cc PROPERTIES COMPILE_OPTIONS -O2)  # It copies edges.

# Apart, since the bindings are optimised for size and these for speed.
add_library(piazzi_python_residuals OBJECT bindings/ready_residuals.cc)
target_include_directories(piazzi_python_residuals PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(piazzi_python_residuals PRIVATE piazzi)

set(package ${CMAKE_CURRENT_BINARY_DIR}/piazzi)
target_link_libraries(piazzi_python PRIVATE piazzi_python_residuals piazzi_report piazzi_imaging)
set_target_properties(piazzi_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                               INSTALL_RPATH $ORIGIN/lib)
file(GLOB modules CONFIGURE_DEPENDS piazzi/*.py piazzi/*.pyi piazzi/py.typed
     piazzi/_gradients piazzi/_trace)
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS modules CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  add_dependencies(piazzi_python programs)
  set_target_properties(piazzi_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS piazzi_python DESTINATION piazzi COMPONENT python)
  install(TARGETS piazzi_cli DESTINATION piazzi/bin COMPONENT python)
  install(TARGETS piazzi piazzi_imaging piazzi_dicom DESTINATION piazzi/lib COMPONENT python)
  if(TARGET piazzi_opencl)
    install(TARGETS piazzi_opencl DESTINATION piazzi/lib COMPONENT python)
  endif()
  if(PIAZZI_HAS_CUDA)
    # NVIDIA's wheels come before the toolkit. Those of CUDA 12 have a folder for each library.
    set(folders cu${CUDAToolkit_VERSION_MAJOR})
    if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
      list(APPEND folders cuda_runtime cuda_nvrtc cufft nvjitlink)
    endif()
    list(TRANSFORM folders REPLACE ".+" "$ORIGIN/../../nvidia/\\0/lib")
    set_target_properties(piazzi_cuda PROPERTIES INSTALL_RPATH "${folders}"
                                                 INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS piazzi_cuda DESTINATION piazzi/lib COMPONENT python)
  endif()
endif()
