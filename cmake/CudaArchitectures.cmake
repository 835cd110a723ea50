# piazzi_choose_architectures(OUT ASKED LOCAL KNOWN) sets OUT to a value for
# CMAKE_CUDA_ARCHITECTURES. ASKED is the user's value, if any. LOCAL lists the machine's GPUs and
# KNOWN those of the toolkit, as numbers such as 86.
#
# The default has machine code for the local GPUs, or else for an H100, and PTX for a T4, which the
# driver of any later card compiles on first use.
function(piazzi_choose_architectures out asked local known)
  list(FILTER known EXCLUDE REGEX "^[0-6][0-9]$")  # The kernels need Volta's warps.
  list(SORT known COMPARE NATURAL)
  set(wanted ${asked})
  if(asked STREQUAL "")
    if(NOT local)
      set(local 90)
    endif()
    list(TRANSFORM local APPEND -real OUTPUT_VARIABLE wanted)
    list(APPEND wanted 75-virtual)
  endif()

  set(chosen)
  foreach(entry IN LISTS wanted)
    if(NOT entry MATCHES "^([0-9]+)" OR CMAKE_MATCH_1 IN_LIST known)
      list(APPEND chosen ${entry})  # Words such as `native` are CMake's to expand.
      continue()
    endif()
    set(unknown ${CMAKE_MATCH_1})
    set(earlier)
    foreach(candidate IN LISTS known)
      if(candidate LESS unknown)
        set(earlier ${candidate})
      endif()
    endforeach()
    if(earlier)
      message(NOTICE "This toolkit does not know sm_${unknown}. It gets PTX for sm_${earlier}.")
      list(APPEND chosen ${earlier}-virtual)
    else()
      list(GET known 0 oldest)
      message(NOTICE "Piazzi leaves out sm_${unknown}: with this toolkit it needs sm_${oldest} "
                     "or later. Such a machine solves on the CPU.")
    endif()
  endforeach()
  if("${chosen}" STREQUAL "")
    set(chosen 75-virtual)
  endif()
  list(REMOVE_DUPLICATES chosen)
  set(${out} ${chosen} PARENT_SCOPE)
endfunction()
