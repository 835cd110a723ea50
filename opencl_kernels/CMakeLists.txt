# libpiazzi_opencl, a module that is opened on first use. Like the CUDA module it needs nothing from
# libpiazzi, and has a registry of its own.

find_package(OpenCL 1.2 QUIET)
find_path(PIAZZI_VKFFT_INCLUDE_DIR vkFFT.h PATH_SUFFIXES vkFFT VkFFT)
if(NOT OpenCL_FOUND OR NOT PIAZZI_VKFFT_INCLUDE_DIR)
  message(NOTICE "Piazzi leaves out its OpenCL back end, which needs OpenCL's headers and VkFFT.")
  return()
endif()

# The driver compiles the kernels, so the module holds their text.
set(files blur_pass direct_blur recursive_blur pixels)
set(names BlurPass DirectBlur RecursiveBlur Pixels)
set(texts "#include \"opencl_kernels/opencl_backend.h\"\n")
foreach(file name IN ZIP_LISTS files names)
  file(READ ${file}.cl text)
  string(APPEND texts "const char piazzi::internal::k${name}Source[] = R\"cl(${text})cl\";\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file}.cl)
endforeach()
file(CONFIGURE OUTPUT sources.cc CONTENT "@texts@" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(piazzi_opencl MODULE ${sources} ${CMAKE_CURRENT_BINARY_DIR}/sources.cc
                                 ${PROJECT_SOURCE_DIR}/base/registry.cc)
target_include_directories(piazzi_opencl PRIVATE ${PIAZZI_PRIVATE_DIRS})
target_include_directories(piazzi_opencl SYSTEM PRIVATE ${PIAZZI_VKFFT_INCLUDE_DIR})
target_compile_definitions(piazzi_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120 VKFFT_BACKEND=3)
target_link_libraries(piazzi_opencl PRIVATE OpenCL::OpenCL ${CMAKE_DL_LIBS})
if(CMAKE_CXX_FLAGS MATCHES sanitize)
  # VkFFT passes 2^64 - 1, its "no limit", through a double.
  target_compile_options(piazzi_opencl PRIVATE -fno-sanitize=float-cast-overflow)
else()
  target_link_options(piazzi_opencl PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(piazzi_opencl PROPERTIES CXX_VISIBILITY_PRESET hidden)
# VkFFT only writes text, and optimising it takes minutes.
set_source_files_properties(fourier_kernels.cc PROPERTIES COMPILE_OPTIONS -O0)
add_dependencies(piazzi_imaging piazzi_opencl)
