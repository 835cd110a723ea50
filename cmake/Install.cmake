# What `cmake --install` copies. The result can be moved as a whole.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Piazzi)
get_property(libraries GLOBAL PROPERTY PIAZZI_LIBRARIES)

foreach(library IN LISTS libraries)
  string(REGEX REPLACE "^piazzi_" "" name ${library})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endforeach()
install(TARGETS ${libraries} EXPORT PiazziTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT PiazziTargets NAMESPACE Piazzi:: DESTINATION ${package_folder})

if(PIAZZI_HAS_CUDA)
  set_target_properties(piazzi_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS piazzi_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
endif()
foreach(module piazzi_dicom piazzi_opencl)
  if(TARGET ${module})
    install(TARGETS ${module} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endforeach()
if(PIAZZI_PROGRAMS)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(piazzi_cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})
  install(TARGETS piazzi_cli)
endif()

install(DIRECTORY include/piazzi TYPE INCLUDE)

configure_file(cmake/PiazziConfig.cmake.in PiazziConfig.cmake @ONLY)
write_basic_package_version_file(PiazziConfigVersion.cmake COMPATIBILITY SameMajorVersion)
file(GLOB dependency_files cmake/*Dependencies.cmake)
install(FILES ${PROJECT_BINARY_DIR}/PiazziConfig.cmake
              ${PROJECT_BINARY_DIR}/PiazziConfigVersion.cmake
              cmake/PiazziResiduals.cmake cmake/compile-for-isa ${dependency_files}
        DESTINATION ${package_folder})
install(FILES LICENSE TYPE DOC)
