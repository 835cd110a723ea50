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
    file(CONFIGURE OUTPUT ${wrapper}
         CONTENT "#define PIAZZI_VARIANT ${${isa}_variant}\n#include \"${path}\"\n")
    set_source_files_properties(${wrapper} PROPERTIES COMPILE_OPTIONS "${${isa}_flags}")
    if(isa STREQUAL portable OR ${isa}_flags)
      list(APPEND wrappers ${wrapper})
    endif()
  endforeach()
  set(${out} ${wrappers} PARENT_SCOPE)
endfunction()

# piazzi_add_residuals(TARGET FILE.cu...) adds files of PIAZZI_COMPILE_RESIDUAL and
# PIAZZI_COMPILE_MANIFOLD lines to TARGET. They are compiled for AVX2 and AVX-512 and, if the project
# has enabled the CUDA language, for the GPU. Call it after the target's other sources are added: of
# several copies of an inline function the linker keeps the first, which must be the portable one.
function(piazzi_add_residuals target)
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
endfunction()
