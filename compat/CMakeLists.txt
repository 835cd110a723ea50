# The Ceres compatibility layer. It has a prefix of its own, lib/piazzi/ceres, so that it never shadows a
# real Ceres by accident. The build tree has the same layout, and serves without installing.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(prefix ${PROJECT_BINARY_DIR}/lib/piazzi/ceres)
set(package ${prefix}/lib/cmake/Ceres)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(piazzi_ceres SHARED ${sources})
target_include_directories(piazzi_ceres PRIVATE include INTERFACE ${prefix}/include)
target_compile_definitions(piazzi_ceres PRIVATE PIAZZI_VERSION="${PROJECT_VERSION}")
target_compile_options(piazzi_ceres PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(piazzi_ceres PRIVATE piazzi piazzi_private absl::flat_hash_map absl::node_hash_map)
# Binding calls within the library at its first solve would take longer than a small solve does.
target_link_options(piazzi_ceres PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(piazzi_ceres PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${prefix}/lib
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  INSTALL_RPATH $ORIGIN/../../..)

file(MAKE_DIRECTORY ${package} ${prefix}/include)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include/ceres ${prefix}/include/ceres SYMBOLIC)
# For builds that say -lceres.
file(CREATE_LINK libpiazzi_ceres.so ${prefix}/lib/libceres.so SYMBOLIC)
configure_file(CeresConfig.cmake ${package} COPYONLY)
# Programs written for Ceres 1 ask for that, and build all the same.
write_basic_package_version_file(${package}/CeresConfigVersion.cmake VERSION 2.3.0
                                 COMPATIBILITY AnyNewerVersion)

if(PIAZZI_INSTALL)
  set(destination ${CMAKE_INSTALL_LIBDIR}/piazzi/ceres)
  install(TARGETS piazzi_ceres LIBRARY DESTINATION ${destination}/lib)
  install(FILES ${prefix}/lib/libceres.so DESTINATION ${destination}/lib)
  install(DIRECTORY ${prefix}/lib/cmake DESTINATION ${destination}/lib)
  install(DIRECTORY include DESTINATION ${destination})
endif()
