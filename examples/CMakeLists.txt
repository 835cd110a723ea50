# One program for each example: NAME.cc becomes bin/example_NAME.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE Piazzi::piazzi Eigen3::Eigen)
endforeach()

if(TARGET Piazzi::mpi)
  add_executable(example_cluster cluster/own_share.cc)
  target_link_libraries(example_cluster PRIVATE Piazzi::piazzi Piazzi::mpi)
endif()
