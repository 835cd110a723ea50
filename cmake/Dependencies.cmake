# The libraries that the core needs. None of them appears in a public header.

find_package(absl REQUIRED)
find_package(glog REQUIRED)
find_package(Threads REQUIRED)
find_package(Eigen3 3.3 REQUIRED NO_MODULE)
find_package(LibArchive REQUIRED)
find_package(FastFloat REQUIRED)

# Few distributions ship CMake packages for the orderings, or for the two compressions.
foreach(name amd camd metis z zstd)
  if(TARGET Piazzi::${name})
    continue()
  endif()
  string(REGEX REPLACE "^z$" zlib header ${name})
  find_path(PIAZZI_${name}_INCLUDE_DIR ${header}.h PATH_SUFFIXES suitesparse REQUIRED)
  find_library(PIAZZI_${name}_LIBRARY ${name} REQUIRED)
  add_library(Piazzi::${name} UNKNOWN IMPORTED)
  set_target_properties(Piazzi::${name} PROPERTIES
    IMPORTED_LOCATION ${PIAZZI_${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${PIAZZI_${name}_INCLUDE_DIR})
endforeach()
