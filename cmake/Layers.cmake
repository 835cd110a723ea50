# Turns the source folders into libpiazzi and its CUDA module.

# Public headers are included from include/, and private ones from the root.
set(PIAZZI_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/include)
set(PIAZZI_PRIVATE_DIRS ${PIAZZI_INCLUDE_DIR} ${PROJECT_SOURCE_DIR})

# What the project's own sources compile with.
add_library(piazzi_private INTERFACE)
target_include_directories(piazzi_private INTERFACE ${PIAZZI_PRIVATE_DIRS})
target_link_libraries(piazzi_private INTERFACE absl::strings absl::str_format glog::glog
                                               Eigen3::Eigen)

if(PIAZZI_HAS_CUDA)
  # Opened on first use. It needs nothing from libpiazzi, and has a registry of its own.
  add_library(piazzi_cuda MODULE base/registry.cc)
  add_library(piazzi_cuda_problems OBJECT)
  target_link_libraries(piazzi_cuda PRIVATE piazzi_cuda_problems CUDA::cudart CUDA::cufft)
  target_link_options(piazzi_cuda PRIVATE LINKER:--no-undefined)
  foreach(target piazzi_cuda piazzi_cuda_problems)
    target_include_directories(${target} PRIVATE ${PIAZZI_PRIVATE_DIRS})
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--extended-lambda>")
    set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden
                                               CUDA_VISIBILITY_PRESET hidden)
  endforeach()
  # The ready residuals are slow to compile, and use nothing that a T4 lacks. So by default the
  # machine code for later cards is made from the T4's PTX.
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "^((75|[89][0-9]|1[0-9][0-9])-real;)+75-virtual$")
    string(REGEX REPLACE "([0-9]+)-real;" "sm_\\1," codes "${CMAKE_CUDA_ARCHITECTURES}")
    string(REPLACE 75-virtual compute_75 codes ${codes})
    set_target_properties(piazzi_cuda_problems PROPERTIES CUDA_ARCHITECTURES OFF)
    target_compile_options(piazzi_cuda_problems PRIVATE -arch=compute_75 -code=${codes})
  endif()
endif()

# piazzi_add_layer(FOLDER [FOR_EACH_ISA] [LIBRARY NAME] [LINK TARGET...]) makes one target of the .cc
# files of FOLDER, which becomes part of the library NAME (by default, piazzi). FOR_EACH_ISA compiles
# them for every instruction set. The .cu files go to the CUDA module and, outside cuda_kernels/,
# where they opt residuals in, are also compiled for every instruction set.
function(piazzi_add_layer folder)
  cmake_parse_arguments(layer "FOR_EACH_ISA" "LIBRARY" "LINK" ${ARGN})
  if(NOT layer_LIBRARY)
    set(layer_LIBRARY piazzi)
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS ${folder}/*.cu)
  if(PIAZZI_HAS_CUDA AND folder MATCHES "^problems")
    target_sources(piazzi_cuda_problems PRIVATE ${gpu_sources})
  elseif(PIAZZI_HAS_CUDA)
    target_sources(piazzi_cuda PRIVATE ${gpu_sources})
  endif()
  set(wide_sources)
  if(layer_FOR_EACH_ISA)
    set(wide_sources ${sources})
  elseif(NOT folder STREQUAL cuda_kernels)
    set(wide_sources ${gpu_sources})
  endif()

  string(MAKE_C_IDENTIFIER ${folder} name)
  foreach(isa portable avx2 avx512)
    set(target piazzi_${name})
    if(NOT isa STREQUAL portable)
      set(target ${target}_${isa})
      piazzi_isa_sources(sources ${isa} ${wide_sources})
    endif()
    if(sources)
      add_library(${target} OBJECT ${sources})
      target_link_libraries(${target} PRIVATE piazzi_private ${layer_LINK})
      if(NOT isa STREQUAL portable)
        piazzi_isolate_wide_code(${target})
      endif()
      set_property(GLOBAL APPEND PROPERTY ${layer_LIBRARY}_targets ${target})
    endif()
  endforeach()
  set_property(GLOBAL APPEND PROPERTY ${layer_LIBRARY}_link ${layer_LINK})
endfunction()

# Links the layers that named this library.
function(piazzi_add_library name)
  get_property(layers GLOBAL PROPERTY ${name}_targets)
  list(GET layers 0 portable_layer)
  piazzi_add_wide_initializers(${portable_layer})
  list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  get_property(libraries GLOBAL PROPERTY ${name}_link)
  if(NOT BUILD_SHARED_LIBS)
    # One object, or the linker would drop the kernels, which register themselves.
    set(whole ${PROJECT_BINARY_DIR}/${name}.o)
    add_custom_command(OUTPUT ${whole} COMMAND ${CMAKE_LINKER} -r -o ${whole} ${objects}
                       DEPENDS ${layers} ${objects} COMMAND_EXPAND_LISTS)
    set(objects ${whole})
  endif()
  add_library(${name} ${objects})
  set_property(GLOBAL APPEND PROPERTY PIAZZI_LIBRARIES ${name})
  target_compile_features(${name} PUBLIC cxx_std_17)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PIAZZI_INCLUDE_DIR}>)
  target_link_libraries(${name} PRIVATE absl::strings absl::str_format glog::glog ${libraries})
  set_target_properties(${name} PROPERTIES BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN
                                           LINKER_LANGUAGE CXX)
endfunction()

# Defines MACRO as the name by which the loader knows LIBRARY, such as libz.so.1.
function(piazzi_load_on_first_use macro library)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${library} OUTPUT_VARIABLE headers
                  COMMAND_ERROR_IS_FATAL ANY)
  if(NOT headers MATCHES "SONAME +([^\n]+)")
    message(FATAL_ERROR "A shared Piazzi needs a shared library in place of ${library}")
  endif()
  set_property(SOURCE base/files/archive_stream.cc APPEND PROPERTY COMPILE_DEFINITIONS
               ${macro}="${CMAKE_MATCH_1}")
endfunction()

function(piazzi_add_core_library)
  piazzi_add_library(piazzi)
  add_library(Piazzi::piazzi ALIAS piazzi)
  if(BUILD_SHARED_LIBS)
    # For a short start: libarchive is loaded on first use, and calls within the library are not
    # looked up by name, unless tests under ThreadSanitizer are to replace its thread pool.
    if(PIAZZI_LOAD_ON_FIRST_USE)
      piazzi_load_on_first_use(PIAZZI_ARCHIVE_FILE ${LibArchive_LIBRARY})
      piazzi_load_on_first_use(PIAZZI_Z_FILE ${PIAZZI_z_LIBRARY})
      piazzi_load_on_first_use(PIAZZI_ZSTD_FILE ${PIAZZI_zstd_LIBRARY})
    endif()
    target_link_options(piazzi PRIVATE LINKER:--as-needed)
    target_link_options(piazzi PRIVATE LINKER:-z,nodelete)  # Its threads never end.
    if(NOT CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
      target_link_options(piazzi PRIVATE LINKER:-Bsymbolic-functions)
    endif()
  else()
    # The program itself opens the modules, which lie beside the archive.
    target_link_options(piazzi INTERFACE LINKER:-rpath,$<TARGET_FILE_DIR:$<TARGET_NAME:piazzi>>)
  endif()
endfunction()
