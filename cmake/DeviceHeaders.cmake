# Puts the headers that NVRTC compiles at run time into the library, so that it needs no files.

# piazzi_embed_device_headers(TARGET HEADER...) adds a source that defines DeviceHeaders() to TARGET.
# It holds those headers, and all that they include.
function(piazzi_embed_device_headers target)
  set(pending ${ARGN})
  set(known)
  set(entries)
  while(pending)
    list(POP_FRONT pending name)
    if(name IN_LIST known)
      continue()
    endif()
    list(APPEND known ${name})
    string(REGEX REPLACE "^piazzi/" "include/piazzi/" path ${name})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${PROJECT_SOURCE_DIR}/${path} text)
    string(APPEND entries "{\"${name}\", R\"piazzi(${text})piazzi\"},\n")
    string(REGEX MATCHALL "#include \"[^\"]+" includes "${text}")
    list(TRANSFORM includes REPLACE "#include \"" "")
    list(APPEND pending ${includes})
  endwhile()
  set(source ${PROJECT_BINARY_DIR}/device_headers.cc)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "evaluation/traced/kernel_compiler.h"
std::vector<piazzi::internal::DeviceHeader> piazzi::internal::DeviceHeaders() {
return {@entries@};
}
]])
  target_sources(${target} PRIVATE ${source})
endfunction()
