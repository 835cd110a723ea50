# libpiazzi_dicom, a module that is opened on first use. It needs nothing from libpiazzi.

add_library(piazzi_dicom MODULE gdcm.cc)
# GDCM's own CMake package demands its command-line tools and language bindings too.
find_path(PIAZZI_GDCM_INCLUDE_DIR gdcmImageReader.h PATH_SUFFIXES gdcm-3.0 gdcm-3.2 gdcm REQUIRED)
target_include_directories(piazzi_dicom PRIVATE ${PIAZZI_PRIVATE_DIRS})
target_include_directories(piazzi_dicom SYSTEM PRIVATE ${PIAZZI_GDCM_INCLUDE_DIR})
foreach(name gdcmMSFF gdcmDSED gdcmCommon)
  find_library(PIAZZI_${name}_LIBRARY ${name} REQUIRED)
  target_link_libraries(piazzi_dicom PRIVATE ${PIAZZI_${name}_LIBRARY})
endforeach()
add_dependencies(piazzi_imaging piazzi_dicom)
