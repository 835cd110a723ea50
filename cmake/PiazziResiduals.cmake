# Compiles one source several times: for each instruction set, and for the GPU.

# piazzi_isa_sources(OUT ISA SOURCE...) sets OUT to C++ files that compile the sources for ISA:
# portable, avx2 or avx512. PIAZZI_VARIANT tells the source which one it is.
function(piazzi_isa_sources out isa)
  set(portable_variant kPortable)
  set(avx2_variant kAvx2)
  set(avx512_variant kAvx512)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(avx2_flags -mavx2 -mfma)
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512vl -mavx512bw)
  endif()
  set(wrappers)
  foreach(source IN LISTS ARGN)
    get_filename_component(source ${source} ABSOLUTE)
    file(RELATIVE_PATH name ${CMAKE_SOURCE_DIR} ${source})
    string(MAKE_C_IDENTIFIER ${name} name)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${isa}/${name}.cc)
    file(RELATIVE_PATH path ${CMAKE_CURRENT_BINARY_DIR}/${isa} ${source})
    set(text "#define PIAZZI_VARIANT ${${isa}_variant}\n#include \"${path}\"\n")
    if(NOT source MATCHES "\\.cc$")
      # Residuals register themselves. An idle initialiser beside theirs, to which .init refers,
      # keeps LLD's --gc-sections from dropping them.
      string(APPEND text [[asm(".pushsection .text; 1: endbr64; ret; .popsection;"
    ".pushsection .init_array,\"aw\"; .balign 8; 2: .quad 1b; .popsection;"
    ".pushsection .init; .reloc ., R_X86_64_NONE, 2b; nop; .popsection");
]])
    endif()
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "${text}")
    set_source_files_properties(${wrapper} PROPERTIES COMPILE_OPTIONS "${${isa}_flags}"
      OBJECT_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/compile-for-isa SKIP_UNITY_BUILD_INCLUSION ON)
    if(isa STREQUAL portable OR ${isa}_flags)
      list(APPEND wrappers ${wrapper})
    endif()
  endforeach()
  set(${out} ${wrappers} PARENT_SCOPE)
endfunction()

# Makes the files of piazzi_isa_sources() in TARGET safe on every processor, in any order of linking.
# The program or library must also get piazzi_add_wide_initializers().
function(piazzi_isolate_wide_code target)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/compile-for-isa)
  get_property(launcher TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER)
  if(NOT script IN_LIST launcher)
    set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER
                 sh ${script} ${CMAKE_OBJDUMP} ${CMAKE_OBJCOPY} ${launcher})
  endif()
endfunction()

function(piazzi_add_wide_initializers target)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/portable/wide_initializers.cc)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include \"piazzi/base/internal/wide_initializers.h\"\n")
  target_sources(${target} PRIVATE ${source})
endfunction()

# piazzi_add_residuals(TARGET FILE.cu...) adds files of PIAZZI_COMPILE_RESIDUAL and
# PIAZZI_COMPILE_MANIFOLD lines to TARGET. They are compiled for AVX2 and AVX-512 and, if the project
# has enabled the CUDA language, for the GPU.
function(piazzi_add_residuals target)
  if(NOT ARGN)
    return()
  endif()
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(CUDA IN_LIST languages AND CMAKE_CUDA_COMPILE_OBJECT)
    target_sources(${target} PRIVATE ${ARGN})
    target_compile_features(${target} PRIVATE cuda_std_17)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--extended-lambda>")
  endif()
  foreach(isa avx2 avx512)
    piazzi_isa_sources(wrappers ${isa} ${ARGN})
    target_sources(${target} PRIVATE ${wrappers})
  endforeach()
  piazzi_add_wide_initializers(${target})
  # At the very end, when the project has set any launcher of its own.
  cmake_language(EVAL CODE
    "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]] CALL piazzi_isolate_wide_code ${target})")
endfunction()
